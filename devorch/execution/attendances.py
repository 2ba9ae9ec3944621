"""Records which commands wait on a project. If they all name tasks, agents take only those."""

import os
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime

from django.conf import settings
from django.db import connection

from devorch import lifecycle
from devorch.backlog.tasks import find_task
from devorch.errors import BadInput
from devorch.models import Attendance, Project, Run, Task
from devorch.runtime import dispatch
from devorch.runtime.database import UNREACHABLE, release_connection, retry_on_disconnect
from devorch.runtime.leases import from_now
from devorch.runtime.locks import project_lock

FORGOTTEN_SECONDS = 7 * 24 * 3600  # a command on another machine may be merely asleep
RENEWAL_SECONDS = 1


def attend(project: Project, keys: Sequence[str] = (), only_plans: bool = False) -> Attendance:
    """Record that this command waits for these tasks, or all. Requeue runs that none waits for."""
    tasks = [find_task(project, key) for key in keys]
    if cancelled := next((task for task in tasks if task.status == Task.Status.CANCELLED), None):
        raise BadInput(f"{cancelled} is cancelled. First: devorch reopen {project} {cancelled}")
    chosen, unfinished = [task.pk for task in tasks], [task for task in tasks if not task.finished]
    unmet = project.tasks.filter(dependents__in=unfinished, status=Task.Status.TODO)
    if missing := unmet.exclude(pk__in=chosen).first():
        raise BadInput(f"{missing} must come first. Add `--task {missing}`.")
    with project_lock(project):
        forgotten = from_now(-FORGOTTEN_SECONDS)
        for other in project.attendances.all():
            if other.has_died or other.alive_until < forgotten:
                other.delete()
        attendance = project.attendances.create(
            names_tasks=bool(tasks),
            only_plans=only_plans,
            host=socket.gethostname(),
            pid=os.getpid(),
            alive_until=_next_lapse(),
        )
        attendance.tasks.set(chosen)
        for task in project.tasks.filter(pk__in=chosen, status=Task.Status.TODO):
            if task.follows_id not in (None, *chosen):  # nobody would correct the one before it
                lifecycle.join_line(task, task.conflict_files, ahead=None)
        _stop_unwanted_runs(project)
    return attendance


@contextmanager
def renewing(*attendances: Attendance) -> Iterator[None]:
    """Renew attendances from a thread until the block ends, and then delete them."""
    rows = Attendance.objects.filter(pk__in=[attendance.pk for attendance in attendances])
    has_ended = threading.Event()

    def keep_renewing() -> None:
        while not has_ended.wait(RENEWAL_SECONDS):
            retry_on_disconnect(lambda: rows.update(alive_until=_next_lapse()))
            release_connection()
        connection.close()

    threading.Thread(target=keep_renewing, daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()
        with suppress(*UNREACHABLE, Project.DoesNotExist):
            for attendance in rows.select_related("project"):
                _leave(attendance)


def _leave(attendance: Attendance) -> None:
    with project_lock(project := attendance.project):
        attendance.delete()
        _stop_unwanted_runs(project)
        if attendance.names_tasks:
            dispatch.wake(project)


def _stop_unwanted_runs(project: Project) -> None:
    spending = project.runs.live().filter(step__in=Run.BEFORE_DELIVERY)
    unwanted = spending.exclude(task__in=project.tasks.in_focus())
    for run in unwanted.exclude(actions__status="pending"):
        lifecycle.requeue(lifecycle.lock_task(run.task))


def _next_lapse() -> datetime:
    return from_now(max(10, settings.ENV.lease_seconds))
