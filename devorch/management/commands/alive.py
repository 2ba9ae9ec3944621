from django.core.management import CommandParser

from devorch.errors import Refused
from devorch.management import base
from devorch.models import Process
from devorch.runtime.workers import ROLES, running_roles


class Command(base.Command):
    help = "A health check: exits with 0 if these roles are working on this host."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("roles", nargs="+", choices=ROLES)

    def handle(self, roles: list[str], **options: base.Options) -> None:
        if missing := set(roles) - running_roles(only_here=True):
            own = (row for row in Process.objects.filter(role__in=missing) if row.is_here)
            causes = [f"{row}: {row.trouble}" for row in own]
            raise Refused("\n".join([f"Not working here: {', '.join(sorted(missing))}.", *causes]))
