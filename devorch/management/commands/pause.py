from django.core.management import CommandParser

from devorch.execution.activation import pause
from devorch.management import base


class Command(base.Command):
    help = "Pauses a project: no task starts, and each run stops at its next turn."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)

    def handle(self, project: str | None, **options: base.Options) -> None:
        pause(self.operator, found := self.project(project))
        self.say(f"Paused {found}.")
