"""The heartbeat of a worker or Beat. It tests whether the process works, and records that."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.conf import settings
from django.db import Error, connection
from django.utils import timezone

from devorch import __version__
from devorch.celery import LONG, app
from devorch.errors import BadInput, DevorchError, Refused
from devorch.models import Process
from devorch.runtime import dispatch
from devorch.runtime.database import OUTDATED, is_outdated, release_connection
from devorch.runtime.leases import from_now, worker_stopping
from devorch.runtime.masking import sanitize
from devorch.runtime.workers import BEAT, machine_id, programs_on_path, taking_a_name, this
from devorch.step_names import Step

logger = logging.getLogger(__name__)

SLOW_SECONDS = 10  # beyond a lease period, before a process that does no work counts as stalled
STALLED_SECONDS = 60  # for which it may stay so. Celery waits up to 30 between its reconnects
STOP_SECONDS = 60  # for a failed worker to hand its runs on
FORGOTTEN_SECONDS = 24 * 3600
STALLED = "It can reach the broker, but takes no work."


@contextmanager
def heartbeat(role: str) -> Iterator[None]:
    """Run the heartbeat during the block. If the process cannot recover, stop it and raise why."""
    with taking_a_name(role):
        heart = _Heartbeat()
        heart.beat()
        if heart.failure:
            raise heart.failure
        thread = threading.Thread(target=heart.keep_beating, daemon=True)
        thread.start()
        try:
            yield
        finally:
            worker_stopping.set()
            heart.has_ended.wait(5)
            if heart.failure:
                raise heart.failure


class _Heartbeat:
    def __init__(self) -> None:
        self.failure: DevorchError | None = None
        self.has_ended = threading.Event()
        self._row = Process.objects.filter(name=this.name)
        self._period = settings.ENV.lease_seconds / 3
        self._patience = settings.ENV.lease_seconds + SLOW_SECONDS
        self._silence = 0.0  # counted in beats, so that time spent frozen does not count
        self._problem = ""
        self._programs: list[str] = []

    def keep_beating(self) -> None:
        while not self.failure and not worker_stopping.wait(self._period):
            self.beat()
        if not self.failure:
            with suppress(Error):
                self._row.delete()  # at once, so that a command starts another
        self.has_ended.set()
        if self.failure:
            os.kill(os.getpid(), signal.SIGTERM)
            threading.Event().wait(STOP_SECONDS)
            os._exit(self.failure.exit_status)

    def beat(self) -> None:
        try:
            try:
                problem = self._examine()
            except DevorchError as failure:
                self.failure, problem = failure, str(failure)
            self._record(sanitize(problem))
            release_connection()
        except Error as error:  # also a newer schema, which may refuse this row
            logger.warning("The heartbeat could not be stored: %s", error)
            connection.close()

    def _examine(self) -> str:
        """Return why the process takes no work just now, or "". Raise if that will not pass."""
        if is_outdated():
            raise BadInput(OUTDATED)
        release_connection()
        self._silence = 0 if this.has_worked.is_set() else self._silence + self._period
        this.has_worked.clear()
        if problem := _broker_problem():
            self._silence = self._patience  # it has recovered only once it has worked again
            return problem
        if self._silence > self._patience + STALLED_SECONDS:
            raise Refused(STALLED)
        return STALLED if self._silence > self._patience else ""

    def _record(self, problem: str) -> None:
        if problem != self._problem and not self.failure:
            logger.warning("%s: %s", this.name, problem or "It takes work again.")
        self._problem = problem
        facts = {
            "role": this.role,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "version": __version__,
            "machine": machine_id(),
            "suite_slots": settings.ENV.parallel_suites if this.role == LONG else 0,
            "problem": problem,
            "seen_at": timezone.now(),
            "alive_until": from_now(settings.ENV.lease_seconds),
        }
        programs = programs_on_path() if this.role == LONG else []
        news = {"programs": programs} if programs != self._programs else {}
        if not self._row.update(**facts, **news):
            Process.objects.create(name=this.name, programs=programs, **facts)
        self._programs = programs
        Process.objects.filter(alive_until__lt=from_now(-FORGOTTEN_SECONDS)).delete()


def _broker_problem() -> str:
    """Write to the broker. A worker sends itself a ping, which it must then receive and run."""
    try:
        if this.role == BEAT:
            dispatch.write_to_broker()
        else:
            app.send_task(Step.PING, queue=this.name)
    except dispatch.broker_errors() as error:
        problem = dispatch.explain(error)
        if dispatch.is_wrong_password(error):
            raise BadInput(problem) from None
        return problem
    return ""
