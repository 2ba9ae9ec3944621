from django.core.management import CommandParser

from devorch.errors import Refused
from devorch.management import base
from devorch.management.merge_result import await_merges
from devorch.models import PullRequest
from devorch.review.pulls import approve_merges, find_pull


class Command(base.Command):
    help = "Approves the merge of PRs and waits for the result. Exits with 0 only if all merged."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("number", type=int, metavar="PR_NUMBER")
        parser.add_argument("more", type=int, nargs="*", metavar="PR_NUMBER")

    def handle(self, project: str, number: int, **options: base.Options) -> None:
        found, wanted = self.project(project), []
        for each in dict.fromkeys([number, *options.get("more", [])]):
            pull = find_pull(found, each)
            if pull.state == PullRequest.State.MERGED:
                self.say(f"{pull} is already merged.")
            else:
                wanted.append(each)
        if wanted:
            merged, failures = await_merges(
                approve_merges(self.operator, found, dict.fromkeys(wanted))
            )
            for line in merged:
                self.say(line)
            if failures:
                raise Refused("\n".join(failures))
