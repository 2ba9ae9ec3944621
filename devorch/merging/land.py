"""Last: move the target to the top of the merges that were tested, in one push."""

from devorch.execution.providers import as_pull
from devorch.execution.recipes import recipe_of
from devorch.merging import on_forge
from devorch.merging.approval import confirm, look_at
from devorch.merging.build import Built
from devorch.merging.outcomes import ChecksRed, Failed, Landed, Retry, Withdrawn
from devorch.merging.test import Green
from gitops.errors import BranchMoved, PushRejected


def land(stack: list[Built], green: Green) -> Landed | Withdrawn | Retry | Failed | ChecksRed:
    """If one of them was withdrawn, none lands: the others were tested only with it."""
    top, turn = stack[-1], stack[-1].turn
    sightings = [look_at(built.turn) for built in stack]
    branches = turn.workspace.remote.branches()
    with turn.fenced():
        confirmed = [confirm(seen, branches) for seen in sightings]
        if not all(confirmed):
            return Withdrawn()
        for built in stack:  # from here on, nobody can withdraw it
            built.turn.action_row.update(landing=built.commit)
    if green.recipe and green.recipe != recipe_of(turn.project):
        return Retry("The project's set-up or test command changed while the merge was tested.")
    turn.lease.check()
    try:
        if turn.is_on_forge:
            return on_forge.merge(turn, top.commit, was_tested=bool(green.recipe))
        return Landed(turn.provider.merge(as_pull(turn.pull), top.commit, stack[0].onto))
    except BranchMoved as error:
        return Retry(str(error))
    except PushRejected as error:
        return Failed(str(error))
