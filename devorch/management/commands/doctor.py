import re
import sys
from pathlib import Path

from django.core.management import CommandParser

from devorch.errors import BadInput
from devorch.management import base
from devorch.management.backlog_file import nearest_file
from devorch.operations.doctor import Doctor
from devorch.runtime.masking import sanitize


class Command(base.Command):
    help = "Checks git, database, broker, sandbox, models and engines, and tries the suite."

    def add_arguments(self, parser: CommandParser) -> None:
        about = "A file, or a project's name. Default: devorch.yaml, if there is one."
        parser.add_argument("file", nargs="?", help=about)

    def handle(self, file: str | None, **options: base.Options) -> None:
        path = Path(file) if file else nearest_file()
        is_name = file and re.fullmatch(r"[\w-]+", file) and not path.is_file()
        source = file if is_name else path if file or path.exists() else None
        doctor = Doctor(source, _show_progress)
        for finding in doctor.examine():
            text = finding.text.strip().replace("\n", "\n" + " " * 16)
            self.say(f"{finding.level:<4}  {finding.subject:<8}  {text}")
            sys.stdout.flush()
        if doctor.failed:
            raise BadInput(f"To fix: {', '.join(sorted(doctor.failed))}.")


def _show_progress(text: str) -> None:
    print(sanitize(f"{'':<4}  {'suite':<8}  {text}"), file=sys.stderr)
