"""The log context and the timing of a step."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db.models import F

from devorch.models import Project
from devorch.runtime import logs

logger = logging.getLogger(__name__)


@contextmanager
def timed_step(project: Project, step: str, **facts: object) -> Iterator[None]:
    started = time.monotonic()
    with logs.about(project=project, **facts, step=step):
        yield
        seconds = time.monotonic() - started
        logger.info("Took %.2f s.", seconds)
        totals = project.step_times.filter(step=step)
        while not totals.update(count=F("count") + 1, seconds=F("seconds") + seconds):
            project.step_times.get_or_create(step=step)
