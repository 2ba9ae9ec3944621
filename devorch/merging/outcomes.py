"""The ways in which an attempt to merge a PR can end, and what `record` stores for each."""

from dataclasses import dataclass
from typing import assert_never

from django.db.models import F
from django.utils import timezone

from agents.proof.verdict import PROOF, Proof, Refusal
from agents.text import bullets
from devorch import holds, lifecycle
from devorch.execution.starts import Obstacle
from devorch.forges import checks
from devorch.forges.checks import FailedChecks
from devorch.holds import Trouble
from devorch.lifecycle.events import emit, emit_on
from devorch.merging.attempt import Attempt
from devorch.models import Task
from devorch.review.integration import hand_to_agent
from devorch.review.opening import body_of_head, propose_merge
from devorch.review.promotion import rebase_advice
from devorch.runtime.dispatch import Route
from devorch.runtime.locks import note_change
from devorch.runtime.masking import sanitize

ADVICE = "project.contested_file"  # a kind of event
NOT_AN_ATTEMPT = {"attempts": F("attempts") - 1}


@dataclass(frozen=True)
class Landed:
    commit: str


@dataclass(frozen=True)
class Withdrawn:
    """The PR's approval no longer counts, or it waits for a parent. The others go on without it."""


@dataclass(frozen=True)
class Conflict:
    files: list[str]
    is_with_sibling: bool = False
    """Whether another task's PR has changed one of these files since."""
    ahead: Task | None = None
    """The last task in the line for these files, if there is one."""
    advice: str = ""
    """A remedy for a file that keeps conflicting."""


@dataclass(frozen=True)
class Contested:
    """The PR would make those in a line conflict again, so it goes to the end of that line."""

    files: list[str]
    ahead: Task


@dataclass(frozen=True)
class TargetRewritten:
    """The merge would bring in commits that were dropped from the target, or are a parent's."""

    dropped: list[str]


@dataclass(frozen=True)
class NeedsSuite:
    """A suite must run. That happens in a step of its own, so that it delays no quick step."""


@dataclass(frozen=True)
class Red:
    evidence: str


@dataclass(frozen=True)
class ChecksRed:
    """A check that the forge requires has failed."""

    reason: str
    report: FailedChecks


@dataclass(frozen=True)
class Inconclusive:
    """The suite is green, but with an `unknown` finding that no person has accepted."""

    caution: str
    reason: str


@dataclass(frozen=True)
class ForgeNotReady:
    """The forge cannot merge the PR yet, as while its checks are running."""

    reason: str


@dataclass(frozen=True)
class Retry:
    """This attempt failed, and another may succeed."""

    error: str
    may_have_landed: bool = False


@dataclass(frozen=True)
class Failed:
    """The merge failed through no fault of the work.

    A person fixes the cause and approves again.
    """

    reason: str


@dataclass(frozen=True)
class TargetRed:
    """The target fails in the same way without the merge, so no PR in the batch is to blame."""

    reason: str


@dataclass(frozen=True)
class Interrupted:
    """The worker is stopping, or another PR must go first. This does not count as an attempt."""


@dataclass(frozen=True)
class PassedOn:
    """Another worker has the room, the key or the program for it. This is no attempt either."""

    route: Route


@dataclass(frozen=True)
class Suspect:
    """The PR's batch failed. The batch is halved until the PR that fails is alone."""


@dataclass(frozen=True)
class RepositoryUnreachable:
    """The repository is out of reach. The approval stands until it is back."""

    trouble: Trouble
    may_have_landed: bool = True


@dataclass(frozen=True)
class HeadTested:
    """The proof or refusal of a commit that a person pushed to the PR."""

    verdict: Proof | Refusal


@dataclass(frozen=True)
class Carried:
    """The PR is on its parents' present heads. `carrying.py` has stored that."""


@dataclass(frozen=True)
class CannotCarry:
    """The PR's task needs a run. That calls the model if there is `evidence`."""

    reason: str
    evidence: str = ""


@dataclass(frozen=True)
class Obstructed:
    obstacle: Obstacle


