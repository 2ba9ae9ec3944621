"""A person's yes or no."""

from django.contrib.auth.models import User
from django.utils import timezone

from devorch.accounts.roles import require
from devorch.actions.proposals import block_for, denial, judge
from devorch.backlog import transitions
from devorch.errors import NotFound, Refused
from devorch.lifecycle.events import emit
from devorch.models import Action, Agent, Project
from devorch.runtime import dispatch
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import sanitize
from policy import ActionType, Request, Verdict


def find_action(project: Project, number: int) -> Action:
    action = project.actions.filter(pk=number).first()
    if action is None:
        raise NotFound(f"{project} has no action {number}.")
    return action


def approve(user: User, action: Action) -> Action:
    with project_lock(action.project):
        action = _decide(user, action, Action.Status.APPROVED, "")
        if action.queue_id:
            dispatch.send("merge", action.queue_id)
        else:
            _check_not_forbidden(user, action)
            _resume(action)
    return action


def _check_not_forbidden(user: User, action: Action) -> None:
    """A rule may have been added while the request waited. The queue checks merges itself."""
    request = Request(ActionType(action.type), action.command, action.branch)
    decision = judge(action.project, action.agent, request, approver=user)
    if decision.verdict is Verdict.DENY:
        raise Refused(f"Policy now forbids it: {decision.reason}. Change that, or deny it.")


def deny(user: User, action: Action, reason: str = "") -> Action:
    with project_lock(action.project):
        action = _decide(user, action, Action.Status.DENIED, reason)
        if action.pull:
            why = f"The merge was denied: {denial(action)}"
            transitions.reject_pull(action.pull, "merge_denied", why, user)
        elif action.type == ActionType.TERMINAL:
            _resume(action)  # the model reads the reason
        elif action.task:
            transitions.block(transitions.lock_task(action.task), block_for(action))
    return action


def _decide(user: User, action: Action, status: Action.Status, note: str) -> Action:
    require(user, action.project, ActionType(action.type).required_role)
    decided = Action.objects.pending().filter(pk=action.pk)
    won = decided.update(
        status=status, decided_by=user, decided_at=timezone.now(), note=sanitize(note)
    )
    action.refresh_from_db()
    if not won:
        raise Refused(
            f"Action {action.pk} is no longer pending: it is {action.get_status_display()}."
        )
    sentence = f"{user} {status} the request to {action.description}. {note}"
    emit(
        action.project,
        f"action.{status}",
        sentence,
        task=action.task,
        agent=action.agent,
        actor=user,
    )
    return action


def _resume(action: Action) -> None:
    assert action.run
    waiting = Agent.objects.filter(pk=action.run.agent_id, status=Agent.Status.WAITING)
    waiting.update(status=Agent.Status.WORKING)
    dispatch.continue_run(action.run)
