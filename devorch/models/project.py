"""Projects, with their members, permission rules and modules."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path

from django.conf import settings
from django.db import models
from django.utils import timezone

from agents.budget import MICROS
from agents.engines import BUILTIN
from devorch.models.base import Loaded, choices
from devorch.models.statements import prepared
from gitops.remote import Branches
from policy import ActionType, Effect, Role, Rule
from policy.patterns import InvalidPattern, branch_patterns, split_outside_brackets
from policy.rules import stored_rules

DEFAULT_BATCH = 8
DEFAULT_MODEL = "claude-sonnet-5-5"
FORGES = {"github": "GitHub", "gitea": "Gitea"}


@dataclass(frozen=True)
class ForgeSettings:
    """The forge that hosts a project's PRs. `kind` is a key of `FORGES`."""

    kind: str
    repo: str
    label: str = ""
    merge_method: str = "merge"
    approvers: Sequence[str] = ()

    def __str__(self) -> str:
        return FORGES[self.kind]


@dataclass(frozen=True)
class Escalation:
    """An entry of `escalate`. An empty engine or effort stays as the task had it."""

    number: int  # from 1
    engine: str
    model: str
    effort: str
    allowance_micros: int

    def __str__(self) -> str:
        return f"entry {self.number} of `escalate`"


class Project(Loaded):
    class State(models.TextChoices):
        INACTIVE = "inactive"
        ACTIVE = "active"
        PAUSED = "paused"

    slug = models.SlugField(max_length=64, unique=True)
    repo = models.TextField(help_text="An absolute path or a URL.")
    base = models.CharField(max_length=255, help_text="The branch that tasks start from and join.")
    default_branch = models.CharField(max_length=255, editable=False)
    checkout = models.TextField(blank=True, editable=False)  # the user's checkout, if any
    source_dir = models.TextField(blank=True, editable=False)  # where devorch.yaml was read
    # The base's tip at the last load, which identifies the repository after a move.
    known_commit = models.CharField(max_length=64, blank=True, editable=False)

    setup = models.TextField(blank=True)
    test = models.TextField(blank=True)
    checks = models.JSONField(default=dict, blank=True)
    format = models.TextField(blank=True)
    known_failures = models.JSONField(default=list, blank=True)
    require_test = models.BooleanField(default=False)
    mutants = models.PositiveIntegerField(default=0)
    services = models.TextField(blank=True)
    setup_inputs = models.JSONField(default=list, blank=True)
    copy = models.JSONField(default=list, blank=True)
    sandbox_network = models.BooleanField(default=False)
    sandbox_hosts = models.JSONField(default=list, blank=True)
    sandbox_read = models.JSONField(default=list, blank=True)
    sandbox_env = models.JSONField(default=list, blank=True)

    engine = models.CharField(max_length=30, default=BUILTIN)
    model = models.CharField(max_length=200, default=DEFAULT_MODEL)
    effort = models.CharField(max_length=10, blank=True)
    escalate = models.JSONField(default=list, blank=True)
    review = models.JSONField(null=True, blank=True)  # None if there is no reviewing agent
    stack = models.PositiveIntegerField(default=0)  # how many unmerged PRs a task may build on
    merge_batch = models.PositiveIntegerField(null=True, blank=True)
    stated_models = models.JSONField(default=dict, blank=True)
    task_budget_micros = models.PositiveBigIntegerField(default=500_000)
    project_budget_micros = models.PositiveBigIntegerField(null=True, blank=True)
    daily_budget_micros = models.PositiveBigIntegerField(null=True, blank=True)
    plan_budget_micros = models.PositiveBigIntegerField(default=2_000_000)
    iterations = models.PositiveIntegerField(default=60)
    command_seconds = models.PositiveIntegerField(default=600)
    test_seconds = models.PositiveIntegerField(default=1800)
    memory_mb = models.PositiveIntegerField("memory (MB)", default=4096)
    processes = models.PositiveIntegerField(default=1024)
    change_mb = models.PositiveIntegerField("change MB", default=50)

    protected = models.JSONField(default=list, blank=True)
    guarded = models.JSONField(default=list, blank=True)
    autonomy = models.JSONField(default=dict, blank=True)

    forge_kind = models.CharField("forge", max_length=30, blank=True)  # a key of FORGES
    forge_repo = models.CharField(max_length=200, blank=True)
    forge_label = models.CharField(max_length=100, blank=True)
    forge_merge_method = models.CharField(max_length=10, default="merge")
    forge_approvers = models.JSONField(default=list, blank=True)  # in lower case

    # For each setting's field, where its value came from, such as "ada in the admin".
    set_by = models.JSONField(default=dict, editable=False)

    state = models.CharField(choices=State, default=State.INACTIVE, editable=False)
    summarised_at = models.DateTimeField(default=timezone.now, editable=False)
    spent_micros = models.BigIntegerField(default=0, editable=False)
    # From a backup to its restore. The repository may have work of that time, which no row has.
    gap_from = models.DateTimeField(null=True, editable=False)
    gap_until = models.DateTimeField(null=True, editable=False)

    def __str__(self) -> str:
        return self.slug

    @property
    def workspace_root(self) -> Path:
        return Path(settings.HOME, "workspaces", self.slug)

    @property
    def has_file(self) -> bool:
        """Whether it was loaded from a devorch.yaml, and not made on a page or through the API."""
        return bool(self.source_dir)

    @property
    def settings_place(self) -> str:
        """Where a message sends people to change a setting."""
        return "devorch.yaml" if self.has_file else "the settings under Manage"

    @property
    def files_to_copy(self) -> Path:
        """The folder that `copy` reads, if the project has neither a checkout nor a file."""
        return self.workspace_root / "copy"

    @property
    def sessions_root(self) -> Path:
        """The directory in which outside engines keep their sessions, one folder for each run."""
        return self.workspace_root / ".sessions"

    @property
    def escalation(self) -> list[Escalation]:
        def allowance(entry: dict[str, str]) -> int:
            own = entry.get("task_budget")
            return self.task_budget_micros if own is None else int(Decimal(own) * MICROS)

        return [
            Escalation(n, e.get("engine", ""), e["model"], e.get("effort", ""), allowance(e))
            for n, e in enumerate(self.escalate, 1)
        ]

    @property
    def most_for_a_task_micros(self) -> int:
        """The task budget, and the allowance of each entry of `escalate`."""
        return self.task_budget_micros + sum(entry.allowance_micros for entry in self.escalation)

    @property
    def protected_patterns(self) -> tuple[str, ...]:
        return (self.default_branch, *self.protected, *self._read_protected()[0])

    def read_rules(self) -> tuple[Rule, ...]:
        """Return the permission rules. If `protected` is invalid, pushes and merges must ask."""
        fallback = [
            Rule(Effect.ASK, "protected", action, (), f"in `protected`, {problem}")
            for problem in self._read_protected()[1]
            for action in (ActionType.GIT_PUSH, ActionType.GIT_MERGE)
        ]
        return (*stored_rules(_permissions_of(self.pk)), *fallback)

    def _read_protected(self) -> tuple[list[str], list[str]]:
        """Parse `protected` into patterns and problems. An earlier release stored it unchecked."""
        patterns, problems = [], []
        for entry in split_outside_brackets(" ".join(self.protected)):
            try:
                patterns += branch_patterns(entry)
            except InvalidPattern as error:
                problems.append(str(error))
        return patterns, problems

    def update_default_branch(self, branches: Branches) -> None:
        self.default_branch = branches.default_after(self.default_branch)
        self.save(update_fields=["default_branch"])

    @property
    def forge(self) -> ForgeSettings | None:
        values = (self.forge_kind, self.forge_repo, self.forge_label, self.forge_merge_method)
        return ForgeSettings(*values, tuple(self.forge_approvers)) if self.forge_repo else None

    @property
    def repository_retry_at(self) -> datetime | None:
        """When the repository or forge is next tried, or None if there is no hold on it."""
        held = self.holds.filter(cause=self.holds.model.Cause.REPOSITORY)
        return held.values_list("not_before", flat=True).first()

    @property
    def claims_held_for(self) -> str:
        """The reason of the project's low-disk hold, which stops all claims, or ""."""
        low_disk = self.holds.filter(cause=self.holds.model.Cause.DISK)
        return low_disk.values_list("reason", flat=True).first() or ""

    @property
    def batch_size(self) -> int:
        """The most merges that are tested together. Always 1 on a forge."""
        return 1 if self.forge else self.merge_batch or DEFAULT_BATCH

    @property
    def suggestions(self) -> "models.QuerySet[Module]":
        """The modules for which a further agent is suggested."""
        ready = self.tasks.model.objects.claimable().filter(module=models.OuterRef("pk"))
        still_open = self.modules.filter(models.Exists(ready), suggestion=Module.Suggestion.OPEN)
        return still_open.order_by("name")

    @property
    def unknown_cost_micros(self) -> int:
        """The part of the spend that is a worst-case estimate, for calls that were cut off."""
        return self.charges.filter(assumed=True).aggregate(n=models.Sum("micros"))["n"] or 0

    def task_counts(self) -> dict[str, int]:
        found = self.tasks.values_list("status").annotate(models.Count("pk")).order_by()
        return dict.fromkeys(self.tasks.model.Status.values, 0) | dict(found)


