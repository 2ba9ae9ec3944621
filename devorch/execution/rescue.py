"""Before a worktree is reset or removed, whatever is unsaved in it goes to a ref."""

from devorch.lifecycle.events import emit
from devorch.models import Project, Rescue, Run, Task
from gitops.errors import GitError
from gitops.workspace import Workspace
from gitops.worktree import Worktree

RESCUE_REFS = "refs/devorch/rescue"
PATIENCE_SECONDS = 10  # for a worker to end its command


def rescue(project: Project, worktree: Worktree) -> None:
    owner = worktree.notes.owner
    run = project.runs.filter(pk=owner).select_related("task").first() if owner else None
    task = run.task if run else None
    try:
        commit = worktree.unsaved_work()
    except GitError as error:
        sentence = f"git cannot store {worktree.name}, so it was moved to {worktree.set_aside()}."
        emit(project, "execution.work_rescued", f"{sentence} {error}", task=task)
        return
    if commit is None:
        return
    if run and _was_cut_off(run):
        _add_to_saved_work(run, worktree, worktree.workspace.tree_of(commit))
        return
    ref = f"{RESCUE_REFS}/{task or worktree.name}/unsaved-{commit[:12]}"
    worktree.workspace.set_ref(ref, commit)
    Rescue.objects.get_or_create(project=project, ref=ref, defaults={"run": run})
    sentence = f"Unsaved work in the worktree {worktree.name} was kept as {ref}."
    emit(project, "execution.work_rescued", sentence, task=task)


def _was_cut_off(run: Run) -> bool:
    """Return whether the run was ended while its agent worked, so it may have unsaved files."""
    return bool(run.ended_at) and run.step == Run.Step.WORK and not run.summary


def _add_to_saved_work(run: Run, worktree: Worktree, tree: str) -> None:
    workspace, ref = worktree.workspace, ref_of(run)
    commit = workspace.commit(tree, run.parents, f"Work in progress on {run.task}")
    workspace.set_ref(ref, commit)
    Run.objects.filter(pk=run.pk).update(snapshot=commit)
    Rescue.objects.get_or_create(project_id=run.project_id, ref=ref, defaults={"run": run})
    worktree.save_notes(saved_tree=tree)


def ref_of(run: Run) -> str:
    return f"{RESCUE_REFS}/{run.task}/run-{run.pk}"


def save_last_writes(task: Task, workspace: Workspace) -> None:
    """Save what the task's last run left in its worktree, if that run was ended in mid-work.

    Call this before using the task's saved work: the run's worker may be slow to stop, or dead.
    """
    run = task.runs.exclude(ended_at=None).order_by("pk").last()
    if run and _was_cut_off(run):
        worktree = Worktree(workspace, run.worktree)
        if worktree.notes.owner == run.pk:
            with worktree.lock(PATIENCE_SECONDS) as locked:
                if locked and worktree.notes.owner == run.pk:
                    rescue(task.project, worktree)


def latest_work(task: Task, workspace: Workspace) -> Run | None:
    """Return the task's last run whose saved work is in the workspace."""
    save_last_writes(task, workspace)
    saving = task.runs.exclude(snapshot="").order_by("-pk")
    return next((run for run in saving if workspace.has_commit(run.snapshot)), None)
