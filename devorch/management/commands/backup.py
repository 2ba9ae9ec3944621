from pathlib import Path

from django.core.management import CommandParser

from agents.text import counted
from devorch.management import base
from devorch.operations.backups import back_up


class Command(base.Command):
    help = "Writes everything to one private file. Agents may run meanwhile."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="An earlier backup there is replaced.")

    def handle(self, file: Path, **options: base.Options) -> None:
        projects = counted(back_up(file), "project")
        self.say(f"Backed up {projects} to {file}, in {file.stat().st_size / 1e6:,.1f} MB.")