Outcome = (
    Landed
    | Withdrawn
    | Conflict
    | Contested
    | TargetRewritten
    | NeedsSuite
    | Red
    | ChecksRed
    | Inconclusive
    | ForgeNotReady
    | Retry
    | Failed
    | TargetRed
    | Interrupted
    | PassedOn
    | Suspect
    | RepositoryUnreachable
    | HeadTested
    | Carried
    | CannotCarry
    | Obstructed
)


def record(attempt: Attempt, outcome: Outcome) -> None:
    with attempt.fenced():
        if attempt.action_row.exists():
            _follow_up(attempt, outcome)


def _follow_up(attempt: Attempt, outcome: Outcome) -> None:
    pull, action = attempt.pull, attempt.action_row
    match outcome:
        case Landed(commit):
            action.update(result="")
            lifecycle.finish_pull(pull, commit)
        case Withdrawn() | Suspect():
            action.update(landing="", **NOT_AN_ATTEMPT)
        case NeedsSuite() | Interrupted() | PassedOn():
            action.update(**NOT_AN_ATTEMPT)
        case RepositoryUnreachable(trouble, may_have_landed):
            action.update(landing=F("landing") if may_have_landed else "", **NOT_AN_ATTEMPT)
            holds.start(attempt.project, trouble)
        case ForgeNotReady(reason):
            if attempt.action.result != sanitize(reason) or not attempt.action.waiting_since:
                action.update(waiting_since=timezone.now())
                emit_on(pull, "pr.waiting", f"{pull}: {reason}")
            _put_off(attempt, reason, landing="", **NOT_AN_ATTEMPT)
        case Retry(error, may_have_landed):
            _put_off(attempt, error, landing=F("landing") if may_have_landed else "")
        case TargetRed(reason):
            _fail(attempt, reason)
        case Carried():
            action.update(attempts=0, put_off_at=None, result="", is_suspect=False)
        case Obstructed(obstacle):
            action.update(**NOT_AN_ATTEMPT)
            obstacle.store(attempt.task)
        case CannotCarry(reason, evidence):
            _leave_to_a_run(attempt, reason, evidence)
        case Failed(reason) if attempt.is_carry:
            _leave_to_a_run(attempt, f"{pull} could not be carried. {reason}")
        case Failed(reason) if attempt.is_approved:
            _fail(attempt, reason)
        case Failed(reason):
            _store_head_verdict(attempt, Refusal("not_run", reason))
        case HeadTested(verdict):
            _store_head_verdict(attempt, verdict)
        case Conflict():
            _follow_conflict(attempt, outcome)
        case Contested(files, ahead):
            action.update(**NOT_AN_ATTEMPT)
            lifecycle.join_line(attempt.task, files, ahead)
            sentence = f"{pull} lands after {ahead}, which is being corrected in the same files."
            emit_on(pull, "pr.waiting", sentence, bullets(files))
        case Red(evidence):
            reason = f"{pull} is not green once merged with {pull.target}."
            _send_back(attempt, reason, evidence, is_red=True)
        case ChecksRed(reason, report):
            action.update(result=sanitize(reason), landing="")
            if not checks.apply(pull, report):
                _fail(attempt, reason)
        case Inconclusive(caution, reason):
            pull.add_caution(caution)
            _explain(attempt, f"Once merged with {pull.target}, {caution}. {reason}")
            propose_merge(pull)
        case TargetRewritten(dropped):
            _start_over(attempt, dropped)
        case _:
            assert_never(outcome)


def _put_off(attempt: Attempt, reason: str, **fields: object) -> None:
    """Move the merge to the back of the queue, where it will be built and tested again."""
    attempt.action_row.update(
        put_off_at=timezone.now(), is_suspect=False, result=sanitize(reason), **fields
    )


def _explain(attempt: Attempt, notice: str) -> None:
    attempt.pull.notice = sanitize(notice)
    attempt.pull.save(update_fields=["notice", "caution"])
    attempt.action_row.update(result=attempt.pull.notice, landing="")


