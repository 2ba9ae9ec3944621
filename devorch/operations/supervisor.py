"""Keeping workers running for a project while a command waits for its work."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db.models import Exists, OuterRef

from devorch.errors import BadInput
from devorch.execution.reconciler import agents_with_work, reconcile
from devorch.models import Hold, MergeQueue, Notification, Project, Run
from devorch.operations.child_processes import SERVICES, ChildProcesses
from devorch.operations.removal import unless_removed
from devorch.runtime import dispatch
from devorch.runtime.database import OUTDATED, is_outdated, retry_on_disconnect

POLL_SECONDS = 0.25


def check_broker() -> None:
    try:
        dispatch.write_to_broker()
    except dispatch.broker_errors() as error:
        raise BadInput(dispatch.explain(error)) from None


def check_can_work() -> None:
    """Raise BadInput if the workers that this command would start could take no work."""
    if is_outdated():
        raise BadInput(OUTDATED)
    check_broker()


def can_move(project: Project, only_plans: bool = False) -> bool:
    """Return whether anything will still happen without a person, in one consistent query."""
    here, paused = {"project": OuterRef("pk")}, {"project__state": Project.State.PAUSED}
    runs = Run.objects.movable().filter(**here)
    claims = agents_with_work().filter(**here).exclude(**paused)
    claims = claims.exclude(project__holds__cause=Hold.Cause.DISK)
    if only_plans:
        runs, claims = runs.filter(agent__module=None), claims.filter(module=None)
    moving = (
        Exists(runs)
        | Exists(MergeQueue.objects.with_work().filter(**here))
        | Exists(claims)
        | Exists(Hold.objects.worth_waiting_for().filter(**here).exclude(**paused))
        | Exists(Notification.objects.filter(event__project=OuterRef("pk"), attempts=0))
    )
    return Project.objects.filter(moving, pk=project.pk).exists()


class Supervisor:
    def __init__(self, processes: ChildProcesses) -> None:
        self._processes = processes
        self._next_round = 0.0

    def keep_up(self) -> None:
        if time.monotonic() > self._next_round:
            self._processes.start_missing()
            self._next_round = time.monotonic() + 1

    def wait_until(self, is_over: Callable[[], object]) -> None:
        def look() -> object:
            self.keep_up()
            return is_over()

        while not retry_on_disconnect(look):
            time.sleep(POLL_SECONDS)


@contextmanager
def supervising(project: Project) -> Iterator[Supervisor]:
    """Run any missing workers during the block. They serve only projects with an attendance."""
    check_can_work()
    with unless_removed(project), ChildProcesses(SERVICES, on_demand=True) as processes:
        reconcile(at_start=True)
        yield Supervisor(processes)
