from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from agents.engines import BUILTIN, NOOP
from devorch import step_names
from devorch.models.backlog import Task, TaskQuerySet
from devorch.models.base import Leased, choices
from devorch.models.project import Module, Project
from devorch.models.surcharge import Guessed
from policy import ActionType, Verdict


class AgentQuerySet(models.QuerySet["Agent"]):
    def of_modules(self) -> "AgentQuerySet":
        """Leave out the planner."""
        return self.exclude(module=None)

    def team(self) -> "AgentQuerySet":
        """Return the modules' agents that are not retired."""
        return self.of_modules().exclude(status=Agent.Status.RETIRED)

    def to_show(self) -> "AgentQuerySet":
        """Return the team, and the planner unless it is idle."""
        is_idle_planner = Q(module=None, status=Agent.Status.IDLE)
        return self.exclude(Q(status=Agent.Status.RETIRED) | is_idle_planner).order_by("name")

    def paused_by_blocks(self) -> "AgentQuerySet":
        """Return the agents that are paused after too many blocked tasks, or by a red base."""
        return self.filter(Q(hold=None) | Q(hold__cause="base_red"), status=Agent.Status.PAUSED)


class Agent(models.Model):
    BLOCKS_BEFORE_PAUSE = 3
    PLANNER = "planner"  # the name of the one agent that has no module

    class Impl(models.TextChoices):
        REAL = "real"
        NOOP = "noop"

    class Status(models.TextChoices):
        IDLE = "idle"
        WORKING = "working"
        WAITING = "waiting"
        PAUSED = "paused"
        RETIRED = "retired"

    project = models.ForeignKey(Project, models.CASCADE, related_name="agents")
    module = models.ForeignKey(Module, models.CASCADE, null=True, related_name="agents")
    name = models.CharField(max_length=100, editable=False)
    impl = models.CharField(choices=Impl, default=Impl.REAL, editable=False)
    activated_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+", editable=False
    )
    instructions = models.TextField(blank=True)
    task_budget_micros = models.PositiveBigIntegerField(
        null=True, blank=True, help_text="Empty for the project's."
    )
    iterations = models.PositiveIntegerField(
        null=True, blank=True, help_text="Empty for the project's."
    )

    status = models.CharField(choices=Status, default=Status.IDLE, editable=False)
    # Why it is paused. A paused agent with no hold had too many of its tasks block in a row.
    hold = models.ForeignKey(
        "Hold", models.SET_NULL, null=True, related_name="agents", editable=False
    )
    blocks_in_a_row = models.IntegerField(default=0, editable=False)

    objects = AgentQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_agent_a_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def is_planner(self) -> bool:
        return self.module_id is None

    @property
    def tasks(self) -> TaskQuerySet:
        """Its module's tasks or, for the planner, the planning tasks."""
        return Task.objects.filter(project=self.project_id, module=self.module_id)

    @property
    def allowance_micros(self) -> int:
        if self.is_planner:
            return self.project.plan_budget_micros
        own = self.task_budget_micros
        return self.project.task_budget_micros if own is None else own

    @property
    def turn_limit(self) -> int:
        return self.iterations or self.project.iterations

    @property
    def pause_reason(self) -> str:
        if self.hold:
            return self.hold.reason
        reason = f"{self.BLOCKS_BEFORE_PAUSE} tasks in a row were blocked. Look for a common cause."
        return reason if self.status == self.Status.PAUSED else ""


class Autonomy(models.Model):
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="autonomies")
    action_type = models.CharField(choices=choices(ActionType))
    verdict = models.CharField(choices=choices(Verdict))
    seeded = models.BooleanField(default=False, editable=False)  # by activation, not by a person

    class Meta:
        verbose_name_plural = "autonomy"
        constraints = [
            models.UniqueConstraint(fields=["agent", "action_type"], name="one_autonomy_a_type")
        ]

    def __str__(self) -> str:
        return f"{self.action_type}: {self.verdict}"


class RunQuerySet(models.QuerySet["Run"]):
    def live(self) -> "RunQuerySet":
        return self.filter(ended_at=None)

    def movable(self) -> "RunQuerySet":
        """Return the live runs that wait for no approval, and that nothing has paused."""
        active = self.live().exclude(project__state=Project.State.PAUSED)
        return active.exclude(agent__status__in=[Agent.Status.WAITING, Agent.Status.PAUSED])


