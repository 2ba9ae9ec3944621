"""Last: move the target to the merge that was tested."""

from devorch.execution.providers import as_pull
from devorch.execution.recipes import recipe_of
from devorch.merging.approval import confirm
from devorch.merging.build import Built
from devorch.merging.outcomes import Failed, Landed, Retry, Withdrawn
from devorch.merging.test import Green
from devorch.merging.turn import Turn
from gitops.errors import BranchMoved, PushRejected


def land(turn: Turn, built: Built, green: Green) -> Landed | Withdrawn | Retry | Failed:
    status = turn.provider.inspect(as_pull(turn.pull))
    if not confirm(turn, status, turn.workspace.remote.branches(), landing=built.commit):
        return Withdrawn()
    if green.recipe and green.recipe != recipe_of(turn.project):
        return Retry("The project's set-up or test command changed while the merge was tested.")
    turn.lease.check()
    try:
        return Landed(turn.provider.merge(as_pull(turn.pull), built.commit))
    except BranchMoved as error:
        return Retry(str(error))
    except PushRejected as error:
        return Failed(str(error))
