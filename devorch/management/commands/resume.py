from django.core.management import CommandParser

from devorch.execution.activation import resume
from devorch.management import base


class Command(base.Command):
    help = "Resumes a paused project, and its paused agents."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)

    def handle(self, project: str | None, **options: base.Options) -> None:
        resume(self.operator, found := self.project(project))
        self.say(f"Resumed {found}. {base.WORK_CONTINUES}")
