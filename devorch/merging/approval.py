"""Whether a merge is still allowed. Asked before it is built, and again as it lands."""

from devorch import lifecycle
from devorch.actions.proposals import judge
from devorch.merging.turn import Turn
from devorch.review.opening import merge_request, propose_merge
from devorch.review.outside_changes import base_of, catch_up
from gitops.providers import PullStatus
from gitops.remote import Branches
from policy import Verdict


def confirm(turn: Turn, status: PullStatus, branches: Branches, landing: str = "") -> bool:
    """If it is not, it is proposed anew. Once `landing` is stored, nobody can withdraw it."""
    base = base_of(turn.pull, status, turn.workspace)
    with turn.fenced():
        if not lifecycle.start_action(turn.action.pk, landing=""):
            return False
        turn.project.note_default_branch(branches)
        if catch_up(turn.pull, status, base):
            return False
        if not _is_allowed(turn):
            propose_merge(turn.pull)
            return False
        turn.action_row.update(landing=landing)
        return True


def _is_allowed(turn: Turn) -> bool:
    action, pull = turn.action_row.get(), turn.pull
    if (action.sha, action.branch) != (pull.head_sha, pull.target):
        return False
    verdict = judge(turn.project, action.agent, merge_request(pull), action.decided_by).verdict
    return verdict is not Verdict.DENY if action.decided_by else verdict is Verdict.AUTO_APPROVE
