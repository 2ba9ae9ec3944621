from django.core.management import CommandParser

from devorch.management import base
from devorch.review.hand_merges import mark_done


class Command(base.Command):
    help = "Marks a task as done by a person, so that the tasks that depend on it can start."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("task_key")

    def handle(self, project: str | None, task_key: str, **options: base.Options) -> None:
        task = mark_done(self.operator, self.task(self.project(project), task_key))
        self.say(f"{task} is done.")
