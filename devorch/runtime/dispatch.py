"""Sends steps to the workers, by name so that any layer can, once the transaction commits."""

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
    """Send the run's remaining steps as a chain, starting with the one that is due."""
    steps = Run.Step.values[Run.Step.values.index(run.step) :]
    remaining = chain(*(app.signature(step, (run.pk,), immutable=True) for step in steps))
    _after_commit(lambda: remaining.apply_async(countdown=delay))


def wake(project: Project) -> None:
    """Have the project's idle agents look for a task to claim."""
    _after_commit(lambda: _wake(project))


def check_holds(project: Project, cause: Hold.Cause) -> None:
    """Have a worker check this cause's holds now, as after a change of settings."""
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
