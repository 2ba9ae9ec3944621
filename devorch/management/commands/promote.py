from django.core.management import CommandParser

from devorch.management import base, display
from devorch.management.backlog_file import warn_if_not_loaded
from devorch.review.pulls import promote


class Command(base.Command):
    help = "Opens one PR from the integration branch into the default branch."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")

    def handle(self, project: str, **options: base.Options) -> None:
        warn_if_not_loaded(self.operator)
        pull = promote(self.operator, self.project(project))
        self.say(f"{pull}: {pull.title}\n\n{pull.body}\n")
        self.say(display.review_hint(pull))
