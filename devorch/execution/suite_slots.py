"""The places that bound how many suites run at once on one machine."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from agents.recipe import Recipe
from devorch.execution.workspaces import Interrupt
from gitops.files import break_if_stale, try_lock

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")

SLOT_GRACE_SECONDS = 1  # for a new holder to stamp its slot


@contextmanager
def suite_slot(recipe: Recipe, interrupt: Interrupt) -> Iterator[None]:
    """Shared by all workers on this machine."""
    # Containers on one machine have their own host names, but one boot id.
    machine = BOOT_ID.read_text().strip() if BOOT_ID.exists() else socket.gethostname()
    folder = settings.HOME / "suite-slots" / machine
    while True:
        for slot in (folder / str(number) for number in range(settings.ENV.parallel_suites)):
            with try_lock(slot) as held:
                if held:
                    # Its time stamp says when its holder must be done: two installs and a suite.
                    due = time.time() + 3 * recipe.seconds
                    slot.touch()
                    os.utime(slot, (due, due))
                    yield
                    return
            break_if_stale(slot, SLOT_GRACE_SECONDS)  # its holder froze
        interrupt()
        time.sleep(0.05)
