from pathlib import Path

from django.core.management import CommandParser

from devorch.backlog.file.loading import load
from devorch.backlog.file.reading import read_plan
from devorch.management import base
from devorch.management.backlog_file import add_file


class Command(base.Command):
    help = "Creates or updates a project and its backlog from devorch.yaml."

    def add_arguments(self, parser: CommandParser) -> None:
        add_file(parser)
        about = "Confirm that the project's repository has moved to the one in the file."
        parser.add_argument("--moved", action="store_true", help=about)

    def handle(self, file: Path, moved: bool, **options: base.Options) -> None:
        changes = load(self.operator, read_plan(file), moved=moved)
        self.say("\n".join(changes.lines) or f"Nothing has changed in {changes.project}.")
        unstaffed = changes.project.modules.filter(removed=False, agents=None)
        if unstaffed and changes.project.agents.of_modules().exists():
            self.say(f"No agent yet for {', '.join(map(str, unstaffed))}. `devorch run` adds one.")
