"""Approving and denying actions, and the warnings that a person must see first."""

from django.contrib.auth.models import User

from agents.proof.verdict import read_proof
from agents.text import first_few
from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.actions.proposals import block_for, denial, judge
from devorch.errors import NotFound, Refused
from devorch.lifecycle.events import emit
from devorch.models import Action, Project, PullRequest
from devorch.runtime import dispatch
from devorch.runtime.locks import project_lock
from devorch.step_names import Step
from policy import ActionType, Request, Verdict

LONGEST_TICKED_COMMAND = 120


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


def doubts_about(pull: PullRequest) -> list[str]:
    """Return what a person must look into before they approve this PR's present head."""
    proof, caution = read_proof(pull.proof), pull.caution
    doubts = ["Its head has no proof"]
    if proof:
        doubts = [f"{each.title}: {each.verdict}" for each in proof.findings if each.needs_person]
        caution = caution.removeprefix(proof.caution).removeprefix(", and ")
    if caution:
        doubts.append(f"Take care: {' '.join(caution.split())}")
    if pull.failing:
        doubts.append("Checks fail on its head")
    return doubts


def approval_warning(action: Action) -> str:
    """Return the warning that a person must see before they approve the action, or ""."""
    if action.pull:
        return " ".join(f"{doubt}." for doubt in doubts_about(action.pull))
    if action.type == ActionType.GIT_PUSH:
        return "A push can run the code that it contains."
    if odd := sorted({f"U+{ord(each):04X}" for each in action.command if not each.isascii()}):
        return f"The command has characters that may be hidden or misread: {first_few(odd)}."
    if "\n" in action.command or len(action.command) > LONGEST_TICKED_COMMAND:
        return "The command is long, or has several lines."
    return ""


def approve_as_shown(user: User, action: Action, note: str = "", warning: str = "") -> Action:
    """Approve the action, or raise Refused if it has a warning that the user was not shown."""
    require(user, action.project, ActionType(action.type).required_role)
    with project_lock(action.project):
        action.refresh_from_db()
        due = approval_warning(action) if action.status == Action.Status.PENDING else ""
        if due not in ("", warning):
            raise Refused(
                f"The request to {action.description} needs a closer look. {due} "
                "Open it, and approve it there."
            )
        return approve(user, action, note)


def _check_not_forbidden(user: User, action: Action) -> None:
    """Raise Refused if a rule that was added while the request waited now forbids it."""
    request = Request(ActionType(action.type), action.command, action.branch)
    ruling = judge(action.project, action.agent, request, approver=user)
    if ruling.verdict is Verdict.DENY:
        raise Refused(f"Policy now forbids it: {ruling.reason}. Change that, or deny it.")


def deny(user: User, action: Action, reason: str = "") -> Action:
    with project_lock(action.project):
        _decide(user, action, approved=False, note=reason)
        if action.pull:
            why = f"The merge was denied: {denial(action)}"
            lifecycle.reject_pull(action.pull, "merge_denied", why, user)
        elif action.type == ActionType.TERMINAL:
            _resume(action)  # the agent is told the reason, and works on
        elif action.task:
            lifecycle.block(lifecycle.lock_task(action.task), block_for(action))
    return action


def _decide(user: User, action: Action, *, approved: bool, note: str = "") -> None:
    require(user, action.project, ActionType(action.type).required_role)
    record_decision(user, action, approved=approved, note=note)


def record_decision(user: User, action: Action, *, approved: bool, note: str = "") -> None:
    """Store the decision of a user who may make it. Needs the project's lock."""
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
