"""Makes model calls wait their turn at a server, and shows people how far a slow call has got.

Both use files in the data directory. All projects and workers share those, a lock ends with its
process, and a database that is away cannot delay a reply that is being paid for.
"""

import hashlib
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.conf import settings

from agents.sandbox.addresses import Address
from agents.text import counted
from devorch.models import Run
from devorch.runtime.leases import Lease
from gitops.files import FROZEN_SECONDS, break_if_stale, heartbeat_lock, try_lock

if TYPE_CHECKING:  # slow to import
    from agents.models.servers import Server

WAITING = "waiting for the model"
REPORT_SECONDS = 1  # a call that is quicker than this shows nothing
STALE_SECONDS = 15  # after which a report is taken to be a dead worker's
THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")

_held_slots: set[Path] = set()  # by this process. Any of its calls shows that it has not frozen


class CallWatcher:
    """The `Caller` of model calls that are made under a lease, or by a command with none."""

    def __init__(self, lease: Lease[Any] | None = None) -> None:
        self._lease = lease
        self._file = _file_of(lease.row) if lease and isinstance(lease.row, Run) else None
        self._reported = time.monotonic()

    @contextmanager
    def slot(
        self, server: "Server", interrupt: Callable[[], None] = lambda: None
    ) -> Iterator[None]:
        def while_waiting() -> None:
            interrupt()
            if self._lease:
                self._lease.check_or_hand_off()
            self.tick(0)

        self._reported = time.monotonic()
        with ExitStack() as stack:
            stack.callback(self._stop_reporting)
            if server.parallel:
                slot = _take_slot(_folder_of(server), server.parallel, while_waiting, stack)
                _held_slots.add(slot)
                stack.callback(_held_slots.discard, slot)
            yield

    def tick(self, tokens: int) -> None:
        if self._lease:
            self._lease.check_without_waiting()
        if time.monotonic() - self._reported < REPORT_SECONDS:
            return
        self._reported = time.monotonic()
        with suppress(OSError):  # a full disk must not cost the reply
            for slot in list(_held_slots):
                slot.touch()
            if self._file:
                self._file.parent.mkdir(exist_ok=True)
                draft = self._file.with_suffix(f".{threading.get_ident()}")
                draft.write_text(str(tokens))
                draft.replace(self._file)

    def _stop_reporting(self) -> None:
        if self._file:
            self._file.unlink(missing_ok=True)


def progress_of(run: Run) -> str:
    """Say how far the run's model call has got, if it is in a slow one."""
    file = _file_of(run)
    with suppress(OSError, ValueError):
        if run.ended_at is None and time.time() - file.stat().st_mtime < STALE_SECONDS:
            tokens = int(file.read_text())
            return f"writing ~{counted(tokens, 'token')}" if tokens else WAITING
    return ""


def _file_of(run: Run) -> Path:
    return Path(settings.HOME, "model-calls", str(run.pk))


def _folder_of(server: "Server") -> Path:
    """Return the folder of a server's slots, which is the same for all its models and formats."""
    host, port = Address.parse(server.endpoint.url or server.endpoint.sdk)
    place = f"{socket.gethostname() if host in THIS_MACHINE else host}:{port}"
    return Path(settings.HOME, "model-slots", hashlib.sha256(place.encode()).hexdigest()[:16])


def _take_slot(folder: Path, count: int, interrupt: Callable[[], None], held: ExitStack) -> Path:
    """Wait for a free slot, lock it until `held` closes, and return its file."""
    # Only the caller with this lock may take a slot, so one that returns at once cannot push in.
    with heartbeat_lock(folder / "next", interrupt) as heartbeat:
        while True:
            for slot in (folder / str(number) for number in range(count)):
                with ExitStack() as attempt:
                    if attempt.enter_context(try_lock(slot)):
                        slot.touch()
                        held.push(attempt.pop_all())
                        return slot
                break_if_stale(slot, FROZEN_SECONDS)
            heartbeat()
            time.sleep(0.05)
