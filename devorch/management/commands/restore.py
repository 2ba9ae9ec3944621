from pathlib import Path

from django.core.management import CommandParser

from devorch.management import base
from devorch.operations.backups import restore


class Command(base.Command):
    help = "Restores a backup into a database that has no project."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, file: Path, **options: base.Options) -> None:
        self.say("\n".join(restore(file)))
