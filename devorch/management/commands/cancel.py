from django.core.management import CommandParser

from devorch.backlog.tasks import cancel
from devorch.management import base


class Command(base.Command):
    help = "Cancels a task: stops its run, closes its PR and blocks the tasks that depend on it."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("task_key")

    def handle(self, project: str | None, task_key: str, **options: base.Options) -> None:
        self.say(f"Cancelled {cancel(self.operator, self.task(self.project(project), task_key))}.")
