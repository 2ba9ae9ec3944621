"""Before a worktree is reset or removed, whatever is unsaved in it goes to a ref."""

from devorch.lifecycle.events import emit
from devorch.models import Project, Rescue
from gitops.errors import GitError
from gitops.worktree import Worktree

RESCUE_REFS = "refs/devorch/rescue"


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
    ref = f"{RESCUE_REFS}/{task or worktree.name}/unsaved-{commit[:12]}"
    worktree.workspace.set_ref(ref, commit)
    Rescue.objects.get_or_create(project=project, ref=ref, defaults={"run": run})
    sentence = f"Unsaved work in the worktree {worktree.name} was kept as {ref}."
    emit(project, "execution.work_rescued", sentence, task=task)
