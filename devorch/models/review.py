from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Exists, F, OuterRef, Q
from django.utils import timezone

from devorch.models.backlog import Task
from devorch.models.base import Leased, choices
from devorch.models.execution import Agent, Run
from devorch.models.hold import Hold
from devorch.models.project import Project
from policy import ActionType


class PullRequest(models.Model):
    class State(models.TextChoices):
        OPEN = "open"
        MERGED = "merged"
        CLOSED = "closed"

    class CarryCause(models.TextChoices):
        """Why it needs a carry even if its parents have not changed."""

        MOVED = "moved"  # a person pushed to it, and may have merged or rebased it onto anything
        CLOSED = "closed"  # the forge closed it along with its parent's branch

    TASK_EDITED = "its task was edited after its work was finished"  # a caution

    project = models.ForeignKey(Project, models.CASCADE, related_name="pulls")
    number = models.IntegerField()
    # A promotion has neither a task nor a run, and nor has a catch-up.
    is_catch_up = models.BooleanField(default=False)  # merges the default branch into the base
    task = models.ForeignKey(Task, models.CASCADE, null=True, related_name="pulls")
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="+")
    state = models.CharField(choices=State, default=State.OPEN)
    title = models.TextField()
    body = models.TextField()
    branch = models.CharField(max_length=255)
    target = models.CharField(max_length=255)
    base_sha = models.CharField(max_length=64)
    head_sha = models.CharField(max_length=64)
    # In a stack: its start, and the head of each parent's PR by the parent task's id.
    start_sha = models.CharField(max_length=64, blank=True)
    stacked_on = models.JSONField(default=dict)
    carry_cause = models.CharField(choices=CarryCause, blank=True)
    # Set while a carry is unfinished. The branch may already be at this commit.
    carrying_sha = models.CharField(max_length=64, blank=True)
    merge_sha = models.CharField(max_length=64, blank=True)
    needs_suite = models.BooleanField()
    head_proof = models.JSONField(null=True)  # the proof of a head that its run did not push
    caution = models.TextField(blank=True)  # why only a person may approve this head
    notice = models.TextField(blank=True)  # the latest warning or news, such as why a merge failed
    created_at = models.DateTimeField(default=timezone.now)

    provider_number = models.IntegerField(null=True)
    url = models.URLField(max_length=500, blank=True)
    opened_against = models.CharField(max_length=255, blank=True)  # a branch other than `target`
    seen_reviews = models.JSONField(default=list)
    seen_comments = models.JSONField(default=dict)  # a digest of each that mentions the bot, by id
    close_is_due = models.BooleanField(default=False)  # closed here, and not yet at the provider
    poll_error = models.TextField(blank=True)
    checked_sha = models.CharField(max_length=64, blank=True)  # the head for the next two fields
    failed_checks = models.JSONField(default=list)
    seen_checks = models.JSONField(default=list)  # failures already sent to the agent
    updating_sha = models.CharField(max_length=64, blank=True)  # a head that the forge updates
    enqueued_sha = models.CharField(max_length=64, blank=True)  # a head in the forge's queue
    deletion_is_due = models.BooleanField(default=False)  # merged, and its branch is still there

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "number"], name="one_pull_a_number"),
            models.UniqueConstraint(
                fields=["task"], condition=Q(state="open"), name="one_open_pull_a_task"
            ),
        ]
        indexes = [models.Index(fields=["project", "state", "number"], name="pulls_by_state")]

    def __str__(self) -> str:
        return f"PR {self.numbers}"

    @property
    def numbers(self) -> str:
        """Its number, followed by the forge's if that is another."""
        differs = self.provider_number not in (None, self.number)
        return f"#{self.number}" + (f" (forge #{self.provider_number})" if differs else "")

    @property
    def name_on_forge(self) -> str:
        """Its name in text that a forge shows, where any `#1` links to the forge's own."""
        return f"PR #{self.provider_number or self.number}"

    @property
    def argument(self) -> str:
        """A name for it in a command that means no other PR."""
        is_on_forge = self.provider_number or (self.is_catch_up and self.project.forge_repo)
        is_unclear = is_on_forge and self.provider_number != self.number
        has_number_as_key = self.task and self.task.key.isdecimal()
        return f"devorch:{self.number}" if is_unclear or has_number_as_key else str(self.number)

    @property
    def proof(self) -> dict[str, Any] | None:
        """The stored proof of its present head, if there is one."""
        proof: dict[str, Any] | None = self.head_proof
        if self.run and self.run.commit == self.head_sha:
            proof = self.run.proof
        return proof

    @property
    def start(self) -> str:
        """The commit that its head is compared with. Only `base_sha` may be trusted."""
        return self.start_sha or self.base_sha

    @property
    def parents(self) -> "models.QuerySet[PullRequest]":
        """The open PRs that it builds on directly."""
        return self.parents_in(self.stacked_on)

    @classmethod
    def parents_in(cls, stacked_on: dict[str, str]) -> "models.QuerySet[PullRequest]":
        """Return the open PRs that a `stacked_on` names. An empty one costs no query."""
        return cls.objects.filter(task__in=list(stacked_on), state=cls.State.OPEN).order_by(
            "number"
        )

    @classmethod
    def last_promotion_on_forge(cls, slug: str, branch: str) -> "PullRequest | None":
        """Return a branch's latest promotion, if its merge may have made a forge delete it."""
        promotions = cls.objects.filter(project__slug=slug, branch=branch, task=None)
        on_forge = promotions.exclude(provider_number=None).exclude(state=cls.State.CLOSED)
        return on_forge.order_by("pk").last()

    @property
    def brings_in(self) -> str:
        """The default branch's commit that a catch-up's PR merges, or "" for any other PR."""
        return self.head_sha if self.is_catch_up else self.task.brings_in if self.task else ""

    @property
    def place_in_queue(self) -> int | None:
        """Its position in the merge queue, counted from 1, or None if it is not in the queue."""
        if self.state != self.State.OPEN:
            return None
        approved = Action.objects.ready_to_land().filter(
            project=self.project_id, queue__target=self.target
        )
        pulls = list(approved.in_queue_order().values_list("pull", flat=True))
        return pulls.index(self.pk) + 1 if self.pk in pulls else None

    @property
    def failing(self) -> list[str]:
        """The forge's checks that fail on its present head."""
        is_current = self.state == self.State.OPEN and self.checked_sha == self.head_sha
        return self.failed_checks if is_current else []

    @property
    def notices(self) -> str:
        """The warnings to show beside the PR, one per line."""
        checks = f"Checks fail on its head: {', '.join(self.failing)}." if self.failing else ""
        is_polled = self.state == self.State.OPEN or self.close_is_due
        return "\n".join(filter(None, [self.notice, checks, self.poll_error if is_polled else ""]))

    def add_caution(self, caution: str) -> None:
        if caution not in self.caution:
            self.caution = ", and ".join(filter(None, [self.caution, caution]))


