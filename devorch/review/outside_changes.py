"""Follows what happened to a PR outside devorch: a push, a new target, a close or a merge."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from devorch import lifecycle
from devorch.adapters.repository import as_pull, provider_for, workspace_of
from devorch.errors import BadInput
from devorch.lifecycle.events import emit_on
from devorch.models import PullRequest, Task
from devorch.review.opening import propose_merge
from devorch.runtime import dispatch
from devorch.runtime.database import release_connection
from devorch.runtime.locks import note_change, project_lock
from devorch.stacks import Stacks
from devorch.step_names import Step
from gitops.errors import GitError
from gitops.history import dropped_commits, merge_bases, merge_of
from gitops.providers import PullStatus, TryLater
from gitops.workspace import Workspace


@dataclass(frozen=True)
class Outside:
    """A PR as its provider has it, with what git adds to that."""

    status: PullStatus
    """Its `target` is never a parent's branch."""
    base: str
    """The commit of the target that its present head forked from."""
    opened_against: str = ""
    came_along: list[PullRequest] = field(default_factory=list)
    """If it is merged, the PRs below it that were merged with it."""


def refresh(pull: PullRequest) -> str:
    """Update a PR from its provider before it is shown. Return a warning if it may be stale."""
    if pull.state != PullRequest.State.OPEN:
        return ""
    try:
        workspace = workspace_of(pull.project, release_connection)
        status = provider_for(pull, workspace).inspect(as_pull(pull))
        outside = examine(pull, status, workspace)
    except (GitError, TryLater, BadInput) as error:
        return f"{pull.branch} could not be checked, and may have moved since. {error}"
    with project_lock(pull.project):
        if current := if_unchanged(pull):
            sync_pull(current, outside)
    pull.refresh_from_db()
    if status.state == "open" and status.head != pull.head_sha:
        return f"{pull.branch} has moved on to {status.head[:12]}, which is not shown here."
    return ""


def refresh_below(task: Task, workspace: Workspace) -> None:
    """Update the PRs below a task whose branches have moved, before it is put on their heads."""
    below = Stacks(task.project).below(task) if task.stack_state else []
    heads = workspace.remote.listing().heads if below else {}
    for pull in below:
        if heads.get(pull.branch) != pull.head_sha:
            refresh(pull)


def if_unchanged(pull: PullRequest) -> PullRequest | None:
    """Read the PR again. Return None if its state or head has changed, or if it is being merged."""
    same = PullRequest.objects.filter(pk=pull.pk, state=pull.state, head_sha=pull.head_sha)
    current = same.first()
    return None if current and current.actions.cleared().exclude(landing="") else current


def examine(pull: PullRequest, status: PullStatus, workspace: Workspace) -> Outside:
    """Ask git what `sync_pull` needs to know, since no git may run under the project's lock."""
    if status.state == "merged":
        return _examine_merged(pull, status, workspace)
    opened_against = ""
    is_where_we_put_it = status.target == pull.opened_against or pull.carrying_sha
    if status.target != pull.target and (is_where_we_put_it or status.lost_its_base):
        opened_against, status = status.target, replace(status, target=pull.target)
    return Outside(status, _base_of(pull, status, workspace), opened_against)


def _examine_merged(pull: PullRequest, status: PullStatus, workspace: Workspace) -> Outside:
    if not workspace.has_commit(status.head):
        status = replace(status, head=pull.head_sha)
    below = (each for each in _unmerged_below(pull, set()) if each.target == status.target)
    came_along = [each for each in below if workspace.contains(status.head, each.head_sha)]
    if pull.provider_number is None:  # one that has an earlier merge of its own is found by that
        commit = status.merge_commit
        came_along = [
            p for p in came_along if merge_of(workspace, p.head_sha, commit) in ("", commit)
        ]
    return Outside(status, pull.base_sha, came_along=came_along)


def _unmerged_below(pull: PullRequest, seen: set[str]) -> Iterator[PullRequest]:
    """Yield the open and closed PRs that this one's head is built on, bottom first."""
    for task in pull.stacked_on:
        parent = None if task in seen else pull.project.pulls.filter(task=task).latest("pk")
        seen.add(task)
        if parent and parent.state != PullRequest.State.MERGED:
            yield from _unmerged_below(parent, seen)
            yield parent


