"""Removing what no one needs any more: orphan worktrees, old transcripts and rescue refs."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from devorch.adapters.repository import workspace_of
from devorch.execution.proofs.prover import forget_runs
from devorch.execution.rescue import rescue
from devorch.lifecycle.events import emit
from devorch.models import Agent, JournalEntry, Project, Rescue, Run, Task
from devorch.runtime.database import release_connection
from gitops.files import remove_tree
from gitops.workspace import Workspace
from gitops.worktree import worktrees_of


def clean_up(project: Project) -> None:
    if project.workspace_root.exists():
        workspace = workspace_of(project, release_connection)
        _remove_orphans(project, workspace)
        _remove_sessions(project)
        _apply_retention(project, workspace)
        drop_needless_refs(project, workspace)
        workspace.tidy()


def drop_needless_refs(project: Project, workspace: Workspace) -> None:
    """Delete the refs of merged work and of ended runs, since each slows every fetch and push."""
    merged = {"run__task__status": Task.Status.DONE, "run__outcome": Run.Outcome.DELIVERED}
    _drop(project.rescues.filter(**merged, ref__contains="/run-"), workspace)
    # The query is lazy: it runs after the branches are listed, so it misses no new run.
    workspace.drop_idle_branches(keep=project.runs.live().values_list("branch", flat=True))


def empty_idle_worktrees(project: Project) -> None:
    """Remove the worktrees that no run is using, to make room when the disk is low."""
    if not project.workspace_root.exists():
        return
    for worktree in worktrees_of(workspace_of(project, release_connection)):
        with worktree.lock() as locked:
            if locked and not project.runs.live().filter(worktree=worktree.name).exists():
                rescue(project, worktree)
                worktree.remove()


def _is_orphan(project: Project, name: str) -> bool:
    has_agent = project.agents.filter(name=name).exclude(status=Agent.Status.RETIRED).exists()
    return not has_agent and not project.runs.live().filter(worktree=name).exists()


def _remove_orphans(project: Project, workspace: Workspace) -> None:
    for worktree in worktrees_of(workspace):
        if not _is_orphan(project, worktree.name):
            continue
        with worktree.lock() as locked:
            if locked and _is_orphan(project, worktree.name) and worktree.path.exists():
                rescue(project, worktree)
                worktree.remove()
                sentence = f"The orphan worktree {worktree.name} was removed."
                emit(project, "execution.worktree_removed", sentence)


def _remove_sessions(project: Project) -> None:
    """Remove the outside engines' folders that cancelled or requeued runs left behind."""
    for folder in project.sessions_root.glob("[0-9]*"):
        if not project.runs.live().filter(pk=folder.name.partition(".")[0]).exists():
            remove_tree(folder)


def _apply_retention(project: Project, workspace: Workspace) -> None:
    """Delete the journals and rescue refs of tasks that finished before the retention period."""
    cutoff = timezone.now() - timedelta(days=settings.ENV.retention_days)
    old_runs = project.runs.filter(task__finished_at__lt=cutoff)
    JournalEntry.objects.filter(run__in=old_runs).delete()
    forget_runs(project, before=cutoff)
    _drop(
        project.rescues.filter(Q(run=None) | Q(run__in=old_runs), created_at__lt=cutoff), workspace
    )


def _drop(rescues: QuerySet[Rescue], workspace: Workspace) -> None:
    if refs := dict(rescues.values_list("pk", "ref")[:500]):
        workspace.delete_refs(list(refs.values()))
        Rescue.objects.filter(pk__in=refs).delete()
