"""Runs a worker or Beat in this process, and records which ones are running."""

import logging
import os
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from celery import signals
from celery.exceptions import SecurityWarning
from django.conf import settings
from django.db import connection
from django.utils import timezone

from devorch.celery import LONG, SHORT, app
from devorch.execution.reconciler import reconcile
from devorch.models import Process
from devorch.runtime import dispatch
from devorch.runtime.capacity import LANES
from devorch.runtime.database import UNREACHABLE, release_connection
from devorch.runtime.leases import from_now, worker_stopping
from devorch.step_names import Step

logger = logging.getLogger(__name__)

BEAT = "beat"
ROLES = (SHORT, LONG, BEAT)


def run_worker(queue: str) -> None:
    def resend_due_steps(**details: object) -> None:
        with suppress(*UNREACHABLE):  # Beat asks for it again
            reconcile(at_start=True)
        if queue == SHORT:
            dispatch.send(Step.CLEAN_UP)
        release_connection()

    def stop_at_next_turn(**details: object) -> None:
        worker_stopping.set()

    # Under root, Celery advises an option that `devorch worker` does not have.
    warnings.simplefilter("ignore", SecurityWarning)
    signals.setup_logging.connect(_keep_django_logging)
    signals.worker_ready.connect(resend_due_steps)
    signals.worker_shutting_down.connect(stop_at_next_turn)
    threads = sum(lane.threads for lane in LANES)  # each is started only when it is needed
    with _announced(queue):
        app.worker_main(
            [
                "--quiet",
                "worker",
                "--pool=threads",
                f"--concurrency={threads}",
                f"--queues={queue}",
                f"--hostname={queue}-{os.getpid()}@%h",
                "--without-gossip",
                "--without-mingle",
                "--without-heartbeat",
            ]
        )


def run_beat() -> None:
    signals.setup_logging.connect(_keep_django_logging)
    with _announced(BEAT):
        app.start(["--quiet", "beat"])


def _keep_django_logging(**details: object) -> None:
    """Do nothing. Celery replaces Django's logging unless this signal has a receiver."""


def running_roles(only_here: bool = False) -> set[str]:
    return {
        process.role
        for process in Process.objects.filter(alive_until__gt=timezone.now())
        if not process.has_died and (process.is_here or not only_here)
    }


@contextmanager
def _announced(role: str) -> Iterator[None]:
    identity = {"role": role, "host": socket.gethostname(), "pid": os.getpid()}
    lease = settings.ENV.lease_seconds

    def announce() -> None:
        try:
            Process.objects.filter(alive_until__lt=from_now(-10 * lease)).delete()
            if not Process.objects.filter(**identity).update(alive_until=from_now(lease)):
                Process.objects.create(**identity, alive_until=from_now(lease))
            release_connection()
        except UNREACHABLE as error:
            logger.warning("The database cannot be reached: %s", error)
            connection.close()

    def keep_announcing() -> None:
        while not worker_stopping.wait(lease / 3):
            announce()
        Process.objects.filter(**identity).delete()  # at once, so that a command starts another

    announce()
    announcer = threading.Thread(target=keep_announcing, daemon=True)
    announcer.start()
    try:
        yield
    finally:
        worker_stopping.set()
        announcer.join(5)


def stop_with_parent() -> None:
    """Stop this process when its standard input closes, which means that its parent is gone."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
