"""Beat's scheduler, which waits for an absent database where django-celery-beat's would exit."""

from django_celery_beat.schedulers import DatabaseScheduler

from devorch.runtime.database import retry_on_disconnect
from devorch.runtime.workers import this


class Scheduler(DatabaseScheduler):
    def tick(self) -> float:
        seconds: float = retry_on_disconnect(super().tick)
        this.has_worked.set()
        return seconds
