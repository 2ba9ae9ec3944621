from django.core.management import CommandParser

from devorch.celery import LONG
from devorch.management import base, display
from devorch.operations.services import running_roles
from devorch.operations.supervisor import can_move


class Command(base.Command):
    help = "Shows a project's agents, tasks and PRs, and what waits for a person."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("--json", action="store_true")

    def handle(self, project: str | None, json: bool, **options: base.Options) -> None:
        found = self.project(project)
        if json:
            display.print_json(found)
            return
        display.print_status(found, display.console())
        if can_move(found) and LONG not in running_roles():
            self.say(f"\nNo worker is running. {base.WORK_CONTINUES}")
