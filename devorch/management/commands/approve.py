from django.core.management import CommandParser

from devorch.actions.approvals import approve
from devorch.management import base
from devorch.management.merge_result import await_merge


class Command(base.Command):
    help = "Approves a pending action. For a merge, waits for the result."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action_id", type=int)

    def handle(self, action_id: int, **options: base.Options) -> None:
        action = approve(self.operator, self.action(action_id))
        self.say(f"Approved the request to {action.description}.")
        self.say(await_merge(action, action.pull) if action.pull else base.WORK_CONTINUES)
