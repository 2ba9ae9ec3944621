"""One batch of merges at a time for each target, tested before the target moves."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import TypeVar, assert_never

from django.utils import timezone

from devorch.execution.step_timing import timed_step
from devorch.execution.troubles import rate_limit, repository_trouble
from devorch.merging.batch import next_batch, suspect
from devorch.merging.build import Built, build
from devorch.merging.land import land
from devorch.merging.outcomes import (
    Conflict,
    Failed,
    Held,
    Interrupted,
    Landed,
    NeedsSuite,
    Outcome,
    Red,
    Retry,
    Suspect,
    TargetRed,
    Unknown,
    Waiting,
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
from gitops.providers import RateLimited, TryLater

logger = logging.getLogger(__name__)
T = TypeVar("T")
LONGEST_WAIT = timedelta(hours=2)  # for the provider's required checks


def merge_next(queue_id: int, may_run_suite: bool) -> None:
    due = MergeQueue.objects.with_work().filter(pk=queue_id)
    lease = Lease.acquire(due.select_related("project"))
    if lease is None:
        return
    queue = lease.row
    with lease, timed_step(queue.project, Step.MERGE, target=queue.target), suppress(LeaseLost):
        step, delay = Step.MERGE, 0.0
        if batch := next_batch(queue):
            outcome = Merge(lease, *batch).attempt(may_run_suite)
            step = Step.MERGE_WITH_SUITE if isinstance(outcome, NeedsSuite) else Step.MERGE
            delay = _pause_after(outcome, batch[0], queue)
        retry_on_disconnect(lambda: lease.release(delay, attempts=0))
        # After the release, or an approval that came in the meantime could find the lease held.
        if queue.actions.queued().exists():
            dispatch.send(step, queue_id, delay=delay or None)


def _next_in(queue: MergeQueue) -> Action | None:
    return queue.actions.queued().in_queue_order().first()


def _pause_after(outcome: Outcome, action: Action, queue: MergeQueue) -> float:
    """One PR's trouble does not delay those that have had none."""
    following = _next_in(queue) if isinstance(outcome, Waiting | Retry) else None
    if following is None or following.put_off_at is None:
        return 0
    return back_off(action.attempts if isinstance(outcome, Retry) else MAX_ATTEMPTS)


class Merge:
    """One attempt at a batch. Each of its PRs gets an outcome of its own."""

    def __init__(self, lease: Lease[MergeQueue], action: Action, *others: Action) -> None:
        self._turns = [Turn(lease, each) for each in (action, *others)]

    def attempt(self, may_run_suite: bool) -> Outcome:
        """Returns the outcome of those that were tested together, or else of the last PR."""
        turns = self._turns
        if turns[1:] and not may_run_suite and any(turn.pull.needs_suite for turn in turns):
            return NeedsSuite()
        stack: list[Built] = []
        outcome: Outcome = Interrupted()
        for turn in turns:
            match started := self._start(turn, stack, may_run_suite):
                case Built():
                    stack.append(started)
                case _:
                    outcome = started
                    retry_on_disconnect(partial(record, turn, outcome))
        return _finish(stack, may_run_suite) if stack else outcome

    def _start(self, turn: Turn, stack: list[Built], may_run_suite: bool) -> Built | Outcome:
        action = turn.action
        action.attempts += 1  # counted first, so that one that kills its worker counts too
        turn.action_row.update(attempts=action.attempts)
        if action.attempts > MAX_ATTEMPTS:
            last = action.result or "Its worker died each time."
            return Failed(f"{MAX_ATTEMPTS} attempts failed. {last}")
        if not turn.is_approved:
            return _guarded(turn, lambda: test_head(turn, may_run_suite))
        built = _guarded(turn, lambda: build(turn, stack[-1] if stack else None))
        # What it conflicts with may never land, so that is for the next batch to find out.
        return Interrupted() if stack and isinstance(built, Conflict) else built


def _finish(stack: list[Built], may_run_suite: bool) -> Outcome:
    top = stack[-1]
    outcome = _guarded(top.turn, lambda: _test_and_land(stack, may_run_suite))
    if stack[1:] and isinstance(outcome, Red | Unknown | Failed):
        outcome = Suspect()

    def store() -> None:
        with top.turn.fenced():
            if isinstance(outcome, Suspect):
                suspect([built.turn.action for built in stack])
            for built in stack:
                is_below_top = isinstance(outcome, Landed) and built is not top
                record(built.turn, Landed(built.commit) if is_below_top else outcome)

    retry_on_disconnect(store)
    return outcome


def _test_and_land(stack: list[Built], may_run_suite: bool) -> Outcome:
    match tested := test(stack, may_run_suite):
        case Red() | TargetRed() | Unknown() | NeedsSuite() | Retry():
            return tested
        case Green():
            return land(stack, tested)
        case _:
            assert_never(tested)


def _guarded(turn: Turn, part: Callable[[], T]) -> T | Outcome:
    """The one place where errors from outside become outcomes."""
    action = turn.action
    try:
        return part()
    except RateLimited as limit:
        return Held(rate_limit(limit), may_have_landed=bool(action.landing))
    except TryLater as reason:
        if timezone.now() - (action.decided_at or action.created_at) > LONGEST_WAIT:
            return Failed(f"It still could not be merged after {LONGEST_WAIT}. {reason}")
        return Waiting(str(reason))
    except HandOff:
        return Interrupted()
    except LeaseLost:
        raise
    except Exception as error:
        if isinstance(error, GitError) and (
            trouble := repository_trouble(turn.project, turn.lease.check)
        ):
            return Held(trouble)
        logger.warning("Attempt %s at %s failed.", action.attempts, turn.pull, exc_info=error)
        return Retry(str(error), may_have_landed=True)
