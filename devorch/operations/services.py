"""Runs a worker or Beat in this process."""

import os
import signal
import sys
import threading
import warnings
from contextlib import suppress

from celery import signals
from celery.exceptions import SecurityWarning

from devorch.celery import SHORT, app
from devorch.errors import Refused
from devorch.execution.reconciler import reconcile
from devorch.operations.health import heartbeat
from devorch.runtime import dispatch
from devorch.runtime.capacity import LANES
from devorch.runtime.database import UNREACHABLE, release_connection
from devorch.runtime.leases import worker_stopping
from devorch.runtime.workers import BEAT, this
from devorch.step_names import Step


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
    with heartbeat(queue):
        app.worker_main(
            [
                "--quiet",
                "worker",
                "--pool=threads",
                f"--concurrency={threads}",
                f"--queues={queue},{this.name}",
                f"--hostname={this.name}",
                "--without-gossip",
                "--without-mingle",
                "--without-heartbeat",
            ]
        )
        if not worker_stopping.is_set():  # Celery returns after an error that it cannot handle
            raise Refused(f"{this.name} has stopped with the error above.")


def run_beat() -> None:
    signals.setup_logging.connect(_keep_django_logging)
    with heartbeat(BEAT):
        app.start(["--quiet", "beat"])


def _keep_django_logging(**details: object) -> None:
    """Do nothing. Celery replaces Django's logging unless this signal has a receiver."""


def stop_with_parent() -> None:
    """Stop this process when its standard input closes, which means that its parent is gone."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
