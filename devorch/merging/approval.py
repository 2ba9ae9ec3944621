"""Whether merges are still allowed. Asked before each is built, and again as they land."""

from dataclasses import dataclass, replace

from devorch import lifecycle
from devorch.actions.proposals import judge
from devorch.execution.providers import as_pull
from devorch.merging.turn import Turn
from devorch.review.integration import brings_in_dropped_commit, drop_catch_up
from devorch.review.opening import merge_request, propose_merge
from devorch.review.outside_changes import base_of, catch_up
from gitops.providers import PullStatus
from gitops.remote import Branches
from policy import Verdict


@dataclass(frozen=True)
class Sighting:
    """A PR as its provider has it now."""

    turn: Turn
    status: PullStatus
    base: str
    brings_in_dropped_commit: bool


def look_at(turn: Turn) -> Sighting:
    status, ours = turn.provider.inspect(as_pull(turn.pull)), turn.action.landing
    workspace = turn.workspace
    # After a crash, it may have landed already, under the merges of others in its batch.
    may_be_ours = status.state == "merged" and ours and workspace.has_commit(status.merge_commit)
    if may_be_ours and workspace.contains(status.merge_commit, ours):
        status = replace(status, merge_commit=ours)
    base = base_of(turn.pull, status, workspace)
    return Sighting(turn, status, base, brings_in_dropped_commit(turn.pull, workspace))


def confirm(seen: Sighting, branches: Branches) -> bool:
    """If it is no longer allowed, it is proposed anew."""
    turn = seen.turn
    with turn.fenced():
        if not lifecycle.start_action(turn.action.pk, landing=""):
            return False
        turn.project.note_default_branch(branches)
        if catch_up(turn.pull, seen.status, seen.base):
            return False
        if seen.brings_in_dropped_commit and turn.pull.task:
            drop_catch_up(turn.pull.task)
            return False
        if not _is_allowed(turn):
            propose_merge(turn.pull)
            return False
        return True


def _is_allowed(turn: Turn) -> bool:
    action, pull = turn.action_row.get(), turn.pull
    if (action.sha, action.branch) != (pull.head_sha, pull.target):
        return False
    verdict = judge(turn.project, action.agent, merge_request(pull), action.decided_by).verdict
    return verdict is not Verdict.DENY if action.decided_by else verdict is Verdict.AUTO_APPROVE
