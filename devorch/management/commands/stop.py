from django.core.management import CommandParser

from devorch.backlog.tasks import stop
from devorch.management import base


class Command(base.Command):
    help = "Stops a task's run, and keeps the task and its work until it is unblocked."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("task_key")

    def handle(self, project: str | None, task_key: str, **options: base.Options) -> None:
        task = stop(self.operator, self.task(self.project(project), task_key))
        self.say(f"Stopped {task}. `devorch unblock {task.project} {task}` resumes its work.")
