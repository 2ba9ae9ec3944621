"""Sends steps to the workers, by name so that any layer can, once the transaction commits."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from celery import chain
from django.db import transaction
from django.utils import timezone
from kombu.exceptions import OperationalError

from devorch.celery import app
from devorch.models import Agent, Hold, Project, Run
from devorch.step_names import Step

logger = logging.getLogger(__name__)

DECLINED = "declined"  # a header of a message


@dataclass(frozen=True)
class Route:
    """The worker to send a step to, and why each of those before it could not do the step."""

    worker: str
    declined: dict[str, str]


def send(step: Step, *ids: object, delay: float | None = None, route: Route | None = None) -> None:
    _after_commit(lambda: app.send_task(step, ids, countdown=delay, **_options(route)))


def continue_run(run: Run, delay: float | None = None, route: Route | None = None) -> None:
    """Send the run's remaining steps as a chain, starting with the one that is due."""
    steps = Run.Step.values[Run.Step.values.index(run.step) :]
    first, *later = (app.signature(step, (run.pk,), immutable=True) for step in steps)
    remaining = chain(first.set(**_options(route)), *later)
    _after_commit(lambda: remaining.apply_async(countdown=delay))


def _options(route: Route | None) -> dict[str, Any]:
    return {"queue": route.worker, "headers": {DECLINED: route.declined}} if route else {}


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
        except broker_errors() as error:
            logger.warning("A message was not sent, and is left to the reconciler: %s", error)

    transaction.on_commit(attempt, robust=True)


def write_to_broker() -> None:
    """Empty a queue that nobody uses, which fails if the broker would take no message."""
    with app.connection_for_write() as broker:
        broker.ensure_connection(max_retries=1, interval_start=0.2)
        broker.default_channel.queue_declare("probe")
        broker.default_channel.queue_purge("probe")


def broker_errors() -> tuple[type[Exception], ...]:
    broker = app.connection_for_write()
    return (OperationalError, OSError, *broker.connection_errors, *broker.channel_errors)


def is_wrong_password(error: BaseException | None) -> bool:
    while error and type(error).__name__ != "AuthenticationError":  # redis is slow to import
        error = error.__cause__
    return error is not None


def explain(error: Exception) -> str:
    return f"The broker cannot be used: {str(error).rstrip('.')}. Check DEVORCH_BROKER_URL."
