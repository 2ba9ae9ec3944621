"""An idle agent takes its next task."""

import shutil
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet

from devorch import lifecycle
from devorch.backlog.suggestions import suggest_parallelism
from devorch.execution import holds
from devorch.models import Agent, Attendance, Hold, Project, Run, Task
from devorch.runtime.locks import project_lock


def served(prefix: str = "project__") -> Q:
    """Workers that a command started spend only on projects that a command attends."""
    active = Q(**{f"{prefix}state": Project.State.ACTIVE})
    if settings.ENV.on_demand:
        return active & Q(**{f"{prefix}pk__in": Attendance.objects.live().values("project")})
    return active


def watched_holds() -> QuerySet[Hold]:
    """Merges land even in a project that is paused, so its repository is tried all the same."""
    return Hold.objects.filter(served() | Q(cause=Hold.Cause.REPOSITORY))


def claim(agent_id: int) -> Run | None:
    idle = Agent.objects.filter(pk=agent_id, status=Agent.Status.IDLE)
    agent = idle.filter(served()).select_related("project", "module", "activated_by").first()
    if agent is None or not _has_room(agent.project) or _is_held(agent):
        return None
    suggest_parallelism(agent.module)
    with transaction.atomic():
        if not idle.select_for_update(no_key=True).values("pk"):
            return None
        task = _lock_next_task(agent)
        return lifecycle.start_run(agent, task) if task else None


def _lock_next_task(agent: Agent) -> Task | None:
    project, tasks = agent.project, agent.module.tasks.in_focus().claimable()
    # `of` keeps the lock off the joined story, whose other tasks must stay free to claim.
    tasks = tasks.select_for_update(of=["self"], skip_locked=True)
    # Whatever the priorities, since any other run would only step aside for a catch-up.
    if project.base != project.default_branch and (catch_up := tasks.exclude(brings_in="").first()):
        return catch_up
    return tasks.first()


def is_low_on_disk() -> bool:
    return bool(shutil.disk_usage(_fullest_folder()).free < settings.ENV.min_free_mb * 1024**2)


def _fullest_folder() -> Path:
    """The workspaces may be on a volume of their own."""
    folders = filter(Path.exists, [settings.HOME, settings.HOME / "workspaces"])
    return min(folders, key=lambda folder: shutil.disk_usage(folder).free // 1024**2)


def low_disk(needs_person: bool) -> holds.Trouble:
    """It needs no person until the cleanup has tried to make room."""
    reason = (
        f"Less than {settings.ENV.min_free_mb:,} MB is free in {_fullest_folder()}, so no new task "
        "starts. Free some space, or lower DEVORCH_MIN_FREE_MB."
    )
    return holds.Trouble(Hold.Cause.DISK, reason, needs_person=needs_person)


def _has_room(project: Project) -> bool:
    is_low = is_low_on_disk()
    if is_low != bool(project.claims_held_for):
        with project_lock(project):
            if is_low:
                holds.start(project, low_disk(needs_person=False))
            for hold in () if is_low else project.holds.filter(cause=Hold.Cause.DISK):
                holds.lift(hold)
    return not is_low


def _is_held(agent: Agent) -> bool:
    """If so, an agent that has a task to take is paused."""
    project = agent.project
    hold = holds.covering(project.holds.all(), agent, agent.module.model or project.model, None)
    trouble = None if hold else holds.lost_role(agent)
    if (hold or trouble) and agent.module.tasks.claimable().exists():
        with project_lock(project):
            if trouble:
                hold = holds.start(project, trouble)
            if hold:
                holds.pause(agent, hold)
    return bool(hold or trouble)
