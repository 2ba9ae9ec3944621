import hashlib
import json

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from devorch.models import statements
from devorch.models.base import Loaded, OfProcess
from devorch.models.project import Escalation, Module, Project


class StoryQuerySet(models.QuerySet["Story"]):
    def awaiting_acceptance(self) -> "StoryQuerySet":
        """Return the plans that have tasks to accept, and that the planner is not working on."""
        drafts = Task.objects.drafts().filter(story=OuterRef("pk"))
        planning = Task.objects.to_be_worked().filter(plans=OuterRef("pk"))
        return self.filter(Exists(drafts), ~Exists(planning))

    def with_count(self) -> "StoryQuerySet":
        """Add `to_accept`, the number of each story's tasks that wait to be accepted."""
        is_waiting = Q(tasks__is_draft=True, tasks__status=Task.Status.TODO)
        return self.annotate(to_accept=models.Count("tasks", filter=is_waiting))


class Story(Loaded):
    class Status(models.TextChoices):
        DRAFT = "draft"
        READY = "ready"
        REJECTED = "rejected"

    project = models.ForeignKey(Project, models.CASCADE, related_name="stories")
    key = models.CharField(max_length=64)
    title = models.TextField()
    module = models.ForeignKey(
        Module,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="stories",
        help_text="For new tasks that name none.",
    )
    status = models.CharField(choices=Status, default=Status.READY)
    functional = models.JSONField(default=list, blank=True)
    non_functional = models.JSONField(default=list, blank=True)
    business_rules = models.JSONField(default=list, blank=True)
    definition_of_ready = models.JSONField(default=list, blank=True)
    definition_of_done = models.JSONField(default=list, blank=True)

    objects = StoryQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "stories"
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="one_story_a_key")]

    def __str__(self) -> str:
        return self.key


class Decision(Loaded):
    project = models.ForeignKey(Project, models.CASCADE, related_name="decisions")
    title = models.CharField(max_length=500)
    text = models.TextField()
    modules = models.ManyToManyField(Module, blank=True, help_text="None for the whole project.")

    def __str__(self) -> str:
        return self.title


class TaskQuerySet(models.QuerySet["Task"]):
    def blocked(self) -> "TaskQuerySet":
        return self.filter(blocked_code__gt="")

    def to_be_worked(self) -> "TaskQuerySet":
        """Return the tasks that may get a run without a person's help."""
        return self.filter(blocked_code="").exclude(status__in=Task.FINISHED)

    def drafts(self) -> "TaskQuerySet":
        """Return the tasks of plans that a maintainer has yet to accept, except dropped ones."""
        return self.filter(is_draft=True, status=Task.Status.TODO)

    def awaiting_acceptance(self) -> "TaskQuerySet":
        """Return `drafts`, and the tasks to do of any other story that is a draft."""
        is_draft = Q(is_draft=True) | Q(story__status=Story.Status.DRAFT)
        return self.filter(is_draft, status=Task.Status.TODO)

    def claimable(self) -> "TaskQuerySet":
        """Return the tasks that an agent may claim, in the order in which agents take them."""
        unmet = Task.depends_on.through.objects.filter(from_task=OuterRef("pk")).exclude(
            to_task__status=Task.Status.DONE
        )
        can_start = Q(stack_state="") & ~Exists(unmet) | Q(stack_state=Task.StackState.CAN_START)
        return (
            self.filter(status=Task.Status.TODO, blocked_code="", hold=None, is_draft=False)
            .filter(
                Q(story=None) | Q(story__status=Story.Status.READY), can_start, waits_for_issues=""
            )
            .order_by("-returning", "-priority", "pk")
        )

    def in_focus(self) -> "TaskQuerySet":
        """Filter to the tasks that `devorch run --task` allows, catch-ups and planning included."""
        attending = Attendance.objects.live().filter(project=OuterRef("project"), only_plans=False)
        wanting = attending.filter(Q(names_tasks=False) | Q(tasks=OuterRef("pk")))
        return self.filter(~Exists(attending) | Exists(wanting) | ~Q(brings_in="") | Q(module=None))


