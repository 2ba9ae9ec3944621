"""Deleting a task's branch once its PR is merged."""

import logging

from devorch.adapters.repository import workspace_of
from devorch.execution.cleanup import drop_needless_refs
from devorch.models import Project, PullRequest
from devorch.runtime.database import release_connection
from gitops.errors import BranchMoved, GitError, PushRejected
from gitops.history import only_merges_target
from gitops.remote import Branches
from gitops.workspace import Workspace
from policy import is_protected

logger = logging.getLogger(__name__)


def delete_merged_branches(project: Project) -> None:
    """Delete the branches of merged PRs. After a git error, a later call deletes the rest."""
    due = list(project.pulls.filter(deletion_is_due=True).select_related("run"))
    if not due:
        return
    try:
        workspace = workspace_of(project, release_connection)
        branches = workspace.remote.branches()
        for pull in due:
            if _is_only_ours(project, pull, workspace, branches):
                _delete(pull, workspace)
            project.pulls.filter(pk=pull.pk).update(deletion_is_due=False)
        base = workspace.fetch(project.base, branches.tip(project.base))
        in_use = branches.heads.keys() - {pull.branch for pull in due}
        workspace.forget_branches(merged_into=base, keep=in_use)
        drop_needless_refs(project, workspace)
    except GitError as error:
        logger.warning("Merged branches are deleted later: %s", error)


def _is_only_ours(
    project: Project, pull: PullRequest, workspace: Workspace, branches: Branches
) -> bool:
    assert pull.run
    return (
        branches.heads.get(pull.branch) == pull.head_sha
        and _without_updates(pull, workspace) == pull.run.commit
        and not is_protected(pull.branch, (*project.protected_patterns, project.base))
        and not workspace.remote.checked_out_in(pull.branch)
    )


def _without_updates(pull: PullRequest, workspace: Workspace) -> str:
    """Return the PR's head as it was before a forge merged the target into its branch."""
    assert pull.run
    head = pull.head_sha
    while head != pull.run.commit:
        parent = workspace.resolve(f"{head}^1")
        if not only_merges_target(workspace, head, parent, pull.base_sha):
            break
        head = parent
    return head


def _delete(pull: PullRequest, workspace: Workspace) -> None:
    try:
        workspace.remote.push("", pull.branch, expected=pull.head_sha)
    except (BranchMoved, PushRejected) as refusal:
        logger.info("%s stays: %s", pull.branch, refusal)
