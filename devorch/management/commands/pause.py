from django.core.management import CommandParser

from devorch.execution.activation import pause
from devorch.management import base


class Command(base.Command):
    help = "Stops claims, and stops each run at its next turn."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")

    def handle(self, project: str, **options: base.Options) -> None:
        pause(self.operator, self.project(project))
        self.say(f"Paused {project}.")
