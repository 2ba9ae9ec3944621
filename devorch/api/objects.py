"""Serializers for the API's responses."""

from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers as fields

from agents.proof.findings import RANK
from agents.proof.verdict import read_proof
from devorch.backlog.notes import with_read_marks
from devorch.celery import LONG
from devorch.execution.waits import Waits
from devorch.models import Action, Agent, Event, Hold, Project, PullRequest, Run, Task
from devorch.money import spend
from devorch.operations.worker_list import list_workers
from devorch.runtime.workers import ROLES, running_roles
from devorch.stacks import Stacks
from policy import ActionType


class NullIfEmpty(fields.CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_null=True, **options)

    def to_representation(self, value: Any) -> Any:
        return str(value) or None


class AgentObject(fields.Serializer[Any]):
    id = fields.CharField(source="name")
    module = NullIfEmpty(help_text="Null for the planner.")
    impl = fields.ChoiceField(Agent.Impl.values)
    status = fields.ChoiceField(Agent.Status.values)
    task = NullIfEmpty(source="task_key")
    pauseReason = NullIfEmpty(source="pause_reason")

    @staticmethod
    def rows(project: Project) -> QuerySet[Agent]:
        current = Run.objects.live().filter(agent=OuterRef("pk")).values("task__key")
        return project.agents.select_related("module", "hold").annotate(task_key=Subquery(current))


class TaskObject(fields.Serializer[Any]):
    _waits: Waits | None = None  # cached, since one serializer handles every row of a list

    key = fields.CharField()
    title = fields.CharField()
    module = NullIfEmpty(help_text="Null for a planning task.")
    story = NullIfEmpty()
    plans = NullIfEmpty(help_text="For a planning task, the story that it writes.")
    isDraft = fields.BooleanField(source="is_draft", help_text="Until its plan is accepted.")
    priority = fields.IntegerField()
    acceptance = NullIfEmpty()
    engine = NullIfEmpty(help_text="Null unless the task has its own.")
    model = NullIfEmpty(help_text="Null unless the task has its own.")
    effort = NullIfEmpty(help_text="Null unless the task has its own.")
    escalation = fields.IntegerField(help_text="The entry of `escalate` that has it, or 0.")
    status = fields.ChoiceField(Task.Status.values)
    blocked = fields.BooleanField()
    blockedCode = NullIfEmpty(source="blocked_code")
    blockedReason = NullIfEmpty(source="blocked_reason")
    blockedOrigin = NullIfEmpty(source="blocked_origin")
    diagnosis = NullIfEmpty(source="full_diagnosis")
    nextStep = NullIfEmpty(source="next_step", help_text="It also ends `diagnosis`.")
    spentMicros = fields.IntegerField(source="spent_micros")
    budgetMicros = fields.IntegerField(source="budget_micros", allow_null=True)
    waitsFor = fields.SerializerMethodField(help_text="Null if it is running or finished.")

    def get_waitsFor(self, task: Task) -> str | None:
        self._waits = self._waits or Waits(task.project, has_workers=LONG in running_roles())
        return self._waits.of(task)

    @staticmethod
    def rows(project: Project) -> QuerySet[Task]:
        return project.tasks.select_related("module", "story", "plans")


class RunObject(fields.Serializer[Any]):
    id = fields.IntegerField()
    agent = fields.CharField()
    engine = fields.CharField()
    model = fields.CharField()
    effort = NullIfEmpty()
    outcome = NullIfEmpty(help_text="Null until the run ends.")
    turns = fields.IntegerField()
    spentMicros = fields.IntegerField(source="spent_micros")


class ModelSpendObject(fields.Serializer[Any]):
    model = fields.CharField()
    spentMicros = fields.IntegerField()


class NoteObject(fields.Serializer[Any]):
    text = fields.CharField()
    isRead = fields.BooleanField(help_text="Whether a model has replied since it was told.")


class TaskDetail(TaskObject):
    description = NullIfEmpty()
    branch = NullIfEmpty()
    dependsOn = fields.ListField(child=fields.CharField(), source="depends_on.all")
    runs = RunObject(many=True)
    mostMicros = fields.IntegerField(
        source="most_micros", allow_null=True, help_text="With escalation. Null if none is left."
    )
    byModel = fields.SerializerMethodField()
    notes = fields.SerializerMethodField(help_text="The last 20, oldest first.")

    @extend_schema_field(ModelSpendObject(many=True))
    def get_byModel(self, task: Task) -> list[dict[str, Any]]:
        return [{"model": model, "spentMicros": n} for model, n in spend.by_model(task)]

    @extend_schema_field(NoteObject(many=True))
    def get_notes(self, task: Task) -> list[dict[str, Any]]:
        return [{"text": note.text, "isRead": is_read} for note, is_read in with_read_marks(task)]


