"""Nudging workers. Steps are named, not imported, so any layer may send one."""

import logging
from collections.abc import Callable

from celery import chain
from django.db import transaction
from django.utils import timezone
from kombu.exceptions import OperationalError

from devorch.celery import app
from devorch.models import Agent, Hold, Project, Run
from devorch.step_names import Step

logger = logging.getLogger(__name__)


def send(step: Step, *ids: object, delay: float | None = None) -> None:
    _after_commit(lambda: app.send_task(step, ids, countdown=delay))


def continue_run(run: Run, delay: float | None = None) -> None:
    """Send the chain, from the step that is due to its end."""
    steps = Run.Step.values[Run.Step.values.index(run.step) :]
    remaining = chain(*(app.signature(step, (run.pk,), immutable=True) for step in steps))
    _after_commit(lambda: remaining.apply_async(countdown=delay))


def wake(project: Project) -> None:
    """Tasks may have become claimable."""
    _after_commit(lambda: _wake(project))


def check_holds(project: Project, cause: Hold.Cause) -> None:
    """A change of settings may have removed this cause."""
    for hold in project.holds.filter(cause=cause):
        project.holds.filter(pk=hold.pk).update(not_before=timezone.now())
        send(Step.CHECK_HOLD, hold.pk)


def _wake(project: Project) -> None:
    for agent in project.agents.filter(status=Agent.Status.IDLE).values_list("pk", flat=True):
        app.send_task(Step.CLAIM, (agent,))


def _after_commit(publish: Callable[[], object]) -> None:
    def attempt() -> None:
        try:
            publish()
        except (OperationalError, OSError) as error:
            logger.warning("A message was not sent, and is left to the reconciler: %s", error)

    transaction.on_commit(attempt, robust=True)
