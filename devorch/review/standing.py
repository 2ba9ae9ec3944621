"""Catching up with what happened to a pull request outside devorch."""

from devorch.backlog import transitions
from devorch.events import emit
from devorch.models import PullRequest, Task
from devorch.review.opening import propose_merge
from gitops.providers import Standing


def catch_up(pull: PullRequest, standing: Standing) -> bool:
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
        what = "moved to a new head" if standing.target == pull.target else "got a new target"
        pull.notice = f"It {what} outside devorch. An earlier approval no longer counts."
        pull.caution = ", and ".join(filter(None, [pull.caution, f"it {what}"]))[:300]
        pull.head_sha, pull.target = standing.head, standing.target
        pull.save(update_fields=["notice", "caution", "head_sha", "target"])
        emit(pull.project, "pr.moved", f"{pull}: {pull.notice}", task=pull.task)
        propose_merge(pull)
    return True
