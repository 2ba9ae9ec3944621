from django.core.management import CommandParser

from devorch.actions.approvals import approve
from devorch.management import base
from devorch.management.merge_result import await_merge
from devorch.models import Action, PullRequest
from devorch.review.pulls import find_pull, open_merge, reconsider


class Command(base.Command):
    help = "Approves a PR's merge and waits for the result. Exits with 0 only if it merged."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("number", type=int, metavar="PR_NUMBER")

    def handle(self, project: str, number: int, **options: base.Options) -> None:
        pull = find_pull(self.project(project), number)
        if pull.state == PullRequest.State.MERGED:
            self.say(f"{pull} is already merged.")
            return
        reconsider(self.operator, pull)
        action = open_merge(pull)
        if action.status == Action.Status.PENDING:
            approve(self.operator, action)
        self.say(await_merge(action, pull))
