"""Each kind of step has threads of its own in a worker, so that no kind can starve another."""

import threading
from collections.abc import Hashable
from typing import Any

from celery import Signature, Task
from celery.exceptions import Ignore
from django.conf import settings

from devorch.runtime.database import is_outdated
from devorch.step_names import AGENT_STEPS, DATABASE_ONLY_STEPS, Step

OFFERS_TO_OTHERS = 3


class Lane:
    """Limits how many steps of one kind run at once. A step that must wait uses no thread."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._running = 0
        self._waiting: dict[Hashable, Signature] = {}
        self._lock = threading.Lock()

    def enter(self, step: Task) -> None:
        request = step.request
        with self._lock:
            if self._running < self.threads:
                self._running += 1
                return
            if request.retries >= OFFERS_TO_OTHERS:
                key = (step.name, *request.args)  # so that a repeated message waits once
                self._waiting[key] = step.signature_from_request()
                raise Ignore
        raise step.retry(countdown=0, max_retries=None)  # another worker may have room

    def leave(self) -> None:
        with self._lock:
            self._running -= 1
            message = self._waiting.pop(next(iter(self._waiting), None), None)
        if message is not None:  # if it is lost, the reconciler sends it again
            message.apply_async()


CONTROL = Lane(8)
NETWORK = Lane(32)
SUITES = Lane(8)
AGENTS = Lane(settings.ENV.worker_threads)
LANES = (CONTROL, NETWORK, SUITES, AGENTS)

LANE_OF_STEP = {
    **dict.fromkeys(DATABASE_ONLY_STEPS, CONTROL),
    **dict.fromkeys(AGENT_STEPS, AGENTS),
    **dict.fromkeys((Step.MERGE_WITH_SUITE, Step.CHECK_UP), SUITES),
}


class LimitedStep(Task):
    max_retries = None

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        lane = LANE_OF_STEP.get(self.name, NETWORK)
        lane.enter(self)
        try:
            if is_outdated():  # the heartbeat is about to stop this worker
                raise Ignore
            return self.run(*arguments, **options)
        finally:
            lane.leave()