class Task(Loaded):
    class Status(models.TextChoices):
        TODO = "todo", "To do"
        IN_PROGRESS = "in_progress", "In progress"
        IN_REVIEW = "in_review", "In review"
        DONE = "done"
        CANCELLED = "cancelled"

    FINISHED = (Status.DONE, Status.CANCELLED)
    WORDING = ("title", "description", "acceptance")  # what its agent is asked to do

    class Origin(models.TextChoices):
        MODEL = "model"
        CODE = "code"
        POLICY = "policy"
        INFRA = "infra"

    class StackState(models.TextChoices):
        WAITS = "waits"
        CAN_START = "can_start"
        NEEDS_CARRY = "needs_carry"

    PARENT_CLOSED, QUESTION = "parent_closed", "question"  # blocked codes

    project = models.ForeignKey(Project, models.CASCADE, related_name="tasks")
    module = models.ForeignKey(Module, models.RESTRICT, null=True, related_name="tasks")
    story = models.ForeignKey(Story, models.RESTRICT, null=True, blank=True, related_name="tasks")
    key = models.CharField(max_length=64)
    title = models.TextField()
    description = models.TextField(blank=True)
    acceptance = models.TextField(
        blank=True, help_text="A command that must pass before its PR opens."
    )
    priority = models.IntegerField(default=0, help_text="Higher goes first.")
    depends_on = models.ManyToManyField(
        "self", symmetrical=False, blank=True, related_name="dependents"
    )

    # A planning task writes or revises this story's tasks. It has no module, and no PR.
    plans = models.ForeignKey(
        Story, models.RESTRICT, null=True, related_name="planning_tasks", editable=False
    )
    # It is part of a plan, and no maintainer has accepted it as it stands.
    is_draft = models.BooleanField(default=False, editable=False)
    # Its values when the planner or an import last saw it, by which a person's edits are known.
    outlined = models.JSONField(default=dict, editable=False)

    # Each is empty for its module's.
    engine = models.CharField(max_length=30, blank=True)
    model = models.CharField(max_length=200, blank=True)
    effort = models.CharField(max_length=10, blank=True)
    # The number of the entry of `escalate` that has taken it over, or 0.
    escalation = models.PositiveIntegerField(default=0, editable=False)
    # Trouble with an engine or a model that only this task uses. Its agent takes other tasks.
    hold = models.ForeignKey(
        "Hold", models.SET_NULL, null=True, related_name="tasks", editable=False
    )

    issue = models.IntegerField(null=True, editable=False)  # the forge's issue number, if any
    # The open issues that its own depends on, and that are no tasks, in words.
    waits_for_issues = models.TextField(blank=True, editable=False)

    status = models.CharField(choices=Status, default=Status.TODO, editable=False)
    blocked_code = models.CharField(max_length=40, blank=True, editable=False)
    blocked_reason = models.TextField(blank=True, editable=False)
    blocked_origin = models.CharField(choices=Origin, blank=True, editable=False)
    diagnosis = models.TextField(blank=True, editable=False)
    next_step = models.TextField(blank=True, editable=False)  # for a person, while it is blocked

    # A person works on it, and no agent gets it until they hand it back.
    is_taken = models.BooleanField(default=False, editable=False)
    finished_at = models.DateTimeField(null=True, editable=False)  # set while done or cancelled

    returning = models.BooleanField(default=False, editable=False)  # goes ahead of fresh tasks
    feedback = models.TextField(blank=True, editable=False)  # for the next run
    corrections = models.IntegerField(default=0, editable=False)  # returns since a person acted
    branch = models.CharField(max_length=255, blank=True, editable=False)  # empty until a push
    # For a task that finishes a catch-up: the default branch's commit that it must merge.
    brings_in = models.CharField(max_length=64, blank=True, editable=False)

    # Empty if it has no parent. `lifecycle/stacks.py` keeps it current, for claims and the queue.
    stack_state = models.CharField(choices=StackState, blank=True, editable=False)
    # Every parent's head that its work has been on, to tell that work from theirs.
    built_on = models.JSONField(default=list, editable=False)
    # Why its parents' present heads are of no use to it. See `lifecycle.note_obstacle`.
    obstacle = models.JSONField(default=dict, editable=False)
    # The task into whose branch a person merged this one's PR.
    merged_into = models.ForeignKey(
        "self", models.SET_NULL, null=True, related_name="+", editable=False
    )
    # While it is in a line of conflicting PRs: the files, and the task before it.
    conflict_files = models.JSONField(default=list, editable=False)
    follows = models.ForeignKey(
        "self", models.SET_NULL, null=True, related_name="+", editable=False
    )

    # The most that `spent_micros` may reach. Empty until a claim fills in the agent's allowance.
    budget_micros = models.BigIntegerField(null=True, editable=False)
    granted_micros = models.BigIntegerField(default=0, editable=False)  # the allowance in that
    # Whether a person gave that amount for this task. Escalation then adds nothing to it.
    has_own_budget = models.BooleanField(default=False, editable=False)
    spent_micros = models.BigIntegerField(default=0, editable=False)

    objects = TaskQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "key"], name="one_task_a_key"),
            models.UniqueConstraint(fields=["project", "issue"], name="one_task_an_issue"),
            models.CheckConstraint(
                condition=Q(blocked_code="") | Q(status="todo"), name="only_todo_is_blocked"
            ),
            models.CheckConstraint(
                condition=Q(module=None) ^ Q(plans=None), name="a_module_unless_it_plans"
            ),
        ]
        indexes = [
            models.Index(
                fields=["module", "status", "blocked_code", "-returning", "-priority", "id"],
                name="claim_order",
            ),
            models.Index(fields=["project", "status", "id"], name="board_order"),
            models.Index(fields=["project", "blocked_code"], name="blocked_tasks"),
        ]

    def __str__(self) -> str:
        return self.key

    @property
    def blocked(self) -> bool:
        return bool(self.blocked_code)

    @property
    def is_planning(self) -> bool:
        return self.module_id is None

    @property
    def has_question(self) -> bool:
        return self.blocked_code == self.QUESTION

    @property
    def has_unusual_settings(self) -> bool:
        """Whether it is unfinished, and its runs get other settings than its module's."""
        is_unusual = self.engine or self.model or self.effort or self.escalated_to
        return bool(is_unusual) and not self.finished

    @property
    def escalated_to(self) -> Escalation | None:
        entries = self.project.escalation[: self.escalation] if self.escalation else []
        return entries[-1] if entries else None  # the list may have become shorter

    @property
    def escalations_left(self) -> list[Escalation]:
        """The entries that may yet take it over. Those before its own model's are skipped."""
        if not (entries := self.project.escalation) or self.module is None:
            return []
        own = (e.number - 1 for e in entries if e.model == (self.model or self.module.model))
        return entries[self.escalation or next(own, 0) :]

    @property
    def most_micros(self) -> int | None:
        """The most that it can cost unless a person grants more, if escalation may add to that."""
        if self.has_own_budget or self.blocked or self.finished or not self.escalations_left:
            return None
        return self.most_with(self.project.task_budget_micros)

    def most_with(self, usual: int) -> int:
        """Return the most that it can cost in all, if its agent's allowance is `usual`."""
        if (budget := self.budget_micros) is None:
            budget = self.spent_micros + self.allowance(usual)
        entries = [] if self.has_own_budget else self.escalations_left
        return budget + sum(entry.allowance_micros for entry in entries)

    def allowance(self, usual: int) -> int:
        """Return what a claim grants it: its entry's allowance if it was escalated, or `usual`."""
        return entry.allowance_micros if (entry := self.escalated_to) else usual

    @property
    def full_diagnosis(self) -> str:
        """The diagnosis followed by the next step, as people read them."""
        next_step = self.next_step and f"Next step:\n{self.next_step}"
        return f"{self.diagnosis}\n\n{next_step}".strip()

    @property
    def state_in_words(self) -> str:
        if self.blocked:
            return "taken" if self.is_taken else "asking" if self.has_question else "blocked"
        return self.get_status_display().lower()

    @property
    def digest(self) -> str:
        """A hash of the task's wording, by which an edit is noticed."""
        wording = json.dumps([getattr(self, name) for name in self.WORDING])
        return hashlib.sha256(wording.encode()).hexdigest()

    @property
    def money_left(self) -> int:
        return (self.budget_micros or 0) - self.spent_micros

    @property
    def finished(self) -> bool:
        return self.status in self.FINISHED


class TaskNote(models.Model):
    """A person's note on a task, which is passed to its running agent and to every later run."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="notes")
    text = models.TextField()  # includes who said it, and on what occasion
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.text


class AttendanceQuerySet(models.QuerySet["Attendance"]):
    def live(self) -> "AttendanceQuerySet":
        return self.filter(alive_until__gt=statements.now())


class Attendance(OfProcess):
    """A command, such as `devorch run`, that waits for the work of a project's agents."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="attendances")
    names_tasks = models.BooleanField(default=False)  # False if it waits for all tasks
    # It waits for the planner, and so neither starts nor stops the other agents' work.
    only_plans = models.BooleanField(default=False)
    tasks = models.ManyToManyField(Task, related_name="attendances")

    objects = AttendanceQuerySet.as_manager()

    def __str__(self) -> str:
        return f"{self.project} on {self.host}"
