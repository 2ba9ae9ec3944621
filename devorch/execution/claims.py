"""An idle agent takes its next task."""

import shutil

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from devorch import dispatch
from devorch.backlog.suggestions import suggest_parallelism
from devorch.events import emit
from devorch.locking import changing
from devorch.models import Agent, Project, Run, Task


def served(prefix: str = "project__") -> Q:
    """Workers that a command started spend only on projects that a `devorch run` is watching."""
    active = Q(**{f"{prefix}state": Project.State.ACTIVE})
    if settings.ENV.on_demand:
        return active & Q(**{f"{prefix}attended_until__gt": timezone.now()})
    return active


def claim(agent_id: int) -> Run | None:
    idle = Agent.objects.filter(pk=agent_id, status=Agent.Status.IDLE)
    agent = idle.filter(served()).select_related("project", "module").first()
    if agent is None or not _has_room(agent.project):
        return None
    suggest_parallelism(agent.module)
    with transaction.atomic():
        if not idle.select_for_update(no_key=True).values("pk"):
            return None
        # `of` keeps the lock off the joined story, whose other tasks must stay free to claim.
        claimable = agent.module.tasks.claimable().select_for_update(of=["self"], skip_locked=True)
        task = claimable.first()
        if task is None:
            return None
        task.status = Task.Status.IN_PROGRESS
        if task.budget_micros is None:
            task.budget_micros = task.spent_micros + agent.allowance_micros
        task.save(update_fields=["status", "budget_micros"])
        idle.update(status=Agent.Status.WORKING)
        project = agent.project
        run = Run.objects.create(
            project=project,
            task=task,
            agent=agent,
            impl=agent.impl,
            model=agent.module.model or project.model,
            worktree=agent.name,
            target=project.base,
        )
        emit(project, "task.claimed", f"{agent} took {task}: {task.title}", task=task, agent=agent)
        dispatch.continue_run(run)
    return run


def is_low_on_disk() -> bool:
    return bool(shutil.disk_usage(settings.HOME).free < settings.ENV.min_free_mb * 1024**2)


def _has_room(project: Project) -> bool:
    reason = ""
    if is_low_on_disk():
        reason = (
            f"Less than {settings.ENV.min_free_mb:,} MB is free in {settings.HOME}, so no new task "
            "starts. Free some space, or lower DEVORCH_MIN_FREE_MB."
        )
    if reason != project.claims_held_for:
        with changing(project):
            changed = Project.objects.filter(pk=project.pk).exclude(claims_held_for=reason)
            if changed.update(claims_held_for=reason):
                kind = "execution.low_disk" if reason else "execution.disk_recovered"
                emit(project, kind, reason or "There is disk space again, and tasks start.")
    return not reason
