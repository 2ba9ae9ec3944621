"""The workers and Beat: which are running, and who this process is among them."""

import functools
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from django.conf import settings

from devorch.celery import LONG, SHORT
from devorch.models import Process
from gitops.files import try_lock

BEAT = "beat"
ROLES = (SHORT, LONG, BEAT)
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


@dataclass
class ThisProcess:
    role: str = ""
    name: str = ""
    """Also the name of its own queue. Empty unless it is a worker or Beat."""
    has_worked: threading.Event = field(default_factory=threading.Event)
    """Set when a worker has run a ping, or Beat has looked at its schedule."""


this = ThisProcess()


@contextmanager
def taking_a_name(role: str) -> Iterator[None]:
    """Name this process. One that replaces it gets the same name, and with it the same queue."""
    for number in count(1):
        name = f"{role}-{number}@{settings.ENV.machine or socket.gethostname()}"
        with try_lock(settings.HOME / "worker-names" / name) as is_free:
            if is_free:
                this.role, this.name = role, name
                yield
                return


@functools.cache
def machine_id() -> str:
    """Identify this machine. Its containers have their own host names, but one boot id."""
    if settings.ENV.machine:
        return str(settings.ENV.machine)
    return BOOT_ID.read_text().strip() if BOOT_ID.exists() else socket.gethostname()


def programs_on_path() -> list[str]:
    folders = (Path(folder) for folder in os.get_exec_path() if os.access(folder, os.R_OK))
    names = {file.name for folder in folders if folder.is_dir() for file in folder.iterdir()}
    return sorted(filter(str.isprintable, names))


def working() -> list[Process]:
    return [row for row in Process.objects.defer("programs") if not row.trouble]


def running_roles(only_here: bool = False) -> set[str]:
    return {process.role for process in working() if process.is_here or not only_here}


def colleagues() -> list[Process]:
    """Return the other workers that take work from the same queue as this one."""
    return _colleagues(int(time.monotonic())) if this.name else []


@functools.lru_cache(maxsize=1)  # many waiting agents ask, so they share one query each second
def _colleagues(second: int) -> list[Process]:
    return [row for row in working() if row.role == this.role and row.name not in ("", this.name)]
