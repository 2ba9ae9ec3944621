from django.core.management import CommandParser

from devorch.execution.activation import resume
from devorch.management import base


class Command(base.Command):
    help = "Resumes a paused project, and its paused agents."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")

    def handle(self, project: str, **options: base.Options) -> None:
        resume(self.operator, self.project(project))
        self.say(f"Resumed {project}. {base.GOES_ON}")