class Run(Leased):
    class Step(models.TextChoices):
        """The steps of a run, in order."""

        PREPARE = step_names.Step.PREPARE.value
        WORK = step_names.Step.WORK.value
        COMMIT = step_names.Step.COMMIT.value
        PUSH = step_names.Step.PUSH.value
        OPEN_PR = step_names.Step.OPEN_PR.value

    BEFORE_DELIVERY = (Step.PREPARE, Step.WORK)  # a run at these steps may yet call the model

    class Outcome(models.TextChoices):
        DELIVERED = "delivered"
        BLOCKED = "blocked"
        ESCALATED = "escalated"  # it failed, and the next entry of `escalate` takes its task
        RELEASED = "released"  # through no fault of the task, which can be claimed again
        CANCELLED = "cancelled"

    project = models.ForeignKey(Project, models.CASCADE, related_name="runs")
    task = models.ForeignKey(Task, models.CASCADE, related_name="runs")
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="runs")
    engine = models.CharField(max_length=30, default=BUILTIN)
    model = models.CharField(max_length=200)
    effort = models.CharField(max_length=10, blank=True)
    # What the agent has seen of the task: the digest of its wording, and the newest note's id.
    task_digest = models.CharField(max_length=64, blank=True)
    last_note = models.BigIntegerField(default=0)
    last_read_note = models.BigIntegerField(default=0)  # `last_note`, once the model has replied
    step = models.CharField(choices=Step, default=Step.PREPARE)
    started_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    outcome = models.CharField(choices=Outcome, blank=True)
    outages = models.IntegerField(default=0)  # model failures in a row

    worktree = models.CharField(max_length=150)
    target = models.CharField(max_length=255)
    branch = models.CharField(max_length=255, blank=True)
    base_commit = models.CharField(max_length=64, blank=True)
    # In a stack: its start, and the head of each parent's PR by the parent task's id.
    start_commit = models.CharField(max_length=64, blank=True)
    stacked_on = models.JSONField(default=dict)
    branch_tip = models.CharField(max_length=64, blank=True)  # before this run; empty if new
    parents = models.JSONField(default=list)
    conflicts = models.JSONField(default=list)
    snapshot = models.CharField(max_length=64, blank=True)  # a commit of the files as last saved
    inherited_tree = models.CharField(max_length=64, blank=True)  # unfinished work that it began on
    tree = models.CharField(max_length=64, blank=True)  # what is to be committed
    commit = models.CharField(max_length=64, blank=True)
    summary = models.TextField(blank=True)
    proof = models.JSONField(null=True)

    turns = models.IntegerField(default=0)
    prompt_tokens = models.BigIntegerField(default=0)
    cached_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    spent_micros = models.BigIntegerField(default=0)
    reserved_micros = models.BigIntegerField(default=0)  # the sum of its reservations

    objects = RunQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=[owner], condition=Q(ended_at=None), name=f"one_live_run_a_{owner}"
            )
            for owner in ("agent", "task")
        ]
        indexes = [models.Index(fields=["project", "ended_at"], name="runs_by_end")]

    def __str__(self) -> str:
        return f"run {self.pk}"

    @property
    def start(self) -> str:
        """The commit that its work is compared with. Only `base_commit` may be trusted."""
        return self.start_commit or self.base_commit

    @property
    def needs_proof(self) -> bool:
        return self.engine != NOOP


class Review(models.Model):
    """A second agent's judgement of one proven tree. Its transcript is in the run's journal."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="reviews", db_index=False)
    tree = models.CharField(max_length=64)
    model = models.CharField(max_length=200)
    author_turn = models.IntegerField()  # the turn in which the author reported this tree done
    run_spent_before = models.BigIntegerField(default=0)
    is_over = models.BooleanField(default=False)
    summary = models.TextField(blank=True)
    problems = models.JSONField(default=list)
    failure = models.TextField(blank=True)  # why it gave no report
    spent_micros = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "tree"], name="one_review_a_tree")]

    def __str__(self) -> str:
        return f"review {self.pk}"


class JournalEntry(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="journal", db_index=False)
    review = models.ForeignKey(Review, models.CASCADE, null=True, related_name="+")
    position = models.IntegerField()
    kind = models.CharField(max_length=10)
    content = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "position"], name="journal_order")]

    def __str__(self) -> str:
        return f"{self.kind} {self.position}"


class Reservation(Guessed):
    """The worst-case cost of one model call in flight."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="reservations")
    model = models.CharField(max_length=200, blank=True)
    micros = models.BigIntegerField()

    def __str__(self) -> str:
        return f"{self.micros} micro-dollars, reserved"


class Charge(Guessed):
    """The cost of one model call, in the ledger."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="charges", db_index=False)
    # Empty for a probe of the model, which the project pays for.
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="charges")
    model = models.CharField(max_length=200, blank=True)  # empty in some of an earlier release
    micros = models.BigIntegerField()
    assumed = models.BooleanField(default=False)  # usage is unknown, so this is the worst case
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["project", "created_at"], name="charges_by_time")]

    def __str__(self) -> str:
        return f"{self.micros} micro-dollars"


class Rescue(models.Model):
    """A ref in the workspace that keeps work which no branch has."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="rescues")
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="rescues")
    ref = models.CharField(max_length=300)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "ref"], name="one_rescue_a_ref")]

    def __str__(self) -> str:
        return self.ref
