"""First: make a PR's merge commit, in the workspace only."""

from dataclasses import dataclass

from devorch.execution import signatures
from devorch.merging import on_forge
from devorch.merging.approval import confirm, look_at
from devorch.merging.outcomes import Conflict, Failed, TargetRewritten, Withdrawn
from devorch.merging.turn import Turn
from gitops.checkout_update import settle_updates
from gitops.history import dropped_commits
from gitops.inert import inert


@dataclass(frozen=True)
class Built:
    turn: Turn
    commit: str
    tree: str
    onto: str
    """The commit's first parent: the target's tip, or the merge before it in its batch."""


def build(
    turn: Turn, below: Built | None
) -> Built | Conflict | Failed | TargetRewritten | Withdrawn:
    pull, workspace = turn.pull, turn.workspace
    settle_updates(workspace.root)  # an earlier attempt may have been killed
    # Asked first, or one that merges in between would seem to have been dropped.
    is_enqueued = on_forge.is_enqueued(turn)
    seen = look_at(turn)
    branches = workspace.remote.branches()
    if not confirm(seen, branches):
        return Withdrawn()
    if on_forge.was_enqueued(turn):
        return on_forge.wait_in_queue(turn, is_enqueued)
    workspace.fetch(pull.branch, branches.tip(pull.branch))
    onto = below.commit if below else workspace.fetch(pull.target, branches.tip(pull.target))
    return _merge_onto(turn, onto)


def _merge_onto(turn: Turn, onto: str) -> Built | Conflict | TargetRewritten:
    pull, action, workspace = turn.pull, turn.action, turn.workspace
    if dropped := dropped_commits(workspace, action.sha, [pull.base_sha], onto):
        return TargetRewritten(dropped)
    merged = workspace.merge(onto, action.sha)
    if merged.conflicts:
        return Conflict(merged.conflicts)
    approver = str(action.decided_by or action.rule)
    message = f"Merge {pull}: {inert(pull.title)}\n\nApproved-by: {inert(approver)}\n"
    parents = [onto, action.sha]
    if turn.is_approved and pull.provider_number is None:
        commit = signatures.commit(
            turn.project, workspace, merged.tree, parents, message, task=pull.task
        )
    else:  # it is only tested: the forge makes and signs its own
        commit = workspace.commit(merged.tree, parents, message)
    return Built(turn, commit, merged.tree, onto)
