"""An idle agent takes its next task."""

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet

from devorch import holds, lifecycle
from devorch.backlog.suggestions import suggest_parallelism
from devorch.holds.causes import is_low_on_disk, low_disk
from devorch.models import Agent, Attendance, Hold, Project, Run, Task
from devorch.models.statements import prepared
from devorch.run_settings import settings_of
from devorch.runtime.locks import project_lock


def served(prefix: str = "project__") -> Q:
    """Return a filter for the projects that this worker may spend on.

    They must be active. If a command started this worker, they also need a live attendance.
    """
    active = Q(**{f"{prefix}state": Project.State.ACTIVE})
    if settings.ENV.on_demand:
        attending = Attendance.objects.live().filter(only_plans=False)
        return active & Q(**{f"{prefix}pk__in": attending.values("project")})
    return active


def open_to_plans() -> Q:
    """Return a filter like `served`, for the planner. It works before a project is activated."""
    running = ~Q(project__state=Project.State.PAUSED)
    if settings.ENV.on_demand:
        return running & Q(project__in=Attendance.objects.live().values("project"))
    return running


def may_work(prefix: str = "") -> Q:
    """Return a filter for the agents that this worker serves, the planner included."""
    return served() | Q(**{f"{prefix}module": None}) & open_to_plans()


def watched_holds() -> QuerySet[Hold]:
    """Return the holds that keep work waiting, and all of repositories: paused projects merge."""
    return Hold.objects.filter(open_to_plans() | Q(cause=Hold.Cause.REPOSITORY))


def claim(agent_id: int) -> Run | None:
    agent = next(iter(_idle_and_served(agent_id)), None)
    if agent is None:
        return None
    present = list(agent.project.holds.all())
    if _hold_if_low_on_disk(agent.project, present) or _pause_if_held(agent, present):
        return None
    if agent.module:
        suggest_parallelism(agent.module)
    with transaction.atomic():
        if not _idle(agent_id).select_for_update(no_key=True).values("pk"):
            return None
        task = _lock_next_task(agent)
        return lifecycle.start_run(agent, task) if task else None


def _idle(agent_id: int) -> QuerySet[Agent]:
    return Agent.objects.filter(pk=agent_id, status=Agent.Status.IDLE)


@prepared
def _idle_and_served(agent_id: int) -> QuerySet[Agent]:
    return _idle(agent_id).filter(may_work()).select_related("project", "module", "activated_by")


def _lock_next_task(agent: Agent) -> Task | None:
    project, tasks = agent.project, agent.tasks.in_focus().claimable()
    # `of` keeps the lock off the joined story, whose other tasks must stay free to claim.
    tasks = tasks.select_for_update(of=["self"], skip_locked=True)
    # A catch-up goes first whatever its priority, since any other run would step aside for it.
    if project.base != project.default_branch and (catch_up := tasks.exclude(brings_in="").first()):
        return catch_up
    return tasks.first()


def _hold_if_low_on_disk(project: Project, present: list[Hold]) -> bool:
    """Return whether the disk is low, and start or lift the hold that says so."""
    is_low = is_low_on_disk()
    hold = next((hold for hold in present if hold.cause == Hold.Cause.DISK), None)
    if is_low != bool(hold):
        with project_lock(project):
            if hold:
                holds.lift(hold)
            else:
                holds.start(project, low_disk(needs_person=False))
    return is_low


def _pause_if_held(agent: Agent, present: list[Hold]) -> bool:
    """Return whether a hold covers the agent. If so, and a task is ready, pause the agent."""
    project = agent.project
    hold = holds.covering(present, agent, settings_of(project, agent.module).model, None)
    trouble = None if hold else holds.lost_role(agent)
    if (hold or trouble) and agent.tasks.claimable().exists():
        with project_lock(project):
            if trouble:
                hold = holds.start(project, trouble)
            if hold:
                holds.pause(agent, hold)
    return bool(hold or trouble)
