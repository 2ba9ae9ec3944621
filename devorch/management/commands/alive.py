from django.core.management import CommandParser

from devorch.errors import Refused
from devorch.management import base
from devorch.operations.services import ROLES, running_roles


class Command(base.Command):
    help = "A health check: exits with 0 if these roles are running on this host."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("roles", nargs="+", choices=ROLES)

    def handle(self, roles: list[str], **options: base.Options) -> None:
        if missing := set(roles) - running_roles(only_here=True):
            raise Refused(f"Not running here: {', '.join(sorted(missing))}.")
