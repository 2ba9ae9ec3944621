"""Seeing an approved merge through."""

from devorch.errors import Refused
from devorch.execution import holds
from devorch.models import Action, Hold, PullRequest, Task
from devorch.operations.watching import watching
from devorch.runtime.locks import project_lock


def await_merge(action: Action, pull: PullRequest) -> str:
    """Returns the good news, or raises Refused with the reason."""
    unfinished = Action.objects.open().filter(pk=action.pk)
    unreachable = pull.project.holds.filter(cause=Hold.Cause.REPOSITORY)
    with project_lock(pull.project):
        for hold in unreachable.all():  # it may have been mended since it was last tried
            holds.lift(hold)
    lasting = unreachable.filter(needs_person=True)
    with watching(pull.project, with_agents=False) as watch:
        watch.wait_until(lambda: not unfinished.exists() or lasting.exists())
    if unfinished.exists() and (held := lasting.first()):
        raise Refused(f"{pull} is approved, and waits. {held.reason}")
    action.refresh_from_db()
    pull.refresh_from_db()
    if pull.state == PullRequest.State.MERGED:
        return f"Merged {pull} into {pull.target} as {pull.merge_sha[:12]}."
    reason = action.result or pull.notice or (pull.task.blocked_reason if pull.task else "")
    if pull.task and pull.task.status != Task.Status.IN_REVIEW and not pull.task.blocked:
        reason += "\nThe task is back with its agent, which `devorch run` sets to work."
    raise Refused(f"{pull} was not merged. {reason}")
