"""What each outcome means for the merge's action, its PR and its task."""

from typing import assert_never

from django.db.models import F
from django.utils import timezone

from agents.proof.verdict import PROOF, Proof, Refusal
from agents.text import bullets
from devorch import lifecycle
from devorch.execution import holds
from devorch.lifecycle.events import emit_on
from devorch.merging import outcomes
from devorch.merging.turn import Turn
from devorch.review import checks
from devorch.review.integration import hand_to_agent
from devorch.review.opening import body_of_head, propose_merge
from devorch.review.promotion import rebase_advice
from devorch.runtime.masking import sanitize

NOT_AN_ATTEMPT = {"attempts": F("attempts") - 1}


def record(turn: Turn, outcome: outcomes.Outcome) -> None:
    with turn.fenced():
        if turn.action_row.exists():
            _follow_up(turn, outcome)


def _follow_up(turn: Turn, outcome: outcomes.Outcome) -> None:
    pull, action = turn.pull, turn.action_row
    match outcome:
        case outcomes.Landed(commit):
            action.update(result="")
            lifecycle.finish_pull(pull, commit)
        case outcomes.Withdrawn() | outcomes.Suspect():
            action.update(landing="", **NOT_AN_ATTEMPT)
        case outcomes.NeedsSuite() | outcomes.Interrupted():
            action.update(**NOT_AN_ATTEMPT)
        case outcomes.Held(trouble, may_have_landed):
            action.update(landing=F("landing") if may_have_landed else "", **NOT_AN_ATTEMPT)
            holds.start(turn.project, trouble)
        case outcomes.Waiting(reason):
            if turn.action.result != sanitize(reason):
                emit_on(pull, "pr.waiting", f"{pull}: {reason}")
            _put_off(turn, reason, landing="", **NOT_AN_ATTEMPT)
        case outcomes.Retry(error, may_have_landed):
            _put_off(turn, error, landing=F("landing") if may_have_landed else "")
        case outcomes.TargetRed(reason):
            _fail(turn, reason)
        case outcomes.Failed(reason) if turn.is_approved:
            _fail(turn, reason)
        case outcomes.Failed(reason):
            _store_head_verdict(turn, Refusal("not_run", reason))
        case outcomes.HeadTested(verdict):
            _store_head_verdict(turn, verdict)
        case outcomes.Conflict(files):
            evidence = f"Conflicting files:\n{bullets(files)}"
            _send_back(turn, f"{pull} conflicts with {pull.target}.", evidence)
        case outcomes.Red(evidence):
            _send_back(turn, f"{pull} is not green once merged with {pull.target}.", evidence)
        case outcomes.ChecksRed(reason, report):
            action.update(result=sanitize(reason), landing="")
            if not checks.act(pull, report):
                _fail(turn, reason)
        case outcomes.Unknown(caution, reason):
            pull.add_caution(caution)
            _explain(turn, f"Once merged with {pull.target}, {caution}. {reason}")
            propose_merge(pull)
        case outcomes.TargetRewritten(dropped):
            _start_over(turn, dropped)
        case _:
            assert_never(outcome)


def _put_off(turn: Turn, reason: str, **fields: object) -> None:
    """Others may go first. It is built and tested again when its turn comes round."""
    turn.action_row.update(
        put_off_at=timezone.now(), is_suspect=False, result=sanitize(reason), **fields
    )


def _explain(turn: Turn, notice: str) -> None:
    turn.pull.notice = sanitize(notice)
    turn.pull.save(update_fields=["notice", "caution"])
    turn.action_row.update(result=turn.pull.notice, landing="")


def _fail(turn: Turn, reason: str) -> None:
    pull = turn.pull
    _explain(turn, reason)
    lifecycle.finish_action(turn.action.pk, failed=True)
    emit_on(pull, "action.failed", f"{pull} was not merged.", reason)
    propose_merge(pull, caution="the last attempt to merge it failed")


def _send_back(turn: Turn, reason: str, evidence: str) -> None:
    if task := turn.pull.task:
        _explain(turn, f"{reason}\n{evidence}")
        lifecycle.send_back(lifecycle.lock_task(task), reason, evidence)
    elif turn.pull.is_catch_up:
        _explain(turn, f"{reason}\n{evidence}")
        hand_to_agent(turn.pull, reason, evidence)
    else:
        _fail(turn, f"{reason}\n{evidence}")


def _start_over(turn: Turn, dropped: list[str]) -> None:
    pull = turn.pull
    if pull.is_catch_up:
        _explain(turn, f"{pull.target} was rewritten.")
        lifecycle.close_pull(pull, pull.notice)
        return
    if pull.task is None:
        _fail(turn, rebase_advice(pull.branch, pull.target, dropped))
        return
    reason = (
        f"{pull.target} was rewritten, and the merge would bring back {dropped[0][:12]}. The "
        f"task's own change is carried onto the new {pull.target}, to be proved and approved again."
    )
    _explain(turn, reason)
    lifecycle.requeue(lifecycle.lock_task(pull.task))
    emit_on(pull, "task.returned", f"{pull}: {reason}")


def _store_head_verdict(turn: Turn, verdict: Proof | Refusal) -> None:
    pull = turn.pull
    head = f"Its new head, {pull.head_sha[:12]},"
    if isinstance(verdict, Proof):
        pull.head_proof, pull.body = PROOF.to_data(verdict), body_of_head(pull, verdict)
        pull.add_caution(verdict.caution)
        pull.notice = f"{head} was pushed outside devorch, and is green: {verdict.headline}."
    else:
        pull.add_caution("its new head is not green")
        pull.notice = sanitize(f"{head} is not green.\n{verdict.message}")
    pull.save(update_fields=["head_proof", "body", "caution", "notice"])
    turn.action_row.update(needs_proof=False, attempts=0, put_off_at=None, result="")
    emit_on(pull, "pr.head_tested", f"{pull}: {pull.notice.splitlines()[0]}")
