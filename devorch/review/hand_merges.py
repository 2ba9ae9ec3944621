"""Records tasks that a person finished, and notices PRs that they merged with git or elsewhere."""

from django.contrib.auth.models import User

from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.adapters.repository import as_pull, workspace_of
from devorch.backlog.tasks import refuse_if_planning
from devorch.errors import Refused
from devorch.lifecycle.events import emit_on
from devorch.models import Project, PullRequest, Task
from devorch.review.outside_changes import examine, if_unchanged, sync_pull
from devorch.runtime.database import release_connection
from devorch.runtime.locks import project_lock
from gitops.errors import GitError
from gitops.history import carry, merge_bases
from gitops.providers.local import merged_at
from gitops.workspace import Merged, Workspace
from policy import Role

LOOKED_AT = "refs/devorch/looked-at"
MOST_EDITS = 10


def mark_done(user: User, task: Task) -> Task:
    """Record that a person finished the task. End its run, and close its PR unless it is merged."""
    project = task.project
    require(user, project, Role.MAINTAINER)
    refuse_if_planning(task)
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
    local = project.pulls.filter(state=PullRequest.State.OPEN, provider_number=None)
    pulls = list(local.order_by("-pk"))  # a child first, so that its parents are seen to come along
    heads = workspace.remote.branches().heads if pulls else {}
    for target in {pull.target for pull in pulls} & heads.keys():
        if workspace.resolve(f"{LOOKED_AT}/{target}") == heads[target]:
            continue
        tip = workspace.fetch(target, heads[target])
        into_it = (pull for pull in pulls if pull.target == target)
        merged = [pull for pull in into_it if _is_in(workspace, tip, pull)]
        changed_meanwhile = [pull for pull in merged if not _finish(pull, workspace, tip)]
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
        return merged.tree == workspace.tree_of(tip) and _has_own_change(workspace, tip, pull)
    # The PR's lines may have been edited again since it was merged.
    return any(
        workspace.merge(commit, pull.head_sha) == Merged(workspace.tree_of(commit), [])
        and _has_own_change(workspace, commit, pull)
        for commit in _edits_of(workspace, merged.conflicts[0], tip, pull.head_sha)
    )


def _has_own_change(workspace: Workspace, commit: str, pull: PullRequest) -> bool:
    """Return False for a child that undoes its parent's work, which a merge from the base hides."""
    if not pull.stacked_on:
        return True
    fork = merge_bases(workspace, pull.head_sha, [commit])[0]
    if workspace.tree_of(fork) == workspace.tree_of(pull.head_sha):
        return False
    return carry(workspace, pull.head_sha, [pull.start], commit).tree == workspace.tree_of(commit)


def _edits_of(workspace: Workspace, path: str, tip: str, since: str) -> list[str]:
    latest = ("--literal-pathspecs", "rev-list", "--first-parent", f"--max-count={MOST_EDITS}")
    return workspace.git(*latest, tip, f"^{since}", "--", path).text.split()


def _finish(pull: PullRequest, workspace: Workspace, tip: str) -> bool:
    outside = examine(pull, merged_at(workspace, as_pull(pull), tip), workspace)
    with project_lock(pull.project):
        if current := if_unchanged(pull):
            sync_pull(current, outside)
    return current is not None


def follow_merges_into_branches(project: Project) -> None:
    """Finish each PR that was merged into a task's branch, once that task is done.

    If its work did not land with that task's, it gets a new PR.
    """
    due = project.pulls.filter(
        state=PullRequest.State.OPEN,
        task__status=Task.Status.IN_REVIEW,
        task__merged_into__status=Task.Status.DONE,
    )
    while pull := due.order_by("pk").first():
        assert pull.task
        commit = _landed_with(
            pull, pull.task.merged_into, workspace_of(project, release_connection)
        )
        with project_lock(project):
            if not (current := due.filter(pk=pull.pk).first()):
                continue
            if commit:
                how = f" as part of {pull.task.merged_into}"
                lifecycle.finish_without_merging(current, commit, how)
            else:
                lifecycle.requeue(lifecycle.lock_task(pull.task))
                sentence = f"The work of {pull} did not reach {pull.target}, so it gets a new PR."
                emit_on(pull, "task.returned", sentence)


def _landed_with(pull: PullRequest, receiver: Task | None, workspace: Workspace) -> str:
    """Return the commit with which `receiver` brought the PR's work to its target, or ""."""
    tip = workspace.fetch(pull.target, workspace.remote.branches().tip(pull.target))
    merged = pull.project.pulls.filter(task=receiver, state=PullRequest.State.MERGED).first()
    commit = merged.merge_sha if merged and workspace.has_commit(merged.merge_sha) else tip
    carried = carry(workspace, pull.head_sha, [pull.start], commit)
    if {change.path for change in workspace.changes(commit, carried.tree)} - {*carried.conflicts}:
        return ""
    # A conflict means that its lines were changed again, perhaps after it came.
    return commit if not carried.conflicts or (merged and _kept(merged, pull, workspace)) else ""


def _kept(receiver: PullRequest, pull: PullRequest, workspace: Workspace) -> bool:
    """Return whether `receiver` got the PR's merge, and no person has taken it out since."""
    is_there, last = False, ""
    for kind, head in receiver.timeline.order_by("pk").values_list("event__kind", "head_sha"):
        if head != last and all(map(workspace.has_commit, (head, pull.merge_sha))):
            is_ours = kind in ("pr.carried", "pr.updated")  # these keep all of its change
            is_there = workspace.contains(head, pull.merge_sha) or (is_there and is_ours)
        last = head
    return is_there
