from typing import Any

from django.conf import settings
from django.db import models
from django.utils import timezone

from devorch.models.backlog import Task
from devorch.models.base import Leased
from devorch.models.execution import Agent
from devorch.models.project import Project


class Event(models.Model):
    """The feed and the audit log."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="events", db_index=False)
    kind = models.CharField(max_length=60)
    text = models.TextField()
    task = models.ForeignKey(Task, models.CASCADE, null=True, related_name="events")
    agent = models.ForeignKey(Agent, models.CASCADE, null=True, related_name="events")
    actor = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["project", "id"], name="feed_order")]

    def __str__(self) -> str:
        return self.kind

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self._state.adding:
            raise TypeError("Events are append-only.")
        super().save(*args, **kwargs)


class Notification(Leased):
    """An event that the webhook has yet to take."""

    event = models.OneToOneField(Event, models.CASCADE, related_name="+")

    def __str__(self) -> str:
        return f"notification {self.pk}"