def _base_of(pull: PullRequest, status: PullStatus, workspace: Workspace) -> str:
    is_same_target = status.target == pull.target
    is_the_same = status.head == pull.head_sha or pull.stacked_on  # a carry sees to a stack
    if status.state != "open" or (is_same_target and is_the_same):
        return pull.base_sha
    tip = workspace.fetch(status.target, workspace.remote.branches().tip(status.target))
    if is_same_target and dropped_commits(workspace, status.head, [pull.base_sha], tip):
        return pull.base_sha  # kept, so that the queue sees that the target was rewritten
    return next(iter(merge_bases(workspace, status.head, [tip])), pull.base_sha)


def sync_pull(pull: PullRequest, outside: Outside) -> bool:
    """Store a PR's status from its provider and return whether it changed.

    Needs the project lock.
    """
    status, task = outside.status, pull.task
    if task and task.merged_into_id:
        return False  # what counts now is the branch that it was merged into
    if status.state == "merged":
        _follow_merge(pull, outside)
        return True
    if status.state == "closed":
        return _follow_close(pull, status)
    if pull.opened_against != outside.opened_against:
        pull.opened_against = outside.opened_against
        pull.save(update_fields=["opened_against"])
    if status.head in (pull.head_sha, pull.carrying_sha) and status.target == pull.target:
        return False
    if task and task.status != Task.Status.IN_REVIEW:
        return False  # its agent is moving the branch, or will start from it
    if status.is_update and (pull.updating_sha, pull.target) == (pull.head_sha, status.target):
        _follow_update(pull, status.head, outside.base)
    else:
        _follow_move(pull, status, outside.base)
    return True


def _follow_close(pull: PullRequest, status: PullStatus) -> bool:
    """Return whether a person closed it. If the forge did, a carry opens it again."""
    if status.lost_its_base or pull.carry_cause == PullRequest.CarryCause.CLOSED:
        pull.carry_cause = PullRequest.CarryCause.CLOSED
        pull.save(update_fields=["carry_cause"])
        note_change()
        return False
    reason = "It was closed outside devorch, or its branch was deleted."
    lifecycle.reject_pull(pull, "pr_closed", reason)
    return True


def _follow_merge(pull: PullRequest, outside: Outside) -> None:
    status = outside.status
    if status.head != pull.head_sha:
        pull.head_sha, pull.head_proof = status.head, None
        pull.save(update_fields=["head_sha", "head_proof"])
    owners = pull.project.pulls.filter(branch=status.target).exclude(task=None).order_by("pk")
    owner = owners.last() if status.target != pull.target and pull.task else None
    if owner and owner.task:
        lifecycle.merge_into(pull, owner.task, status.merge_commit)
        return
    pull.target = status.target
    pull.save(update_fields=["target"])
    how = f" by {status.merged_by or 'a person'}, as part of {pull}"
    for below in outside.came_along:
        if current := if_unchanged(below):
            lifecycle.finish_without_merging(current, status.merge_commit, how)
    lifecycle.finish_pull(pull, status.merge_commit)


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
        if status.target == pull.target:  # most often by a merge of devorch's own
            pull.notice = f"{pull.branch} has new commits. An earlier approval no longer counts."
        pull.notice += " Promote again, so that its list of tasks is current."
    pull.add_caution(f"it {what}")
    pull.head_sha, pull.target, pull.base_sha = status.head, status.target, base
    pull.head_proof, pull.carrying_sha = None, ""
    pull.carry_cause = PullRequest.CarryCause.MOVED if pull.stacked_on else ""
    pull.save()
    note_change()
    emit_on(pull, "pr.moved", f"{pull}: {pull.notice}")
    propose_merge(pull)
    if pull.run and pull.needs_suite and not pull.proof:
        for action in pull.actions.pending():
            action.needs_proof = True
            action.save(update_fields=["needs_proof"])
            dispatch.send(Step.MERGE_WITH_SUITE, action.queue_id)