class Membership(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(choices=choices(Role))

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="one_role_each")]

    def __str__(self) -> str:
        return f"{self.user} ({self.role})"


class Permission(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="permissions")
    effect = models.CharField(choices=choices(Effect))
    pattern = models.CharField(max_length=500, help_text="For example Terminal(pip install).")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["project", "effect", "pattern"], name="one_of_each_rule"
            )
        ]

    def __str__(self) -> str:
        return f"{self.effect} {self.pattern}"


@prepared
def _permissions_of(project_id: int) -> models.QuerySet[Permission, tuple[str, str]]:
    return Permission.objects.filter(project=project_id).values_list("effect", "pattern")


class Module(Loaded):
    class Suggestion(models.TextChoices):
        NONE = "none"
        OPEN = "open"
        ACCEPTED = "accepted"
        DISMISSED = "dismissed"

    project = models.ForeignKey(Project, models.CASCADE, related_name="modules")
    name = models.SlugField(max_length=64)
    responsibility = models.TextField(blank=True)
    paths = models.JSONField(default=list, blank=True)
    engine = models.CharField(max_length=30, blank=True, help_text="Empty for the project's.")
    model = models.CharField(max_length=200, blank=True, help_text="Empty for the project's.")
    effort = models.CharField(max_length=10, blank=True)
    removed = models.BooleanField(default=False, editable=False)  # the row is kept for its history
    suggestion = models.CharField(choices=Suggestion, default=Suggestion.NONE, editable=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "name"], name="one_module_a_name")
        ]

    def __str__(self) -> str:
        return self.name
