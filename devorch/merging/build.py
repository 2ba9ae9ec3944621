"""First: make the merge commit, in the workspace only."""

from dataclasses import dataclass

from devorch.execution import signatures
from devorch.execution.providers import as_pull
from devorch.merging.approval import confirm
from devorch.merging.outcomes import Conflict, TargetRewritten, Withdrawn
from devorch.merging.turn import Turn
from gitops.history import dropped_commits


@dataclass(frozen=True)
class Built:
    commit: str
    tree: str
    onto: str
    """The target's tip, which is the commit's first parent."""


def build(turn: Turn) -> Built | Conflict | TargetRewritten | Withdrawn:
    pull, workspace = turn.pull, turn.workspace
    status = turn.provider.inspect(as_pull(pull))  # after a crash, it may have landed already
    branches = workspace.remote.branches()
    if not confirm(turn, status, branches):
        return Withdrawn()
    workspace.fetch(pull.branch, branches.tip(pull.branch))
    return _merge_onto(turn, workspace.fetch(pull.target, branches.tip(pull.target)))


def _merge_onto(turn: Turn, onto: str) -> Built | Conflict | TargetRewritten:
    pull, action, workspace = turn.pull, turn.action, turn.workspace
    if dropped := dropped_commits(workspace, action.sha, [pull.base_sha], onto):
        return TargetRewritten(dropped)
    merged = workspace.merge(onto, action.sha)
    if merged.conflicts:
        return Conflict(merged.conflicts)
    message = f"Merge {pull}: {pull.title}\n\nApproved-by: {action.decided_by or action.rule}\n"
    parents = [onto, action.sha]
    if turn.is_approved and not turn.project.github_repo:
        commit = signatures.commit(
            turn.project, workspace, merged.tree, parents, message, task=pull.task
        )
    else:  # it is only tested: GitHub makes and signs its own
        commit = workspace.commit(merged.tree, parents, message)
    return Built(commit, merged.tree, onto)
