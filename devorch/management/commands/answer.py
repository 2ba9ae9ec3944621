from django.core.management import CommandParser

from devorch.backlog.notes import answer
from devorch.management import base


class Command(base.Command):
    help = "Answers the question of a task's agent, so that its work goes on."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_task_and_text(parser)

    def handle(self, **options: base.Options) -> None:
        sentence = answer(self.operator, self.task_for_text(**options), options["text"])
        self.say(f"{sentence} {base.WORK_CONTINUES}")
