"""Catching up with what happened to a pull request outside devorch."""

from devorch import dispatch
from devorch.backlog import transitions
from devorch.database import release_connection
from devorch.errors import BadInput
from devorch.events import emit
from devorch.execution.equipment import workspace_of
from devorch.locking import changing
from devorch.models import PullRequest, Task
from devorch.review.opening import propose_merge
from devorch.review.providers import as_pull, provider_of
from gitops.errors import GitError
from gitops.history import dropped_commits, merge_bases
from gitops.providers import NotYet, Standing
from gitops.workspace import Workspace


def refresh(pull: PullRequest) -> str:
    """Before a PR is shown. Returns a warning if what is stored may still be out of date."""
    if pull.state != PullRequest.State.OPEN:
        return ""
    try:
        workspace = workspace_of(pull.project, release_connection)
        standing = provider_of(pull.project, workspace).inspect(as_pull(pull))
        base = base_of(pull, standing, workspace)
    except (GitError, NotYet, BadInput) as error:
        return f"{pull.branch} could not be checked, and may have moved since. {error}"
    with changing(pull.project):
        if current := if_unchanged(pull):
            catch_up(current, standing, base)
    pull.refresh_from_db()
    if standing.state == "open" and standing.head != pull.head_sha:
        return f"{pull.branch} has moved on to {standing.head[:12]}, which is not shown here."
    return ""


def if_unchanged(pull: PullRequest) -> PullRequest | None:
    """Its present row, unless it changed here since it was read, or is being merged."""
    same = PullRequest.objects.filter(pk=pull.pk, state=pull.state, head_sha=pull.head_sha)
    current = same.first()
    return None if current and current.actions.cleared().exclude(landing="") else current


def base_of(pull: PullRequest, standing: Standing, workspace: Workspace) -> str:
    """The commit from which the diff of the PR's head, as it stands, is to be shown."""
    is_same_target = standing.target == pull.target
    if standing.state != "open" or (is_same_target and standing.head == pull.head_sha):
        return pull.base_sha
    tip = workspace.fetch(standing.target, workspace.remote.branches().tip(standing.target))
    if is_same_target and dropped_commits(workspace, standing.head, [pull.base_sha], tip):
        return pull.base_sha  # by which the queue will see that the target was rewritten
    return next(iter(merge_bases(workspace, standing.head, [tip])), pull.base_sha)


def catch_up(pull: PullRequest, standing: Standing, base: str = "") -> bool:
    """Call under the project's lock. Returns whether the PR was other than we thought."""
    if standing.state == "merged":
        transitions.finish_pull(pull, standing.merge_commit)
    elif standing.state == "closed":
        reason = "It was closed outside devorch, or its branch was deleted."
        transitions.reject_pull(pull, "pr_closed", reason)
    elif (standing.head, standing.target) == (pull.head_sha, pull.target):
        return False
    elif pull.task and pull.task.status != Task.Status.IN_REVIEW:
        return False  # its agent is moving the branch, or will start from it
    else:
        _follow_move(pull, standing, base or pull.base_sha)
    return True


def _follow_move(pull: PullRequest, standing: Standing, base: str) -> None:
    what = "moved to a new head" if standing.target == pull.target else "got a new target"
    pull.notice = f"It {what} outside devorch. An earlier approval no longer counts."
    pull.add_caution(f"it {what}")
    pull.head_sha, pull.target, pull.base_sha = standing.head, standing.target, base
    pull.head_proof = None
    pull.save(update_fields=["notice", "caution", "head_sha", "target", "base_sha", "head_proof"])
    emit(pull.project, "pr.moved", f"{pull}: {pull.notice}", task=pull.task)
    propose_merge(pull)
    if pull.run and pull.needs_suite and not pull.proof:
        for action in pull.actions.pending():
            action.needs_proof = True
            action.save(update_fields=["needs_proof"])
            dispatch.send("merge_with_suite", action.queue_id)
