"""Data for the execution page, apart from its inbox. A larger backlog needs no more queries."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from django.db.models import Count, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce

from devorch.celery import LONG
from devorch.execution.waits import Waits
from devorch.models import Action, Agent, Hold, Project, PullRequest, Run, Story, Task
from devorch.runtime.workers import running_roles

SHOWN = 8
BOARD_SHOWN = 6
COUNT_UP_TO = 200
BLOCKED = "blocked"
STATES = {BLOCKED: "Blocked", **dict(Task.Status.choices)}


def with_waiting_counts(projects: QuerySet[Project]) -> QuerySet[Project]:
    def count(rows: QuerySet[Any]) -> Coalesce:
        own = rows.filter(project=OuterRef("pk")).values("project").annotate(n=Count("pk"))
        return Coalesce(Subquery(own.values("n")), 0)

    paused = Agent.objects.filter(status=Agent.Status.PAUSED, hold=None)
    total = count(Action.objects.pending()) + count(Task.objects.blocked()) + count(paused)
    total += count(Hold.objects.all()) + count(Story.objects.awaiting_acceptance())
    return projects.annotate(waiting=total)


def has_workers(project: Project) -> bool:
    """Return False if the project needs a worker, and none is running."""
    planning = project.tasks.to_be_worked().filter(module=None)
    is_needed = project.state == Project.State.ACTIVE or planning.exists()
    return not is_needed or LONG in running_roles()


def waits_in(project: Project) -> Waits:
    return Waits(project, has_workers(project))


def agents(project: Project) -> list[tuple[Agent, Run | None]]:
    runs = {run.agent_id: run for run in project.runs.live().select_related("task")}
    return [(agent, runs.get(agent.pk)) for agent in project.agents.to_show()]


class AgentRow(NamedTuple):
    agent: Agent
    state: str
    run: Run | None
    waits_for: str | None


def agent_row(agent: Agent, run: Run | None, waits: Waits) -> AgentRow:
    """Build an agent's row. A `working` agent is shown as `waiting` if its run cannot proceed."""
    waits_for = waits.of(run.task) if run else None
    state = "held" if agent.hold_id else "waiting" if waits_for else agent.status
    return AgentRow(agent, state, run, waits_for)


def in_state(project: Project, state: str) -> QuerySet[Task]:
    """Return the tasks in a board column. Blocked tasks have their own column, not "To do"."""
    if state == BLOCKED:
        return project.tasks.blocked()
    tasks = project.tasks.filter(status=state) if state else project.tasks.all()
    return tasks.exclude(blocked_code__gt="") if state == Task.Status.TODO else tasks


@dataclass
class Column:
    status: str
    tasks: list[Task]
    count: str
    has_more: bool

    @property
    def label(self) -> str:
        return str(STATES[self.status])


def board(project: Project) -> list[Column]:
    columns: list[Column] = []
    for state in STATES:
        rows = in_state(project, state)
        newest_first = state in Task.FINISHED
        ordered = rows.order_by("-pk" if newest_first else "pk")
        if state == Task.Status.TODO:
            ordered = ordered.select_related("module", "story")  # for what each task waits for
        shown = list(ordered[:BOARD_SHOWN])
        for earlier in columns:  # a task may have moved on between two of these queries
            earlier.tasks = [task for task in earlier.tasks if task not in shown]
        count = rows.values("pk")[: COUNT_UP_TO + 1].count()
        label = f"{COUNT_UP_TO}+" if count > COUNT_UP_TO else str(count)
        if count or state not in (BLOCKED, Task.Status.CANCELLED):
            columns.append(Column(state, shown, label, count > len(shown)))
    return columns


def open_pulls(project: Project) -> QuerySet[PullRequest]:
    status = Action.objects.open().filter(pull=OuterRef("pk")).values("status")
    pulls = project.pulls.filter(state=PullRequest.State.OPEN).select_related("task")
    return pulls.order_by("number").annotate(merge_status=Subquery(status))[:SHOWN]
