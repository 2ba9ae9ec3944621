"""The child processes that a command starts, keeps alive and stops."""

import os
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from django.conf import settings

import devorch
from devorch.celery import LONG, SHORT
from devorch.errors import BadInput
from devorch.runtime.database import close_connections
from devorch.runtime.workers import BEAT, running_roles

WORKERS = {SHORT: ["worker", "--queue", SHORT], LONG: ["worker", "--queue", LONG]}
SERVICES = {**WORKERS, BEAT: ["beat"]}
GRACE_SECONDS = 60  # lets a worker receive a model's reply that is already paid for
FAILED_STARTS = 3
LARGEST_LOG = 10_000_000


def environment_for_a_child() -> dict[str, str]:
    """With this, and in the data directory, no `agents/` of a user's can shadow our package."""
    search_path = [str(Path(devorch.__file__).parent.parent), os.environ.get("PYTHONPATH")]
    own = os.pathsep.join(filter(None, search_path))
    return os.environ | {"PYTHONPATH": own, "DEVORCH_HOME": str(settings.HOME)}


class ChildProcesses:
    def __init__(self, commands: dict[str, list[str]], *, on_demand: bool) -> None:
        """With `on_demand`, skip the roles that are running elsewhere, and log to a file."""
        self._commands = commands
        self._on_demand = on_demand
        self.children: dict[str, subprocess.Popen[bytes]] = {}
        self._failures: Counter[str] = Counter()
        self._started: dict[str, float] = {}
        self.log = Path(settings.HOME, "workers.log")

    def __enter__(self) -> Self:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        self.start_missing()
        return self

    def __exit__(self, *details: object) -> None:
        children = self.children.values()
        for child in children:
            child.terminate()
        with suppress(KeyboardInterrupt):
            if not self._have_ended(within=4):
                print("Letting the agents finish their turn. Ctrl-C stops now.", file=sys.stderr)
                self._have_ended(within=GRACE_SECONDS)
        for child in children:
            child.kill()
            child.communicate()

    def _have_ended(self, within: float) -> bool:
        deadline = time.monotonic() + within
        try:
            for child in self.children.values():
                child.wait(deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            return False
        return True

    def serve(self, on_start: Callable[[], None] = lambda: None) -> None:
        """Keep the processes running until Ctrl-C or SIGTERM."""
        with self, suppress(KeyboardInterrupt):
            on_start()
            close_connections()
            while True:
                time.sleep(0.5)
                self.start_missing()

    def start_missing(self) -> None:
        """Start a process for each role that has none running."""
        for role, child in list(self.children.items()):
            if child.poll() is not None:
                self._note_exit(role)
        missing = self._commands.keys() - self.children.keys()
        if missing and self._on_demand:
            missing -= running_roles()
        for role in sorted(missing):
            self._start(role)

    def _note_exit(self, role: str) -> None:
        child = self.children.pop(role)
        child.communicate()
        failed_at_once = child.returncode > 0 and time.monotonic() - self._started[role] < 30
        self._failures[role] = self._failures[role] + 1 if failed_at_once else 0
        if self._failures[role] >= FAILED_STARTS:
            where = f"in {self.log}" if self._on_demand else "above"
            raise BadInput(f"`devorch {' '.join(self._commands[role])}` cannot start. See {where}.")

    def _start(self, role: str) -> None:
        env = environment_for_a_child() | {"DEVORCH_ON_DEMAND": str(self._on_demand)}
        if self.log.exists() and self.log.stat().st_size > LARGEST_LOG:
            self.log.replace(self.log.with_suffix(".log.1"))
        with self.log.open("ab") as log:
            output = log if self._on_demand else None
            self.children[role] = subprocess.Popen(
                [sys.executable, "-m", "devorch", *self._commands[role], "--child"],
                cwd=settings.HOME,
                env=env,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C reaches us alone, and we stop them in order
            )
        self._started[role] = time.monotonic()
