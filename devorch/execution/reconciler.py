"""Sends again whatever is due and has no live lease. This is why a lost message costs only time."""

from collections.abc import Iterator
from datetime import timedelta
from typing import TypeVar

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from devorch.execution.claims import may_work, served, watched_holds
from devorch.holds.causes import hold_unstaffed_modules
from devorch.models import Agent, Checkup, MergeQueue, Module, Notification, Project, Run, Task
from devorch.models.base import Leased
from devorch.runtime import dispatch
from devorch.runtime.locks import note_change, project_lock
from devorch.step_names import Step

Row = TypeVar("Row", bound=Leased)
MOST_PERIODS_BETWEEN_NUDGES = 8


def reconcile(at_start: bool = False) -> None:
    stacked = Task.objects.filter(project=OuterRef("pk"), status=Task.Status.IN_REVIEW)
    for project in Project.objects.filter(Exists(stacked.exclude(stack_state=""))):
        with project_lock(project):
            note_change()
    for run in _overdue(Run.objects.movable().filter(may_work("agent__")), at_start):
        dispatch.continue_run(run)
    for queue in _overdue(MergeQueue.objects.with_work(), at_start):
        dispatch.send(Step.MERGE, queue.pk)
    for notification in _overdue(Notification.objects.all(), at_start):
        dispatch.send(Step.NOTIFY, notification.pk)
    for hold in _overdue(watched_holds(), at_start):
        dispatch.send(Step.CHECK_HOLD, hold.pk)
    for checkup in _overdue(Checkup.objects.filter(finished_at=None), at_start):
        dispatch.send(Step.CHECK_UP, checkup.pk)
    hold_unstaffed_modules(Module.objects.filter(served()))
    for agent in agents_with_work().filter(may_work()).values_list("pk", flat=True):
        dispatch.send(Step.CLAIM, agent)


def agents_with_work() -> QuerySet[Agent]:
    claimable = Task.objects.in_focus().claimable()
    to_plan = Exists(claimable.filter(module=None, project=OuterRef("project")))
    has_work = Exists(claimable.filter(module=OuterRef("module"))) | Q(to_plan, module=None)
    return Agent.objects.filter(has_work, status=Agent.Status.IDLE)


def _overdue(rows: QuerySet[Row], at_start: bool) -> Iterator[Row]:
    now = timezone.now()
    for row in rows.filter(Leased.is_free()):
        # Its message may be merely waiting in a long queue, so each repeat waits twice as long.
        periods = min(2**row.nudges, MOST_PERIODS_BETWEEN_NUDGES)
        patience = timedelta(seconds=0.9 * periods * settings.ENV.lease_seconds)
        if at_start or now - row.nudged_at >= patience:
            unchanged = rows.model._default_manager.filter(pk=row.pk, lease_token=row.lease_token)
            unchanged.update(nudged_at=now, nudges=min(row.nudges + 1, 10))
            yield row
