"""One merge at a time for each target, tested before the target moves."""

import logging
from contextlib import suppress
from datetime import timedelta
from typing import assert_never

from django.db.models import F
from django.utils import timezone

from devorch.execution.step_timing import timed_step
from devorch.execution.troubles import repository_trouble
from devorch.merging.build import Built, build
from devorch.merging.land import land
from devorch.merging.outcomes import (
    Conflict,
    Failed,
    Held,
    Interrupted,
    NeedsSuite,
    Outcome,
    Red,
    Retry,
    TargetRewritten,
    Unknown,
    Waiting,
    Withdrawn,
)
from devorch.merging.records import record
from devorch.merging.test import Green, test, test_head
from devorch.merging.turn import Turn
from devorch.models import Action, MergeQueue
from devorch.runtime import dispatch
from devorch.runtime.database import retry_on_disconnect
from devorch.runtime.leases import MAX_ATTEMPTS, HandOff, Lease, LeaseLost, back_off
from devorch.step_names import Step
from gitops.errors import GitError
from gitops.providers import TryLater

logger = logging.getLogger(__name__)
LONGEST_WAIT = timedelta(hours=2)  # for the provider's required checks
QUEUE_ORDER = (
    "-landing",  # one that was cut off may have landed, and cannot be withdrawn until that is known
    F("put_off_at").asc(nulls_first=True),
    F("decided_at").asc(nulls_last=True),
)


def merge_next(queue_id: int, may_run_suite: bool) -> None:
    due = MergeQueue.objects.with_work().filter(pk=queue_id)
    lease = Lease.acquire(due.select_related("project"))
    if lease is None:
        return
    queue = lease.row
    with lease, timed_step(queue.project, Step.MERGE, target=queue.target), suppress(LeaseLost):
        step, delay = Step.MERGE, 0.0
        if action := _next_in(queue):
            outcome = Merge(lease, action).attempt(may_run_suite)
            step = Step.MERGE_WITH_SUITE if isinstance(outcome, NeedsSuite) else Step.MERGE
            delay = _pause_after(outcome, action, queue)
        retry_on_disconnect(lambda: lease.release(delay, attempts=0))
        # After the release, or an approval that came in the meantime could find the lease held.
        if queue.actions.queued().exists():
            dispatch.send(step, queue_id, delay=delay or None)


def _next_in(queue: MergeQueue) -> Action | None:
    return queue.actions.queued().order_by(*QUEUE_ORDER).first()


def _pause_after(outcome: Outcome, action: Action, queue: MergeQueue) -> float:
    """One PR's trouble does not delay those that have had none."""
    if isinstance(outcome, Waiting) and outcome.seconds:
        return outcome.seconds
    following = _next_in(queue) if isinstance(outcome, Waiting | Retry) else None
    if following is None or following.put_off_at is None:
        return 0
    return back_off(action.attempts if isinstance(outcome, Retry) else MAX_ATTEMPTS)


class Merge:
    def __init__(self, lease: Lease[MergeQueue], action: Action) -> None:
        self._turn = Turn(lease, action)

    def attempt(self, may_run_suite: bool) -> Outcome:
        turn, action = self._turn, self._turn.action
        action.attempts += 1  # counted first, so that one that kills its worker counts too
        turn.action_row.update(attempts=action.attempts)
        outcome = self._outcome(may_run_suite)
        if isinstance(outcome, Retry):
            logger.warning("Attempt %s at %s failed: %s", action.attempts, turn.pull, outcome.error)
        retry_on_disconnect(lambda: record(turn, outcome))
        return outcome

    def _outcome(self, may_run_suite: bool) -> Outcome:
        """The one place where errors from outside become outcomes."""
        turn, action = self._turn, self._turn.action
        if action.attempts > MAX_ATTEMPTS:
            last = action.result or "Its worker died each time."
            return Failed(f"{MAX_ATTEMPTS} attempts failed. {last}")
        try:
            return (_merge if turn.is_approved else test_head)(turn, may_run_suite)
        except TryLater as reason:
            if timezone.now() - (action.decided_at or action.created_at) > LONGEST_WAIT:
                return Failed(f"It still could not be merged after {LONGEST_WAIT}. {reason}")
            return Waiting(str(reason), reason.seconds)
        except HandOff:
            return Interrupted()
        except LeaseLost:
            raise
        except Exception as error:
            if isinstance(error, GitError) and (
                trouble := repository_trouble(turn.project, turn.lease.check)
            ):
                return Held(trouble)
            logger.warning("%s met an error.", turn.pull, exc_info=error)
            return Retry(str(error), may_have_landed=True)


def _merge(turn: Turn, may_run_suite: bool) -> Outcome:
    match built := build(turn):
        case Conflict() | TargetRewritten() | Withdrawn():
            return built
        case Built():
            match tested := test(turn, built, may_run_suite):
                case Red() | Failed() | Unknown() | NeedsSuite() | Retry():
                    return tested
                case Green():
                    return land(turn, built, tested)
                case _:
                    assert_never(tested)
        case _:
            assert_never(built)