class MergeQueueQuerySet(models.QuerySet["MergeQueue"]):
    def with_work(self) -> "MergeQueueQuerySet":
        queued = Action.objects.queued().filter(queue=OuterRef("pk"))
        held = Hold.objects.filter(project=OuterRef("project"), cause=Hold.Cause.REPOSITORY)
        return self.filter(Exists(queued), ~Exists(held))


class MergeQueue(Leased):
    """The queue of merges into one branch. Its lease admits one batch at a time."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="merge_queues")
    target = models.CharField(max_length=255)

    objects = MergeQueueQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "target"], name="one_queue_each")]

    def __str__(self) -> str:
        return self.target


class ActionQuerySet(models.QuerySet["Action"]):
    def pending(self) -> "ActionQuerySet":
        return self.filter(status="pending")

    def cleared(self) -> "ActionQuerySet":
        """Return the actions that are allowed and not yet finished."""
        return self.filter(status__in=["approved", "auto_approved", "running"])

    def ready_to_land(self) -> "ActionQuerySet":
        """Return the allowed merges that wait for no parent, and any that may have landed."""
        return self.cleared().filter(Q(task=None) | Q(task__stack_state="") | ~Q(landing=""))

    def queued(self) -> "ActionQuerySet":
        """Return the merges that the queue must land, and those whose PR it must carry or test."""
        to_carry = self.open().filter(task__stack_state=Task.StackState.NEEDS_CARRY)
        return self.ready_to_land() | to_carry | self.pending().filter(needs_proof=True)

    def in_queue_order(self) -> "ActionQuerySet":
        return self.order_by(
            "-landing",  # an interrupted landing goes first, since it may have been pushed
            "-is_suspect",
            F("put_off_at").asc(nulls_first=True),
            F("decided_at").asc(nulls_last=True),
            "pk",
        )

    def open(self) -> "ActionQuerySet":
        return self.filter(status__in=["pending", "approved", "auto_approved", "running"])


class Action(models.Model):
    class Status(models.TextChoices):
        PENDING = "pending"
        APPROVED = "approved"
        AUTO_APPROVED = "auto_approved"
        DENIED = "denied"
        RUNNING = "running"
        EXECUTED = "executed"
        FAILED = "failed"
        SUPERSEDED = "superseded"

    project = models.ForeignKey(Project, models.CASCADE, related_name="actions", db_index=False)
    type = models.CharField(choices=choices(ActionType))
    status = models.CharField(choices=Status)
    agent = models.ForeignKey(Agent, models.CASCADE, null=True, related_name="actions")
    task = models.ForeignKey(Task, models.CASCADE, null=True, related_name="actions")
    # A merge belongs to a PR and a queue. Any other action belongs to a run, under a key.
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="actions", db_index=False)
    key = models.CharField(max_length=40, blank=True)
    pull = models.ForeignKey(PullRequest, models.CASCADE, null=True, related_name="actions")
    queue = models.ForeignKey(MergeQueue, models.CASCADE, null=True, related_name="actions")

    command = models.TextField(blank=True)
    branch = models.CharField(max_length=255, blank=True)
    sha = models.CharField(max_length=64, blank=True)  # an approval is of this commit only
    landing = models.CharField(max_length=64, blank=True)  # the merge commit, while it is pushed
    attempts = models.IntegerField(default=0)  # merges only; `result` has the last error
    is_suspect = models.BooleanField(default=False)  # a merge that was in a red batch
    needs_proof = models.BooleanField(default=False)  # a merge of a head that is yet to be tested

    rule = models.TextField()  # policy's reason for its verdict
    decided_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+"
    )
    decided_at = models.DateTimeField(null=True)
    forge_review = models.BigIntegerField(null=True)  # the review that approved a merge there
    waiting_since = models.DateTimeField(null=True)  # for the forge, with the reason in `result`
    put_off_at = models.DateTimeField(null=True)  # when a merge went to the back of the queue
    note = models.TextField(blank=True)  # the person's reason
    result = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    objects = ActionQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "key"], name="one_action_a_key"),
            models.UniqueConstraint(
                fields=["pull"],
                condition=Q(status__in=["pending", "approved", "auto_approved", "running"]),
                name="one_open_merge_a_pull",
            ),
        ]
        indexes = [
            models.Index(fields=["project", "status", "id"], name="actions_by_status"),
            models.Index(fields=["queue", "status"], name="queue_order"),
        ]

    def __str__(self) -> str:
        return f"action {self.pk}"

    @property
    def description(self) -> str:
        """What the action does, in words that follow "to", such as "push feature/a"."""
        match self.type:
            case ActionType.TERMINAL:
                first_line, more, _ = self.command.partition("\n")
                return f"run `{first_line[:200]}{' …' if more or first_line[200:] else ''}`"
            case ActionType.GIT_COMMIT:
                return f"commit to {self.branch}"
            case ActionType.GIT_PUSH:
                return f"push {self.branch}"
            case ActionType.PR_OPEN:
                return f"open a PR into {self.branch}"
            case _:
                return f"merge {self.pull} into {self.branch}"


class GreenSuite(models.Model):
    """A cached suite run, keyed by tree and commands. A red run is cached only for a base."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="green_suites")
    key = models.CharField(max_length=64)
    seconds = models.FloatField()
    result = models.TextField()  # its counts; the run itself is a file in the workspace
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="one_green_a_key")]

    def __str__(self) -> str:
        return self.key
