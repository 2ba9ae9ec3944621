"""The `devorch` command, which is also `manage.py`. Django is imported only once it is needed."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import takewhile

from devorch import __version__
from devorch.management.usage import usage

WITHOUT_DATABASE = {"help", "schema", "doctor", "migrate", "makemigrations", "check"}
NEED_NO_MIGRATION = {"-h", "--help", "--version", "--child"}


def main() -> None:
    gc.set_threshold(50_000)  # at the default of 700, collections take a quarter of the start-up
    atexit.register(gc.freeze)  # and the last one takes a third of a short command
    # Always overwrite this: users run devorch inside their own Django projects.
    os.environ["DJANGO_SETTINGS_MODULE"] = "devorch.settings"
    os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")  # `doctor` reports a missing git
    sys.unraisablehook = _repeat_dropped_interrupt
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a title may not fit its encoding
    try:
        match sys.argv[1:]:
            case [] | ["help" | "--help" | "-h"]:
                print(usage())
            case ["version" | "--version"]:
                print(f"devorch {__version__}")
            case arguments:
                _execute(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # as with `| head`. Python would flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except Exception as error:  # Celery's command line wraps Ctrl-C in one, and so does pydantic
        is_ctrl_c = isinstance(error.__cause__, KeyboardInterrupt) or str(error).rstrip().endswith(
            "KeyboardInterrupt:"
        )
        if not is_ctrl_c:
            raise
        sys.exit(130)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the process is already exiting
        sys.unraisablehook = lambda _: None  # what Ctrl-C left half built may fail as it is freed


def _repeat_dropped_interrupt(dropped: "sys.UnraisableHookArgs") -> None:
    """Python drops what is raised in a finalizer, where Ctrl-C or SIGTERM can arrive too."""
    if dropped.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(dropped)
        return
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is signal.default_int_handler:
            threading.Timer(0.05, os.kill, (os.getpid(), number)).start()  # once it has returned
            return


@contextmanager
def _plain_exit_on_ctrl_c() -> Iterator[None]:
    """Exit at once on Ctrl-C, since an import can wrap or swallow KeyboardInterrupt."""
    before = signal.getsignal(signal.SIGINT)
    if before is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def _execute(arguments: list[str]) -> None:
    with _plain_exit_on_ctrl_c():
        import django
        from django.core.exceptions import ImproperlyConfigured
        from django.core.management import execute_from_command_line, get_commands
        from django.db import OperationalError

        from devorch.runtime.database import migrate_if_needed

    try:
        with _plain_exit_on_ctrl_c():
            django.setup()
            if app := get_commands().get(arguments[0]):
                import_module(f"{app}.management.commands.{arguments[0]}")
        own = set(takewhile(lambda word: word != "--", arguments))  # the rest is a command's
        if arguments[0] not in WITHOUT_DATABASE and not NEED_NO_MIGRATION & own:
            migrate_if_needed()
        execute_from_command_line(["devorch", *arguments])
    except ImproperlyConfigured as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except OperationalError as error:
        print(f"The database cannot be used. Check DEVORCH_DATABASE_URL.\n{error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
