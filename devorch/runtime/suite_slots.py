"""Each machine's slots for running a suite, as lock files in the data directory.

A slot's modification time is its owner's deadline. Its access time says since when it is free.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings

from devorch.models import Process
from devorch.runtime.workers import machine_id
from gitops.files import break_if_stale, try_lock

GRACE_SECONDS = 1  # for a new owner to stamp its slot
IDLE_SECONDS = 0.3  # after which nobody on the slot's own machine can be waiting for it
ARRIVAL_SECONDS = 2  # for which a slot is promised to work that is on its way


@contextmanager
def suite_slot(test_seconds: float, while_waiting: Callable[[], None]) -> Iterator[None]:
    """Wait for one of this machine's slots, and keep it during the block."""
    while True:
        for slot in _slots(machine_id(), settings.ENV.parallel_suites):
            with try_lock(slot) as locked:
                if locked:
                    due = time.time() + 3 * test_seconds  # two installs and a suite
                    slot.touch()
                    os.utime(slot, (time.time(), due))
                    try:
                        yield
                    finally:
                        _free_from(slot, time.time())
                    return
            break_if_stale(slot, GRACE_SECONDS)  # its owner froze
        while_waiting()
        time.sleep(0.05)


def promise_a_slot(worker: Process) -> bool:
    """Keep other machines off an idle slot of this worker for a moment. False if it has none."""
    for slot in _slots(worker.machine, worker.suite_slots):
        with try_lock(slot) as locked, suppress(FileNotFoundError):
            if locked and slot.stat().st_atime < time.time() - IDLE_SECONDS:
                _free_from(slot, time.time() + ARRIVAL_SECONDS)
                return True
    return False


def busy_slots(worker: Process) -> int:
    def is_busy(slot: Path) -> bool:
        with try_lock(slot, shared=True) as locked:
            return not locked

    return sum(map(is_busy, _slots(worker.machine, worker.suite_slots)))


def _slots(machine: str, count: int) -> list[Path]:
    return [Path(settings.HOME, "suite-slots", machine, str(number)) for number in range(count)]


def _free_from(slot: Path, moment: float) -> None:
    with suppress(FileNotFoundError):  # it was broken
        os.utime(slot, (moment, slot.stat().st_mtime))
