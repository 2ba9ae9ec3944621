"""The workers and Beat as people see them, in `status`, on their page and in the metrics."""

from dataclasses import dataclass

from agents.engines import BUILTIN
from agents.engines.programs import PROGRAMS
from devorch.celery import LONG, SHORT
from devorch.models import Process
from devorch.runtime.suite_slots import busy_slots
from devorch.runtime.workers import BEAT

MISSING = {
    LONG: "No worker takes the queue `long`, so no agent works.",
    SHORT: "No worker takes the queue `short`, so no task starts and nothing merges.",
    BEAT: "Beat is down, so a step that is lost is not sent again, and no forge is polled.",
}


@dataclass(frozen=True)
class ListedWorker:
    process: Process
    trouble: str
    engines: list[str]
    busy_slots: int

    @property
    def free_slots(self) -> int:
        return self.process.suite_slots - self.busy_slots


def list_workers() -> list[ListedWorker]:
    rows = Process.objects.order_by("machine", "name")
    return [ListedWorker(row, row.trouble, _engines(row), busy_slots(row)) for row in rows]


def missing_roles(listed: list[ListedWorker]) -> list[str]:
    """Return a sentence for each role that no process fills."""
    filled = {each.process.role for each in listed if not each.trouble}
    return [sentence for role, sentence in MISSING.items() if role not in filled]


def _engines(process: Process) -> list[str]:
    outside = (name for name, each in PROGRAMS.items() if each.executable in process.programs)
    return [BUILTIN, *outside] if process.role == LONG else []
