from django.core.management import CommandParser

from devorch.management import base
from devorch.planning.accepting import reject
from devorch.planning.drafts import find_plan


class Command(base.Command):
    help = "Rejects a draft story, and cancels its tasks."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("story")

    def handle(self, project: str | None, story: str, **options: base.Options) -> None:
        self.say(reject(self.operator, find_plan(self.project(project), story)))
