from django.core.management import CommandParser

from devorch.backlog.notes import tell
from devorch.management import base


class Command(base.Command):
    help = "Says something to a task's agent, also while it runs."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_task_and_text(parser)

    def handle(self, **options: base.Options) -> None:
        self.say(tell(self.operator, self.task_for_text(**options), options["text"]))
