"""An action's moves: proposed, decided, begun and over."""

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils import timezone

from devorch.errors import Refused
from devorch.lifecycle.moves import ActionMoves
from devorch.models import Action
from devorch.runtime.masking import sanitize
from policy import Ruling, Verdict

FIRST_STATUSES = {
    Verdict.DENY: Action.Status.DENIED,
    Verdict.REQUIRE_APPROVAL: Action.Status.PENDING,
    Verdict.AUTO_APPROVE: Action.Status.AUTO_APPROVED,
}


def create_action(ruling: Ruling, start: bool = False, **fields: object) -> Action:
    """Store an action. With `start`, an allowed one is stored as running, which saves a write."""
    starts_now = start and ruling.verdict is Verdict.AUTO_APPROVE
    return Action.objects.create(
        status=Action.Status.RUNNING if starts_now else FIRST_STATUSES[ruling.verdict],
        rule=sanitize(ruling.reason),
        decided_at=None if ruling.verdict is Verdict.REQUIRE_APPROVAL else timezone.now(),
        **fields,
    )


def decide_action(action: Action, user: User, *, approved: bool, note: str = "") -> None:
    """Approve or deny a pending action. If two people decide at once, the second is refused."""
    move = ActionMoves.APPROVE if approved else ActionMoves.DENY
    row = Action.objects.filter(pk=action.pk)
    won = move.apply(row, decided_by=user, decided_at=timezone.now(), note=sanitize(note))
    action.refresh_from_db()
    if not won:
        raise Refused(f"The request to {action.description} {_fate_of(action)}.")


def _fate_of(action: Action) -> str:
    if action.status == Action.Status.SUPERSEDED:
        cause = "the PR or its task has changed" if action.pull_id else "its run has ended"
        return f"no longer stands, since {cause}"
    verb = "denied" if action.status == Action.Status.DENIED else "approved"
    return f"was already {verb} by {action.decided_by or 'policy'}"


def start_action(action_id: int, **fields: object) -> bool:
    """Mark an action as running. Return False, and change nothing, if it is no longer allowed."""
    return bool(ActionMoves.START.apply(Action.objects.filter(pk=action_id), **fields))


def finish_action(action_id: int, *, failed: bool = False, **fields: object) -> None:
    move = ActionMoves.FAIL if failed else ActionMoves.EXECUTE
    move.apply(Action.objects.filter(pk=action_id), **fields)


def propose_again(merge: Action, reason: str, verdict: Verdict = Verdict.REQUIRE_APPROVAL) -> None:
    """Supersede a merge action with a copy, which by default a person must approve afresh."""
    supersede(Action.objects.filter(pk=merge.pk))
    kept = ("project_id", "type", "agent_id", "task_id", "pull_id", "queue_id", "branch", "sha")
    fields = {name: getattr(merge, name) for name in (*kept, "needs_proof")}
    create_action(Ruling(verdict, reason), False, **fields)


def supersede(actions: QuerySet[Action]) -> None:
    """Withdraw these actions. Raise Refused if one is a merge that is already being pushed."""
    if (Action.objects.open() & actions).exclude(landing="").exists():
        raise Refused(
            "Its merge is being pushed, and may have landed. Look again in a few seconds, or once "
            "the repository can be reached."
        )
    ActionMoves.SUPERSEDE.apply(actions)
