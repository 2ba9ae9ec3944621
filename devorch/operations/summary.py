"""What a stretch of work came to: what landed, what waits for whom, and the cost."""

from collections import Counter
from datetime import datetime

from django.db.models import OuterRef, QuerySet, Subquery, Sum
from django.utils import timezone

from agents.budget import dollars
from agents.text import counted, first_few
from devorch.lifecycle.events import emit
from devorch.models import Agent, Project, PullRequest, Run, Task
from devorch.operations.supervisor import can_move
from devorch.runtime.locks import project_lock
from policy import ActionType

KIND = "execution.summary"


def announce_ends() -> None:
    """Emit a summary event for each project that has unreported work and has come to rest."""
    for project in _with_unreported_work().filter(state=Project.State.ACTIVE):
        if not can_move(project):
            with project_lock(project):
                _announce(project)


def _announce(project: Project) -> None:
    if due := _with_unreported_work().filter(pk=project.pk).first():
        emit(project, KIND, " ".join(["The work has run out.", *report(due, due.summarised_at)]))


def report(project: Project, since: datetime) -> list[str]:
    """Describe the merges and cost after `since`, and what needs a person. Set `summarised_at`."""
    Project.objects.filter(pk=project.pk).update(summarised_at=timezone.now())
    spent = project.charges.filter(created_at__gte=since).aggregate(n=Sum("micros"))["n"] or 0
    return [_landed(project, since), _waiting(project), f"Cost: {dollars(spent)}."]


def _with_unreported_work() -> QuerySet[Project]:
    latest = Run.objects.filter(project=OuterRef("pk")).order_by("-pk").values("started_at")[:1]
    return Project.objects.filter(summarised_at__lt=Subquery(latest))


def _landed(project: Project, since: datetime) -> str:
    merges = project.events.filter(kind="pr.merged", created_at__gte=since).exclude(task=None)
    pulls = project.pulls.filter(state=PullRequest.State.MERGED, task__in=merges.values("task"))
    landed = list(pulls.order_by("number").values_list("task__key", "target"))
    if not landed:
        return "Nothing landed."
    targets = sorted({target for _, target in landed})
    sentence = f"Landed in {' and '.join(targets)}: {first_few([key for key, _ in landed])}."
    if project.base in targets and project.base != project.default_branch:
        sentence += f" `devorch promote {project}` offers it to {project.default_branch}."
    return sentence


def _waiting(project: Project) -> str:
    pending = Counter(project.actions.pending().values_list("type", flat=True))
    merges = pending.pop(ActionType.GIT_MERGE, 0)
    requests = Counter[str]()
    for kind, count in pending.items():
        requests[ActionType(kind).required_role] += count
    blocked, stuck = (_keys(tasks) for tasks in (project.tasks.blocked(), stranded(project)))
    parts = [
        merges and f"{counted(merges, 'PR')} for a maintainer to review",
        *(f"{counted(n, 'request')} for a {role} to decide" for role, n in requests.items()),
        blocked and f"{first_few(blocked)} for a maintainer to unblock",
        stuck and f"{first_few(stuck)} for an agent that can work",
        *(f"a hold ({hold.get_cause_display().lower()})" for hold in project.holds.all()),
    ]
    listed = "; ".join(part for part in parts if isinstance(part, str))
    return f"Waiting: {listed}." if listed else "Nothing waits for a person."


def stranded(project: Project) -> QuerySet[Task]:
    """Return the claimable tasks, except in modules where an agent waits for an approval."""
    # Callers ask once work has stopped, so no agent is going to take these tasks.
    busy = project.runs.live().filter(agent__status=Agent.Status.WAITING)
    return project.tasks.in_focus().claimable().exclude(module__in=busy.values("agent__module"))


def _keys(tasks: QuerySet[Task]) -> list[str]:
    return list(tasks.order_by("pk").values_list("key", flat=True))
