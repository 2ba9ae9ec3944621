"""Before a worktree is reset or removed, whatever is unsaved in it goes to a ref."""

from devorch.events import emit
from devorch.models import Project, Rescue
from gitops.worktree import Worktree

RESCUE_REFS = "refs/devorch/rescue"


def rescue(project: Project, worktree: Worktree) -> None:
    owner = worktree.notes.owner
    commit = worktree.unsaved_work()
    if commit is None:
        return
    run = project.runs.filter(pk=owner).select_related("task").first() if owner else None
    ref = f"{RESCUE_REFS}/{run.task if run else worktree.name}/unsaved-{commit[:12]}"
    worktree.workspace.set_ref(ref, commit)
    Rescue.objects.get_or_create(project=project, ref=ref, defaults={"run": run})
    sentence = f"Unsaved work in the worktree {worktree.name} was kept as {ref}."
    emit(project, "execution.work_rescued", sentence, task=run.task if run else None)
