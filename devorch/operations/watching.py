"""Keeping workers running for a project while a command waits for its work."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from django.db import connection
from django.db.models import Exists, OuterRef
from kombu.exceptions import OperationalError

from devorch.celery import app
from devorch.errors import BadInput
from devorch.execution.claims import attendance
from devorch.execution.reconciler import agents_with_work, reconcile
from devorch.models import Hold, MergeQueue, Notification, Project, Run
from devorch.operations.child_processes import SERVICES, ChildProcesses
from devorch.runtime.database import UNREACHABLE

POLL_SECONDS = 0.25


def check_broker() -> None:
    try:
        with app.connection_for_write() as broker:
            broker.ensure_connection(max_retries=1, interval_start=0.2)
    except OperationalError as error:
        raise BadInput(f"The broker cannot be reached: {error} Check DEVORCH_BROKER_URL.") from None


def can_move(project: Project) -> bool:
    """Whether anything will still happen without a person. One query, so one moment in time."""
    here, active = {"project": OuterRef("pk")}, Project.State.ACTIVE
    claims = agents_with_work().filter(**here, project__state=active, project__claims_held_for="")
    moving = (
        Exists(Run.objects.movable().filter(**here))
        | Exists(MergeQueue.objects.with_work().filter(**here))
        | Exists(claims)
        | Exists(Hold.objects.worth_waiting_for().filter(**here, project__state=active))
        | Exists(Notification.objects.filter(event__project=OuterRef("pk"), attempts=0))
    )
    return Project.objects.filter(moving, pk=project.pk).exists()


class Watch:
    def __init__(
        self, project: Project, processes: ChildProcesses, with_agents: bool, *others: Project
    ) -> None:
        self.rows = Project.objects.filter(pk__in=[each.pk for each in (project, *others)])
        self._processes, self._with_agents = processes, with_agents
        self._next_round = 0.0

    def keep_up(self) -> None:
        if time.monotonic() > self._next_round:
            self._processes.start_missing()
            if self._with_agents:
                self.rows.update(attended_until=attendance())
            self._next_round = time.monotonic() + 1

    def wait_until(self, is_over: Callable[[], object]) -> None:
        while True:
            try:
                self.keep_up()
                if is_over():
                    return
            except UNREACHABLE:  # the workers ride out a restart of the database, and so do we
                connection.close()
            time.sleep(POLL_SECONDS)


@contextmanager
def watching(project: Project, *others: Project, with_agents: bool) -> Iterator[Watch]:
    """Without `with_agents`, workers that start here carry out merges and spend nothing."""
    check_broker()
    with ChildProcesses(SERVICES, on_demand=True) as processes:
        watch = Watch(project, processes, with_agents, *others)
        try:
            watch.keep_up()
            reconcile(at_start=True)
            yield watch
        finally:
            if with_agents:
                with suppress(*UNREACHABLE):
                    watch.rows.update(attended_until=None)