class LineObject(fields.Serializer[Any]):
    kind = fields.ChoiceField(["prompt", "prose", "call", "note"])
    text = fields.CharField()
    tool = NullIfEmpty()
    arguments = NullIfEmpty()
    result = NullIfEmpty()
    isError = fields.BooleanField(source="is_error")


class TranscriptObject(fields.Serializer[Any]):
    lines = LineObject(many=True)
    last = fields.IntegerField(allow_null=True, help_text="For `after`. Null if there is no more.")


class DiffObject(fields.Serializer[Any]):
    headSha = fields.CharField(source="head", allow_null=True)
    diff = fields.CharField(source="abridged", allow_null=True)


class TimelineEntryObject(fields.Serializer[Any]):
    kind = fields.CharField(source="event.kind")
    headline = fields.CharField()
    details = fields.CharField()
    headSha = fields.CharField(source="head_sha")
    isReview = fields.BooleanField(source="is_review")
    createdAt = fields.DateTimeField(source="event.created_at")


class TimelineObject(fields.Serializer[Any]):
    entries = TimelineEntryObject(many=True)


class BranchObject(fields.Serializer[Any]):
    branch = fields.CharField()


class ProjectObject(fields.Serializer[Any]):
    project = fields.CharField(source="slug")
    repo = fields.CharField()
    base = fields.CharField()
    setup = fields.CharField()
    test = fields.CharField()
    state = fields.ChoiceField(Project.State.values)
    spentMicros = fields.IntegerField(source="spent_micros")


class ProjectList(fields.Serializer[Any]):
    results = ProjectObject(many=True)


class FindingObject(fields.Serializer[Any]):
    name = fields.CharField()
    verdict = fields.ChoiceField(list(RANK))
    summary = fields.CharField()
    items = fields.ListField(child=fields.CharField())


class FindingsOfHead(fields.ListSerializer[Any]):
    def get_attribute(self, instance: PullRequest) -> Any:
        proof = read_proof(instance.proof)
        return proof.findings if proof else []


class PullObject(fields.Serializer[Any]):
    _stacks: Stacks | None = None  # cached, since one serializer handles every row of a list

    number = fields.IntegerField()
    forgeNumber = fields.IntegerField(source="provider_number", allow_null=True)
    task = NullIfEmpty()
    title = fields.CharField()
    body = fields.CharField()
    branch = fields.CharField()
    target = fields.CharField()
    headSha = fields.CharField(source="head_sha")
    state = fields.ChoiceField(PullRequest.State.values)
    notice = NullIfEmpty(source="notices")
    url = NullIfEmpty()
    placeInQueue = fields.IntegerField(source="place_in_queue", allow_null=True)
    findings = FindingsOfHead(child=FindingObject(), help_text="Empty if its head has no proof.")
    stackedOn = fields.SerializerMethodField(help_text="The open PRs below it, bottom first.")

    def get_stackedOn(self, pull: PullRequest) -> list[int]:
        if not (pull.task and pull.stacked_on and pull.state == PullRequest.State.OPEN):
            return []
        self._stacks = self._stacks or Stacks(pull.project)
        return [each.number for each in self._stacks.below(pull.task)]

    @staticmethod
    def rows(project: Project) -> QuerySet[PullRequest]:
        return project.pulls.select_related("task", "run")


class ActionObject(fields.Serializer[Any]):
    id = fields.IntegerField()
    type = fields.ChoiceField([kind.value for kind in ActionType])
    status = fields.ChoiceField(Action.Status.values)
    task = NullIfEmpty()
    agent = NullIfEmpty()
    pullRequest = fields.IntegerField(source="pull.number", allow_null=True)
    command = NullIfEmpty()
    branch = NullIfEmpty()
    sha = NullIfEmpty()
    rule = fields.CharField()
    decidedBy = NullIfEmpty(source="decided_by")
    result = NullIfEmpty()

    @staticmethod
    def rows(project: Project) -> QuerySet[Action]:
        return project.actions.select_related("task", "agent", "pull", "decided_by")


class ApprovedMerges(fields.Serializer[Any]):
    results = ActionObject(many=True)


class EventObject(fields.Serializer[Any]):
    id = fields.IntegerField()
    kind = fields.CharField()
    text = fields.CharField()
    task = NullIfEmpty()
    agent = NullIfEmpty()
    actor = NullIfEmpty()
    createdAt = fields.DateTimeField(source="created_at")

    @staticmethod
    def rows(project: Project) -> QuerySet[Event]:
        return project.events.select_related("task", "agent", "actor")


class SuggestionObject(fields.Serializer[Any]):
    module = fields.CharField(source="name")


