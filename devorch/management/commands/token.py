from django.contrib.auth.models import User
from django.core.management import CommandParser

from devorch.accounts.tokens import PREFIX_LENGTH, issue_token
from devorch.errors import NotFound
from devorch.management import base


class Command(base.Command):
    help = "Prints a new API token. It is shown only this once."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username", nargs="?", help="Default: the operator.")
        parser.add_argument("--revoke", metavar="TOKEN", help="Revoke this one of theirs instead.")

    def handle(self, username: str | None, revoke: str | None, **options: base.Options) -> None:
        default = self.operator
        user = User.objects.filter(username=username).first() if username else default
        if user is None:
            raise NotFound(f"There is no user {username}. The operator adds users in /admin/.")
        if revoke is None:
            self.say(issue_token(user))
        elif not user.api_tokens.filter(prefix=revoke[:PREFIX_LENGTH]).delete()[0]:
            raise NotFound(f"{user} has no such token.")
