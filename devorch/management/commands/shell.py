import os
import shlex
import shutil
import sys
import termios
from argparse import SUPPRESS
from collections.abc import Iterator
from contextlib import contextmanager

from django.core.management import CommandParser

from agents.recipe import SetupFailed
from devorch.backlog.file.loading import dry_run_load
from devorch.backlog.file.reading import read_plan
from devorch.errors import BadInput
from devorch.execution import readiness
from devorch.management import base
from devorch.management.backlog_file import nearest_file
from devorch.models import Project
from devorch.operations.base_checkout import base_checkout
from devorch.operations.command_log import command_log
from devorch.runtime.masking import sanitize
from gitops.errors import GitError


class Command(base.Command):
    help = "Opens a shell in the sandbox as the suite gets it, or runs `-- COMMAND` there."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.usage = "%(prog)s [PROJECT] [-- COMMAND]"
        parser.add_argument("project", nargs="?", help="Default: devorch.yaml, loaded or not.")
        parser.add_argument("--line", help=SUPPRESS)

    def run_from_argv(self, argv: list[str]) -> None:
        if "--" in argv:  # argparse would take the command's first word for the project
            argv, words = argv[: argv.index("--")], argv[argv.index("--") + 1 :]
            argv.append(f"--line={words[0] if len(words) == 1 else shlex.join(words)}")
        super().run_from_argv(argv)

    def handle(self, project: str | None, line: str | None, **options: base.Options) -> None:
        found = self.project(project) if project else self._from_file()
        readiness.check_sandbox()
        try:
            with (
                command_log(found, "shell", _tell) as log,
                base_checkout(found, log.tick, log.add) as (checkout, commit),
                _terminal_restored(),
            ):
                if not line and sys.stdin.isatty():
                    _tell(f"{found.base} at {commit[:7]}. Nothing that you change here is kept.")
                ran = checkout.attach(line or _shell(), commit)
        except SetupFailed as error:
            raise BadInput(f"{error}\n{error.output}".strip()) from None
        except GitError as error:
            raise BadInput(str(error)) from None
        if ran.killed_for:
            _tell(f"Killed: {ran.killed_for}.")
        sys.exit(ran.status)

    def _from_file(self) -> Project:
        with dry_run_load(self.operator, read_plan(nearest_file())) as changes:
            return changes.project


def _shell() -> str:
    """Return the command that starts an interactive bash."""
    if sys.stdin.isatty() and sys.platform == "linux" and shutil.which("script"):
        # script(1) gives bash a terminal, which Ctrl-C and job control need.
        term = shlex.quote(os.environ.get("TERM", "dumb"))
        return f"TERM={term} SHELL=$BASH exec script -qec 'exec bash' /dev/null"
    return "exec bash"


@contextmanager
def _terminal_restored() -> Iterator[None]:
    """Restore the terminal's modes on exit, since a killed shell leaves it in raw mode."""
    modes = termios.tcgetattr(sys.stdin) if sys.stdin.isatty() else None
    try:
        yield
    finally:
        if modes:
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, modes)


def _tell(text: str) -> None:
    print(sanitize(text), file=sys.stderr)
