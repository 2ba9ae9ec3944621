from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.db import models
from django.utils import timezone

from devorch.models.backlog import Task
from devorch.models.base import Leased
from devorch.models.execution import Agent
from devorch.models.project import Project
from devorch.models.review import PullRequest


class Event(models.Model):
    """One line of a project's feed, which is also its audit log."""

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


class TimelineEntry(models.Model):
    """An event in a PR's timeline, with its full text and the PR's head and base at the time."""

    pull = models.ForeignKey(PullRequest, models.CASCADE, related_name="timeline")
    event = models.OneToOneField(Event, models.CASCADE, related_name="+")
    head_sha = models.CharField(max_length=64)
    base_sha = models.CharField(max_length=64)  # in a stack, its start
    headline = models.TextField()
    details = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.headline

    @classmethod
    def carried_heads(cls, pulls: Iterable[PullRequest]) -> set[str]:
        """Return the heads that devorch itself gave these PRs, by carrying them."""
        carried = cls.objects.filter(pull__in=pulls, event__kind="pr.carried")
        return set(carried.values_list("head_sha", flat=True))

    @property
    def is_review(self) -> bool:
        """Whether this is a person's verdict on the head: an approval, a rejection or a close."""
        kind = self.event.kind
        is_closed_by_hand = kind == "pr.closed" and self.event.actor_id is not None
        return is_closed_by_hand or kind in (
            "pr.changes_requested",
            "action.approved",
            "action.denied",
        )


class Notification(Leased):
    """An event that has not been delivered to the webhook yet."""

    event = models.OneToOneField(Event, models.CASCADE, related_name="+")
    text = models.TextField(blank=True)  # empty for the event's one line

    def __str__(self) -> str:
        return f"notification {self.pk}"
