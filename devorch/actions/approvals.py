"""A person's yes or no."""

from django.contrib.auth.models import User

from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.actions.proposals import block_for, denial, judge
from devorch.errors import NotFound, Refused
from devorch.lifecycle.events import emit
from devorch.models import Action, Project
from devorch.runtime import dispatch
from devorch.runtime.locks import project_lock
from devorch.step_names import Step
from policy import ActionType, Request, Verdict


def find_action(project: Project, number: int) -> Action:
    action = project.actions.filter(pk=number).first()
    if action is None:
        raise NotFound(f"{project} has no action {number}.")
    return action


def approve(user: User, action: Action, note: str = "") -> Action:
    with project_lock(action.project):
        _decide(user, action, approved=True, note=note)
        if action.queue_id:
            dispatch.send(Step.MERGE, action.queue_id)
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
        _decide(user, action, approved=False, note=reason)
        if action.pull:
            why = f"The merge was denied: {denial(action)}"
            lifecycle.reject_pull(action.pull, "merge_denied", why, user)
        elif action.type == ActionType.TERMINAL:
            _resume(action)  # the model reads the reason
        elif action.task:
            lifecycle.block(lifecycle.lock_task(action.task), block_for(action))
    return action


def _decide(user: User, action: Action, *, approved: bool, note: str = "") -> None:
    require(user, action.project, ActionType(action.type).required_role)
    lifecycle.decide_action(action, user, approved=approved, note=note)
    decision = f"{user} {action.status} the request to {action.description}"
    if action.task and action.note.strip():
        action.task.notes.create(text=f"{decision}: {action.note}")
    emit(
        action.project,
        f"action.{action.status}",
        f"{decision}.",
        task=action.task,
        agent=action.agent,
        actor=user,
        pull=action.pull,
        details=note,
    )


def _resume(action: Action) -> None:
    assert action.run
    lifecycle.stop_waiting(action.run)
    dispatch.continue_run(action.run)
