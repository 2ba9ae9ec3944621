from django.core.management import CommandParser

from devorch.actions.approvals import deny
from devorch.management import base


class Command(base.Command):
    help = "Denies a pending action. Denying a git action, unlike a command, blocks its task."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action_id", type=int)
        parser.add_argument("--reason", "--note", default="", help="The agent reads it.")

    def handle(self, action_id: int, reason: str, **options: base.Options) -> None:
        action = deny(self.operator, self.action(action_id), reason)
        self.say(f"Denied the request to {action.description}.")