class HoldObject(fields.Serializer[Any]):
    cause = fields.ChoiceField(Hold.Cause.values)
    reason = fields.CharField()
    needsPerson = fields.BooleanField(source="needs_person")
    since = fields.DateTimeField()


class ExecutionObject(fields.Serializer[Any]):
    state = fields.ChoiceField(Project.State.values)
    counts = fields.SerializerMethodField(help_text="Tasks by status, and how many are blocked.")
    spentMicros = fields.IntegerField(source="spent_micros")
    unknownCostMicros = fields.IntegerField(
        source="unknown_cost_micros",
        help_text="The part of `spentMicros` that is the worst case of calls that were cut off.",
    )
    taskBudgetMicros = fields.IntegerField(source="task_budget_micros")
    projectBudgetMicros = fields.IntegerField(source="project_budget_micros", allow_null=True)
    dailyBudgetMicros = fields.IntegerField(source="daily_budget_micros", allow_null=True)
    claimsHeldFor = NullIfEmpty(source="claims_held_for")
    holds = HoldObject(many=True)
    suggestions = SuggestionObject(many=True)

    def get_counts(self, project: Project) -> dict[str, int]:
        return project.task_counts() | {"blocked": project.tasks.blocked().count()}


class ReportItemObject(fields.Serializer[Any]):
    name = fields.CharField()
    text = fields.CharField()
    task = NullIfEmpty()
    pullRequest = fields.IntegerField(source="pull.number", allow_null=True)
    doubt = NullIfEmpty()


class ShareObject(fields.Serializer[Any]):
    spentMicros = fields.IntegerField(source="micros")


class TaskShareObject(ShareObject):
    task = NullIfEmpty(help_text="Null for probes of the model, which belong to no task.")
    outcome = fields.CharField()


class ModelShareObject(ShareObject):
    model = fields.CharField(source="name")


class OutcomeShareObject(ShareObject):
    outcome = fields.CharField(source="name")


class ReportObject(fields.Serializer[Any]):
    since = fields.DateTimeField()
    landed = ReportItemObject(many=True, source="landed.items")
    held = ReportItemObject(many=True, source="held.items")
    questions = ReportItemObject(many=True, source="questions.items")
    approvals = ReportItemObject(many=True, source="approvals.items")
    blocked = ReportItemObject(many=True, source="blocked.items")
    plans = ReportItemObject(many=True, source="plans.items")
    reviews = ReportItemObject(many=True, source="reviews.items")
    unfinished = ReportItemObject(many=True, source="unfinished.items")
    spentMicros = fields.IntegerField(source="spent_micros")
    unknownCostMicros = fields.IntegerField(source="unknown_cost_micros")
    byTask = TaskShareObject(many=True, source="by_task")
    byModel = ModelShareObject(many=True, source="by_model")
    byOutcome = OutcomeShareObject(many=True, source="by_outcome")


class CheckResultObject(fields.Serializer[Any]):
    subject = fields.CharField()
    level = fields.ChoiceField(["ok", "note", "FAIL"])
    text = fields.CharField()


class CheckupObject(fields.Serializer[Any]):
    worker = NullIfEmpty()
    progress = NullIfEmpty()
    results = CheckResultObject(many=True)
    finishedAt = fields.DateTimeField(source="finished_at", allow_null=True)


class WorkerObject(fields.Serializer[Any]):
    name = fields.CharField(source="process.name")
    role = fields.ChoiceField(ROLES, source="process.role")
    host = fields.CharField(source="process.host")
    version = fields.CharField(source="process.version")
    engines = fields.ListField(child=fields.CharField())
    busySuiteSlots = fields.IntegerField(source="busy_slots", help_text="On its machine.")
    freeSuiteSlots = fields.IntegerField(source="free_slots")
    lastSeenAt = fields.DateTimeField(source="process.seen_at")
    trouble = NullIfEmpty(help_text="Why it takes no work. Null if it does.")


class WorkerList(fields.Serializer[Any]):
    results = WorkerObject(many=True)


def status_document(project: Project) -> dict[str, Any]:
    pending = ActionObject.rows(project).filter(status=Action.Status.PENDING)
    return {
        "agents": AgentObject(AgentObject.rows(project).order_by("pk"), many=True).data,
        "tasks": TaskObject(TaskObject.rows(project).order_by("pk"), many=True).data,
        "pullRequests": PullObject(PullObject.rows(project).order_by("pk"), many=True).data,
        "pendingActions": ActionObject(pending.order_by("pk"), many=True).data,
        "holds": HoldObject(project.holds.order_by("pk"), many=True).data,
        "workers": WorkerObject(list_workers(), many=True).data,
    }
