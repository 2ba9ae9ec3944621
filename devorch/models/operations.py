from django.conf import settings
from django.db import models
from django.utils import timezone

from devorch.models.base import Leased, OfProcess
from devorch.models.project import Project


class Process(OfProcess):
    """A worker or Beat. It deletes its row when it is stopped, and leaves it if it fails."""

    role = models.CharField(max_length=10)
    name = models.CharField(max_length=300, default="")
    version = models.CharField(max_length=50, default="")
    machine = models.CharField(max_length=255, default="")  # whose suite slots it uses
    suite_slots = models.IntegerField(default=0)
    programs = models.JSONField(default=list)  # the names on its PATH
    problem = models.TextField(blank=True)
    seen_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name or f"{self.role} on {self.host}"

    @property
    def trouble(self) -> str:
        """Why it takes no work, or "" if it does."""
        if self.alive_until >= timezone.now() and not self.has_died:
            return self.problem
        if self.problem:
            return f"It has died. Its last report: {self.problem}"
        return "It has died, or is cut off from the database."


class Checkup(Leased):
    """A project's latest run of `doctor` on a worker."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="checkups")
    worker = models.CharField(max_length=300, blank=True)
    progress = models.TextField(blank=True)
    results = models.JSONField(default=list)  # each has a subject, a level and a text
    finished_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"check-up {self.pk}"

    @property
    def failed(self) -> list[str]:
        return sorted({result["subject"] for result in self.results if result["level"] == "FAIL"})

    @property
    def found_a_red_base(self) -> bool:
        return any(
            (result["subject"], result["level"]) == ("base", "note") for result in self.results
        )

    @property
    def worst_first(self) -> list[dict[str, str]]:
        return sorted(
            self.results, key=lambda result: ("FAIL", "note", "ok").index(result["level"])
        )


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
