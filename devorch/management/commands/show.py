from django.core.management import CommandParser

from devorch.management import base
from devorch.review.diffs import Diff
from devorch.review.pulls import find_pull


class Command(base.Command):
    help = "Prints a PR: its description, proof and diff."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("number", type=int, metavar="PR_NUMBER")

    def handle(self, project: str, number: int, **options: base.Options) -> None:
        pull = find_pull(self.project(project), number)
        heading = f"{pull} ({pull.state}): {pull.title}\n{pull.branch} into {pull.target}"
        self.say("\n\n".join(filter(None, [heading, pull.notice, pull.body, Diff(pull).patch()])))
