from django.conf import settings
from django.core.management import CommandParser

from devorch.celery import LONG
from devorch.management import base, display
from devorch.operations.supervisor import can_move
from devorch.operations.worker_list import list_workers
from devorch.runtime.workers import running_roles


class Command(base.Command):
    help = "Shows a project's agents, tasks and PRs, what waits for a person, and the workers."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("--json", action="store_true")

    def handle(self, project: str | None, json: bool, **options: base.Options) -> None:
        found = self.project(project)
        if json:
            display.print_json(found)
            return
        display.print_status(found, display.console())
        listed = list_workers()
        # In the default set-up, it is normal that nothing runs between two commands.
        if settings.ENV.broker_url or any(w.process.problem or not w.trouble for w in listed):
            display.print_workers(listed, display.console())
        if can_move(found) and LONG not in running_roles():
            self.say(f"\nNo worker is running. {base.WORK_CONTINUES}")
