from pathlib import Path

from django.conf import settings
from django.db import models
from django.utils import timezone

from devorch.models.backlog import Task
from devorch.models.project import Project


class Evaluation(models.Model):
    """Several engines and models, tried on the same commits of one repository."""

    name = models.CharField(max_length=64)  # the project's name in devorch.yaml
    key = models.CharField(max_length=64)  # a hash of the settings, to find one to resume
    tip = models.CharField(max_length=64)  # where the search for commits starts
    projects = models.ManyToManyField(Project, related_name="evaluations")  # one for each entrant
    budget_micros = models.BigIntegerField()
    started_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"Evaluation {self.pk} of {self.name}"

    @property
    def folder(self) -> Path:
        return Path(settings.HOME, "evaluations", str(self.pk))

    @property
    def spent_micros(self) -> int:
        return sum(self.projects.values_list("spent_micros", flat=True))

    @property
    def usable_commits(self) -> "models.QuerySet[MinedCommit]":
        """The commits that make a fair task, oldest first."""
        return self.commits.filter(skipped_for="").order_by("-pk")


class MinedCommit(models.Model):
    evaluation = models.ForeignKey(Evaluation, models.CASCADE, related_name="commits")
    sha = models.CharField(max_length=64)
    title = models.TextField()
    description = models.TextField(blank=True)
    skipped_for = models.TextField(blank=True)
    # The tests that pass at this commit. None where the suite writes no report.
    passing = models.JSONField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["evaluation", "sha"], name="mined_once")]

    def __str__(self) -> str:
        return self.sha[:8]


class Trial(models.Model):
    """One entrant's attempt at one commit."""

    class Result(models.TextChoices):
        SOLVED = "solved"
        WRONG = "wrong", "Delivered, not solved"
        UNDELIVERED = "undelivered", "Not delivered"
        VOID = "void", "Not counted"

    commit = models.ForeignKey(MinedCommit, models.CASCADE, related_name="trials")
    task = models.OneToOneField(Task, models.CASCADE, related_name="trial")
    result = models.CharField(choices=Result, blank=True)
    detail = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"trial of {self.task}"
