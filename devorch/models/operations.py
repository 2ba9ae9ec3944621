from django.conf import settings
from django.db import models
from django.utils import timezone

from devorch.models.base import OfProcess
from devorch.models.project import Project


class Process(OfProcess):
    """A running worker or Beat. Commands read these rows to see which they must start."""

    role = models.CharField(max_length=10)

    def __str__(self) -> str:
        return f"{self.role} on {self.host}"


class ApiToken(models.Model):
    """A user's token for the API, stored as a hash. Deleting the row revokes it."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="api_tokens")
    name = models.CharField(max_length=100, blank=True)  # what it is for
    prefix = models.CharField(max_length=20)  # the token's start, by which to recognise it
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name = "API token"

    def __str__(self) -> str:
        return f"{self.prefix}…"


class Submission(models.Model):
    """The hash of a recently posted form, used to ignore a repeat of the same post."""

    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return self.digest


class StepTime(models.Model):
    """How often a step has run in a project and for how long, summed over all workers."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="step_times")
    step = models.CharField(max_length=20)
    count = models.BigIntegerField(default=0)
    seconds = models.FloatField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "step"], name="one_total_a_step")]

    def __str__(self) -> str:
        return self.step
