"""Records tasks that a person finished, and notices local PRs that they merged with git."""

from django.contrib.auth.models import User

from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.adapters.repository import workspace_of
from devorch.errors import Refused
from devorch.models import Project, PullRequest, Task
from devorch.review.outside_changes import if_unchanged
from devorch.runtime.database import release_connection
from devorch.runtime.locks import project_lock
from gitops.errors import GitError
from gitops.history import merge_bases
from gitops.workspace import Merged, Workspace
from policy import Role

LOOKED_AT = "refs/devorch/looked-at"
MOST_EDITS = 10


def mark_done(user: User, task: Task) -> Task:
    """Record that a person finished the task. End its run, and close its PR unless it is merged."""
    project = task.project
    require(user, project, Role.MAINTAINER)
    if task.pulls.filter(state=PullRequest.State.OPEN, provider_number=None).exists():
        try:
            notice_hand_merges(project, workspace_of(project, release_connection))
        except GitError as error:
            raise Refused(f"Whether its PR was merged cannot be seen just now. {error}") from None
        if merged := project.tasks.filter(pk=task.pk, status=Task.Status.DONE).first():
            return merged
    with project_lock(project):
        task = lifecycle.lock_task(task)
        if task.status == Task.Status.DONE:
            raise Refused(f"{task} is already done.")
        if task.status == Task.Status.CANCELLED:
            lifecycle.reopen(task)
        lifecycle.finish_task(task, f"{user} finished {task}.", user)
    return task


def notice_hand_merges(project: Project, workspace: Workspace) -> None:
    pulls = list(project.pulls.filter(state=PullRequest.State.OPEN, provider_number=None))
    heads = workspace.remote.branches().heads if pulls else {}
    for target in {pull.target for pull in pulls} & heads.keys():
        if workspace.resolve(f"{LOOKED_AT}/{target}") == heads[target]:
            continue
        tip = workspace.fetch(target, heads[target])
        into_it = (pull for pull in pulls if pull.target == target)
        merged = [pull for pull in into_it if _is_in(workspace, tip, pull)]
        changed_meanwhile = [pull for pull in merged if not _finish(pull, tip)]
        if not changed_meanwhile:
            workspace.set_ref(f"{LOOKED_AT}/{target}", tip)


def _is_in(workspace: Workspace, tip: str, pull: PullRequest) -> bool:
    """Return whether `tip` has the PR's work, even after a squash or a rebase."""
    if not workspace.has_commit(pull.head_sha):  # fetching the tip would have brought a merged head
        return False
    if workspace.contains(tip, pull.head_sha):
        return True
    if pull.brings_in or not merge_bases(workspace, pull.head_sha, [tip]):
        return False
    merged = workspace.merge(tip, pull.head_sha)
    if not merged.conflicts:
        return merged.tree == workspace.tree_of(tip)
    # The PR's lines may have been edited again since it was merged.
    return any(
        workspace.merge(commit, pull.head_sha) == Merged(workspace.tree_of(commit), [])
        for commit in _edits_of(workspace, merged.conflicts[0], tip, pull.head_sha)
    )


def _edits_of(workspace: Workspace, path: str, tip: str, since: str) -> list[str]:
    latest = ("--literal-pathspecs", "rev-list", "--first-parent", f"--max-count={MOST_EDITS}")
    return workspace.git(*latest, tip, f"^{since}", "--", path).text.split()


def _finish(pull: PullRequest, tip: str) -> bool:
    with project_lock(pull.project):
        if current := if_unchanged(pull):
            lifecycle.finish_pull(current, tip)
    return current is not None
