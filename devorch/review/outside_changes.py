"""Follows what happened to a PR outside devorch: a push, a new target, a close or a merge."""

from devorch import lifecycle
from devorch.adapters.repository import as_pull, provider_for, workspace_of
from devorch.errors import BadInput
from devorch.lifecycle.events import emit_on
from devorch.models import PullRequest, Task
from devorch.review.opening import propose_merge
from devorch.runtime import dispatch
from devorch.runtime.database import release_connection
from devorch.runtime.locks import project_lock
from devorch.step_names import Step
from gitops.errors import GitError
from gitops.history import dropped_commits, merge_bases
from gitops.providers import PullStatus, TryLater
from gitops.workspace import Workspace


def refresh(pull: PullRequest) -> str:
    """Update a PR from its provider before it is shown. Return a warning if it may be stale."""
    if pull.state != PullRequest.State.OPEN:
        return ""
    try:
        workspace = workspace_of(pull.project, release_connection)
        status = provider_for(pull, workspace).inspect(as_pull(pull))
        base = base_of(pull, status, workspace)
    except (GitError, TryLater, BadInput) as error:
        return f"{pull.branch} could not be checked, and may have moved since. {error}"
    with project_lock(pull.project):
        if current := if_unchanged(pull):
            sync_pull(current, status, base)
    pull.refresh_from_db()
    if status.state == "open" and status.head != pull.head_sha:
        return f"{pull.branch} has moved on to {status.head[:12]}, which is not shown here."
    return ""


def if_unchanged(pull: PullRequest) -> PullRequest | None:
    """Read the PR again. Return None if its state or head has changed, or if it is being merged."""
    same = PullRequest.objects.filter(pk=pull.pk, state=pull.state, head_sha=pull.head_sha)
    current = same.first()
    return None if current and current.actions.cleared().exclude(landing="") else current


def base_of(pull: PullRequest, status: PullStatus, workspace: Workspace) -> str:
    """Return the commit with which the PR's present head is to be compared."""
    is_same_target = status.target == pull.target
    if status.state != "open" or (is_same_target and status.head == pull.head_sha):
        return pull.base_sha
    tip = workspace.fetch(status.target, workspace.remote.branches().tip(status.target))
    if is_same_target and dropped_commits(workspace, status.head, [pull.base_sha], tip):
        return pull.base_sha  # kept, so that the queue sees that the target was rewritten
    return next(iter(merge_bases(workspace, status.head, [tip])), pull.base_sha)


def sync_pull(pull: PullRequest, status: PullStatus, base: str = "") -> bool:
    """Store a PR's status from its provider and return whether it changed.

    Needs the project lock.
    """
    if status.state == "merged":
        lifecycle.finish_pull(pull, status.merge_commit)
    elif status.state == "closed":
        reason = "It was closed outside devorch, or its branch was deleted."
        lifecycle.reject_pull(pull, "pr_closed", reason)
    elif (status.head, status.target) == (pull.head_sha, pull.target):
        return False
    elif pull.task and pull.task.status != Task.Status.IN_REVIEW:
        return False  # its agent is moving the branch, or will start from it
    elif status.is_update and (pull.updating_sha, pull.target) == (pull.head_sha, status.target):
        _follow_update(pull, status.head, base or pull.base_sha)
    else:
        _follow_move(pull, status, base or pull.base_sha)
    return True


def _follow_update(pull: PullRequest, head: str, base: str) -> None:
    """Store the PR's new head after the forge merged the target into it. Approvals carry over."""
    pull.actions.open().filter(sha=pull.head_sha).update(sha=head)
    pull.head_sha, pull.base_sha, pull.head_proof, pull.updating_sha = head, base, None, ""
    pull.save(update_fields=["head_sha", "base_sha", "head_proof", "updating_sha"])
    sentence = f"{pull} was brought up to date with {pull.target}."
    emit_on(pull, "pr.updated", sentence)


def _follow_move(pull: PullRequest, status: PullStatus, base: str) -> None:
    what = "moved to a new head" if status.target == pull.target else "got a new target"
    pull.notice = f"It {what} outside devorch. An earlier approval no longer counts."
    if pull.task is None:
        pull.notice += " Promote again, so that its list of tasks is current."
    pull.add_caution(f"it {what}")
    pull.head_sha, pull.target, pull.base_sha = status.head, status.target, base
    pull.head_proof = None
    pull.save(update_fields=["notice", "caution", "head_sha", "target", "base_sha", "head_proof"])
    emit_on(pull, "pr.moved", f"{pull}: {pull.notice}")
    propose_merge(pull)
    if pull.run and pull.needs_suite and not pull.proof:
        for action in pull.actions.pending():
            action.needs_proof = True
            action.save(update_fields=["needs_proof"])
            dispatch.send(Step.MERGE_WITH_SUITE, action.queue_id)
