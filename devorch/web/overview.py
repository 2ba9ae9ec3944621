"""What the execution page shows. Every query is bounded, however large the backlog."""

from dataclasses import dataclass, field
from typing import Any

from django.db.models import Count, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce

from devorch.celery import LONG
from devorch.models import Action, Agent, Hold, Module, Project, PullRequest, Run, Task
from devorch.operations.services import running_roles

SHOWN = 20
BOARD_SHOWN = 8
COUNT_UP_TO = 200


def _count(rows: QuerySet[Any]) -> int:
    return rows.values("pk")[: COUNT_UP_TO + 1].count()


def _label(count: int) -> str:
    return f"{COUNT_UP_TO}+" if count > COUNT_UP_TO else str(count)


@dataclass
class Waiting:
    """What needs a person, oldest first, so that nothing moves under the pointer."""

    actions: list[Action]
    blocked: list[Task]
    paused: list[Agent]
    suggestions: list[Module]
    count: str
    has_more: bool
    holds: list[Hold] = field(default_factory=list)

    @property
    def has_merges(self) -> bool:
        return any(action.pull_id for action in self.actions)


def waiting(project: Project) -> Waiting:
    pending, blocked = project.actions.pending(), project.tasks.blocked()
    paused = list(project.agents.filter(status=Agent.Status.PAUSED, hold=None).order_by("name"))
    holds = list(project.holds.order_by("pk"))
    counts = (_count(pending), _count(blocked))
    total = sum(counts) + len(paused) + len(holds)
    details = pending.select_related("agent", "task", "pull__run", "pull__task__story")
    return Waiting(
        list(details.order_by("pk")[:SHOWN]),
        list(blocked.order_by("pk")[:SHOWN]),
        paused,
        list(project.suggestions),
        count=_label(total) if total else "",
        has_more=max(counts) > SHOWN,
        holds=holds,
    )


def with_waiting_counts(projects: QuerySet[Project]) -> QuerySet[Project]:
    def count(rows: QuerySet[Any]) -> Coalesce:
        own = rows.filter(project=OuterRef("pk")).values("project").annotate(n=Count("pk"))
        return Coalesce(Subquery(own.values("n")), 0)

    paused = Agent.objects.filter(status=Agent.Status.PAUSED, hold=None)
    total = count(Action.objects.pending()) + count(Task.objects.blocked()) + count(paused)
    return projects.annotate(waiting=total + count(Hold.objects.all()))


def has_workers(project: Project) -> bool:
    return project.state != Project.State.ACTIVE or LONG in running_roles()


def agents(project: Project) -> list[tuple[Agent, Run | None]]:
    runs = {run.agent_id: run for run in project.runs.live().select_related("task")}
    team = project.agents.exclude(status=Agent.Status.RETIRED).order_by("name")
    return [(agent, runs.get(agent.pk)) for agent in team]


@dataclass
class Column:
    status: Task.Status
    tasks: list[Task]
    count: str
    has_more: bool


def board(project: Project) -> list[Column]:
    columns: list[Column] = []
    for status in Task.Status:
        rows = project.tasks.filter(status=status)
        shown = list(rows.order_by("-pk" if status == Task.Status.DONE else "pk")[:BOARD_SHOWN])
        if status == Task.Status.TODO:
            blocked = project.tasks.blocked().order_by("pk")[:BOARD_SHOWN]
            shown = list(dict.fromkeys([*blocked, *shown]))[:BOARD_SHOWN]
        for earlier in columns:  # a task may have moved on between two of these queries
            earlier.tasks = [task for task in earlier.tasks if task not in shown]
        count = _count(rows)
        if count or status != Task.Status.CANCELLED:
            columns.append(Column(status, shown, _label(count), count > len(shown)))
    return columns


def open_pulls(project: Project) -> QuerySet[PullRequest]:
    status = Action.objects.open().filter(pull=OuterRef("pk")).values("status")
    pulls = project.pulls.filter(state=PullRequest.State.OPEN).order_by("number")
    return pulls.annotate(merge_status=Subquery(status))[:SHOWN]
