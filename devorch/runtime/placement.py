"""Passing a step to another worker: one that can do it, or one that has room for its suite."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from celery import current_task

from agents.text import bullets
from devorch.runtime import workers
from devorch.runtime.dispatch import DECLINED, Route
from devorch.runtime.leases import HandOff
from devorch.runtime.masking import sanitize
from devorch.runtime.suite_slots import promise_a_slot, suite_slot

LOOK_SECONDS = 0.5  # between two looks for room on other machines


@dataclass
class PassOn(HandOff):
    """Stops a step, which continues on the worker that the route names."""

    route: Route
    delay: float = 0


class Placement:
    """Where the present step may go. Create it in the step's own thread."""

    def __init__(self) -> None:
        headers = (current_task.request.headers if current_task else None) or {}
        self._declined: dict[str, str] = headers.get(DECLINED, {})
        self.may_move = True
        """False once a proof has run its first suite, since a move would repeat that."""

    def decline(self, reason: str) -> Route | None:
        """Return the route to a worker that has not declined the step yet, if there is one."""
        others = [row.name for row in workers.colleagues() if row.name not in self._declined]
        return Route(random.choice(others), self._with_own(reason)) if others else None

    def why_nobody_can(self, own_reason: str) -> str:
        """Return this worker's reason, or each worker's if they differ."""
        reasons = self._with_own(own_reason)
        if len(set(reasons.values())) == 1:
            return own_reason
        listed = bullets(f"{name}: {reason}" for name, reason in sorted(reasons.items()))
        return f"No worker can do this work.\n{listed}"

    def _with_own(self, reason: str) -> dict[str, str]:
        return self._declined | {workers.this.name: sanitize(reason)}

    @contextmanager
    def suite_slot(self, test_seconds: float, interrupt: Callable[[], None]) -> Iterator[None]:
        """Wait for a slot on this machine. Raise PassOn if another has one free first."""
        next_look = 0.0

        def while_waiting() -> None:
            nonlocal next_look
            if self.may_move and time.monotonic() > next_look:
                next_look = time.monotonic() + LOOK_SECONDS
                self._move_if_there_is_room()
            interrupt()

        with suite_slot(test_seconds, while_waiting):
            self.may_move = False
            yield

    def _move_if_there_is_room(self) -> None:
        for worker in workers.colleagues():
            is_elsewhere = worker.machine != workers.machine_id()
            if is_elsewhere and worker.name not in self._declined and promise_a_slot(worker):
                raise PassOn(Route(worker.name, self._declined))
