from django.core.management import CommandParser

from devorch.backlog.tasks import find_task, reopen
from devorch.management import base


class Command(base.Command):
    help = "Brings a cancelled task back, with its work, and frees the tasks that it blocked."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("task_key")

    def handle(self, project: str | None, task_key: str, **options: base.Options) -> None:
        task = reopen(self.operator, find_task(self.project(project), task_key))
        self.say(f"Reopened {task}. {base.GOES_ON}")
