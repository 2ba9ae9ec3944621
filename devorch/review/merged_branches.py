"""Deleting a task's branch once its PR is merged."""

import logging

from devorch.adapters.repository import forge_of, workspace_of
from devorch.execution.cleanup import drop_needless_refs
from devorch.models import Project, PullRequest, TimelineEntry
from devorch.runtime.database import release_connection
from gitops.errors import BranchMoved, PushRejected
from gitops.files import breakable_lock
from gitops.history import only_merges_target
from gitops.remote import Branches
from gitops.workspace import Workspace
from policy import is_protected

logger = logging.getLogger(__name__)
PATIENCE_SECONDS = 60


def delete_merged_branches(project: Project) -> None:
    """Delete the branches of merged PRs. After a git error, a later call deletes the rest."""
    if project.pulls.filter(deletion_is_due=True).exists():
        release_connection()
        # A worker and the command that waited for the merge both come here.
        with breakable_lock(project.workspace_root / "deleting.lock", PATIENCE_SECONDS):
            _delete_due(project)


def _delete_due(project: Project) -> None:
    due = list(project.pulls.filter(deletion_is_due=True).select_related("run"))
    if due and project.forge:  # a run's PR may be about to open against its parent's branch
        runs = project.runs.live().exclude(start_commit="").values_list("stacked_on", flat=True)
        parents = {int(task) for stacked_on in runs for task in stacked_on}
        due = [pull for pull in due if pull.task_id not in parents]
    if not due:
        return
    workspace = workspace_of(project, release_connection)
    branches = workspace.remote.branches()
    for pull in due:
        if _is_only_ours(project, pull, workspace, branches) and _retarget_children(
            pull, workspace
        ):
            _delete(pull, workspace)
        project.pulls.filter(pk=pull.pk).update(deletion_is_due=False)
    base = workspace.fetch(project.base, branches.tip(project.base))
    in_use = branches.heads.keys() - {pull.branch for pull in due}
    workspace.forget_branches(merged_into=base, keep=in_use)
    drop_needless_refs(project, workspace)


def _retarget_children(pull: PullRequest, workspace: Workspace) -> bool:
    """Retarget our PRs into the merged PR's branch, since a forge would close them along with it.

    Return False if somebody else's PR goes into it.
    """
    if not pull.project.forge:
        return True
    forge = forge_of(pull.project, workspace)
    numbers = {n for n, status in forge.open_pulls().items() if status.target == pull.branch}
    ours = pull.project.pulls.filter(provider_number__in=numbers, opened_against=pull.branch)
    for child in ours:
        assert child.provider_number
        forge.retarget(child.provider_number, child.target)
        ours.filter(pk=child.pk).update(opened_against="")
        numbers.discard(child.provider_number)
    return not numbers


def _is_only_ours(
    project: Project, pull: PullRequest, workspace: Workspace, branches: Branches
) -> bool:
    assert pull.run
    ours = {pull.run.commit, *TimelineEntry.carried_heads([pull])}
    return (
        branches.heads.get(pull.branch) == pull.head_sha
        and _without_updates(pull, workspace, ours) in ours
        and not is_protected(pull.branch, (*project.protected_patterns, project.base))
        and not workspace.remote.checked_out_in(pull.branch)
    )


def _without_updates(pull: PullRequest, workspace: Workspace, ours: set[str]) -> str:
    """Return the PR's head as it was before a forge merged the target into its branch."""
    head = pull.head_sha
    while head not in ours:
        parent = workspace.resolve(f"{head}^1")
        if not only_merges_target(workspace, head, parent, pull.base_sha):
            break
        head = parent
    return head


def _delete(pull: PullRequest, workspace: Workspace) -> None:
    try:
        workspace.remote.push("", pull.branch, expected=pull.head_sha)
    except (BranchMoved, PushRejected) as refusal:
        if pull.branch in workspace.remote.listing().heads:  # a forge may have deleted it first
            logger.info("%s stays: %s", pull.branch, refusal)