def _fail(attempt: Attempt, reason: str) -> None:
    pull = attempt.pull
    _explain(attempt, reason)
    lifecycle.finish_action(attempt.action.pk, failed=True)
    lifecycle.leave_line(pull)
    emit_on(pull, "action.failed", f"{pull} was not merged.", reason)
    propose_merge(pull, caution="the last attempt to merge it failed")


def _follow_conflict(attempt: Attempt, conflict: Conflict) -> None:
    pull, task = attempt.pull, attempt.pull.task
    reason = f"{pull} conflicts with {pull.target}."
    evidence = f"Conflicting files:\n{bullets(conflict.files)}"
    if task is None or task.brings_in:
        _send_back(attempt, reason, evidence)
        return
    if conflict.ahead:
        reason += f" It is corrected on top of {conflict.ahead}, so that both can land."
    _send_back(attempt, reason, evidence, counts=not conflict.is_with_sibling)
    lifecycle.join_line(task, conflict.files, conflict.ahead)
    if conflict.advice:
        emit(attempt.project, ADVICE, conflict.advice)


def _leave_to_a_run(attempt: Attempt, reason: str, evidence: str = "") -> None:
    """Requeue the task of a PR that the queue cannot carry. That is none of its corrections."""
    _explain(attempt, f"{reason}\n{evidence}".strip())
    lifecycle.requeue(lifecycle.lock_task(attempt.task), evidence and f"{reason}\n{evidence}")
    cost = "" if evidence else ", which needs no model call for finished work"
    then = f"It goes back to its agent{cost}. Its merge will need a new approval."
    sentence, task, pull = f"{reason} {then}", attempt.task, attempt.pull
    emit(attempt.project, "task.returned", sentence, task=task, pull=pull, evidence=evidence)


def _send_back(
    attempt: Attempt, reason: str, evidence: str, counts: bool = True, is_red: bool = False
) -> None:
    if task := attempt.pull.task:
        _explain(attempt, f"{reason}\n{evidence}")
        task = lifecycle.lock_task(task)
        lifecycle.send_back(task, reason, evidence, counts=counts, is_red=is_red)
    elif attempt.pull.is_catch_up:
        _explain(attempt, f"{reason}\n{evidence}")
        hand_to_agent(attempt.pull, reason, evidence)
    else:
        _fail(attempt, f"{reason}\n{evidence}")


def _start_over(attempt: Attempt, dropped: list[str]) -> None:
    pull = attempt.pull
    if pull.is_catch_up:
        _explain(attempt, f"{pull.target} was rewritten.")
        lifecycle.close_pull(pull, pull.notice)
        return
    if pull.task is None:
        _fail(attempt, rebase_advice(pull.branch, pull.target, dropped))
        return
    cause = f"{pull.target} was rewritten, and the merge would bring back {dropped[0][:12]}"
    if pull.task.built_on:
        cause = f"The merge would bring in {dropped[0][:12]}, which is not this task's own"
    reason = (
        f"{cause}. The task's own change is carried onto the present {pull.target}, to be proved "
        "and approved again."
    )
    _explain(attempt, reason)
    lifecycle.requeue(lifecycle.lock_task(pull.task))
    emit_on(pull, "task.returned", f"{pull}: {reason}")


def _store_head_verdict(attempt: Attempt, verdict: Proof | Refusal) -> None:
    pull = attempt.pull
    head = f"Its new head, {pull.head_sha[:12]},"
    if isinstance(verdict, Proof):
        pull.head_proof, pull.body = PROOF.to_data(verdict), body_of_head(pull, verdict)
        pull.add_caution(verdict.caution)
        pull.notice = f"{head} was pushed outside devorch, and is green: {verdict.headline}."
    else:
        pull.add_caution("its new head is not green")
        pull.notice = sanitize(f"{head} is not green.\n{verdict.message}")
    pull.save(update_fields=["head_proof", "body", "caution", "notice"])
    attempt.action_row.update(needs_proof=False, attempts=0, put_off_at=None, result="")
    note_change()  # others may now build on it
    emit_on(pull, "pr.head_tested", f"{pull}: {pull.notice.splitlines()[0]}")
