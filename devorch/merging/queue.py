"""One batch of merges at a time for each target, tested before the target moves."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import TypeVar, assert_never

from django.utils import timezone

from devorch.errors import BadInput
from devorch.execution.step_runner import timed_step
from devorch.holds.causes import rate_limit, repository_trouble
from devorch.merging.attempt import Attempt, needs_carry
from devorch.merging.carrying import carry_pull
from devorch.merging.outcomes import (
    Conflict,
    Contested,
    Failed,
    ForgeNotReady,
    Inconclusive,
    Interrupted,
    Landed,
    NeedsSuite,
    Outcome,
    PassedOn,
    Red,
    RepositoryUnreachable,
    Retry,
    Suspect,
    TargetRed,
    record,
)
from devorch.merging.stages import Built, Green, NoSuiteNeeded, build, land, test, test_head
from devorch.models import Action, MergeQueue, Task
from devorch.runtime import dispatch
from devorch.runtime.database import retry_on_disconnect
from devorch.runtime.leases import MAX_ATTEMPTS, HandOff, Lease, LeaseLost, back_off
from devorch.runtime.masking import masking_for, sanitize
from devorch.runtime.placement import PassOn
from devorch.stacks import Stacks
from devorch.step_names import Step
from gitops.errors import GitError
from gitops.providers import Enqueued, RateLimited, TryLater

logger = logging.getLogger(__name__)
T = TypeVar("T")
LONGEST_WAIT = timedelta(hours=2)  # for one thing on the forge, such as a required check
# Each attempt that fails for no known reason counts against every PR in its batch.
ATTEMPTS_BEFORE_GOING_ALONE = 2


def merge_next(queue_id: int, may_run_suite: bool) -> None:
    due = MergeQueue.objects.with_work().filter(pk=queue_id)
    lease = Lease.acquire(due.select_related("project"))
    if lease is None:
        return
    queue = lease.row
    with lease, timed_step(queue.project, Step.MERGE, target=queue.target), suppress(LeaseLost):
        step, delay, route = Step.MERGE, 0.0, None
        if batch := next_batch(queue):
            with masking_for(queue.project):
                outcome = Batch(lease, *batch).run(may_run_suite)
            route = outcome.route if isinstance(outcome, PassedOn) else None
            if isinstance(outcome, NeedsSuite) or (route and may_run_suite):
                step = Step.MERGE_WITH_SUITE
            delay = _pause_after(outcome, batch[0], queue)
        retry_on_disconnect(lambda: lease.release(delay, attempts=0))
        # Check after the release: a step sent for a new approval may have found the lease taken.
        if queue.actions.queued().exists():
            dispatch.send(step, queue_id, delay=delay or None, route=route)


def _next_in(queue: MergeQueue) -> Action | None:
    return queue.actions.queued().in_queue_order().first()


def _pause_after(outcome: Outcome, action: Action, queue: MergeQueue) -> float:
    """Return the seconds to wait before the next batch: 0 unless the next merge was put off."""
    following = _next_in(queue) if isinstance(outcome, ForgeNotReady | Retry) else None
    if following is None or following.put_off_at is None:
        return 0
    return back_off(action.attempts if isinstance(outcome, Retry) else MAX_ATTEMPTS)


class Batch:
    """One attempt at a batch. Each of its PRs gets an outcome of its own."""

    def __init__(self, lease: Lease[MergeQueue], action: Action, *others: Action) -> None:
        self._attempts = [Attempt(lease, each) for each in (action, *others)]

    def run(self, may_run_suite: bool) -> Outcome:
        """Build, test and land the batch. If no merge is built, return the last PR's outcome."""
        attempts = self._attempts
        if (
            attempts[1:]
            and not may_run_suite
            and any(attempt.pull.needs_suite for attempt in attempts)
        ):
            return NeedsSuite()
        merges: list[Built] = []
        outcome: Outcome = Interrupted()
        for attempt in attempts:
            match started := self._start(attempt, merges, may_run_suite):
                case Built():
                    merges.append(started)
                case _:
                    outcome = started
                    retry_on_disconnect(partial(record, attempt, outcome))
        return _finish(merges, may_run_suite) if merges else outcome

    def _start(self, attempt: Attempt, merges: list[Built], may_run_suite: bool) -> Built | Outcome:
        action = attempt.action
        action.attempts += 1  # counted first, so that one that kills its worker counts too
        attempt.action_row.update(attempts=action.attempts)
        if action.attempts > MAX_ATTEMPTS:
            last = action.result or "Its worker died each time."
            return Failed(f"{MAX_ATTEMPTS} attempts failed. {last}")
        if attempt.is_carry:
            return _catching_errors(attempt, lambda: carry_pull(attempt, may_run_suite))
        if not attempt.is_approved:
            return _catching_errors(attempt, lambda: test_head(attempt, may_run_suite))
        built = _catching_errors(attempt, lambda: build(attempt, merges))
        # The conflict may be with a PR in this batch that never lands, so retry in the next batch.
        return Interrupted() if merges and isinstance(built, Conflict | Contested) else built


def _finish(merges: list[Built], may_run_suite: bool) -> Outcome:
    top = merges[-1]
    outcome = _catching_errors(top.attempt, lambda: _test_and_land(merges, may_run_suite))
    if merges[1:] and isinstance(outcome, Red | Inconclusive | Failed):
        outcome = Suspect()

    def store() -> None:
        with top.attempt.fenced():
            if isinstance(outcome, Suspect):
                mark_suspects([built.attempt.action for built in merges])
            for built in merges:
                is_below_top = isinstance(outcome, Landed) and built is not top
                record(built.attempt, Landed(built.commit) if is_below_top else outcome)

    retry_on_disconnect(store)
    return outcome


def _test_and_land(merges: list[Built], may_run_suite: bool) -> Outcome:
    match tested := test(merges, may_run_suite):
        case Red() | TargetRed() | Inconclusive() | NeedsSuite() | Retry():
            return tested
        case Green() | NoSuiteNeeded():
            return land(merges, tested)
        case _:
            assert_never(tested)


def _catching_errors(attempt: Attempt, part: Callable[[], T]) -> T | Outcome:
    """Run one stage, and turn an error from git or the forge into an outcome."""
    action = attempt.action
    try:
        return part()
    except RateLimited as limit:
        return RepositoryUnreachable(rate_limit(limit), may_have_landed=bool(action.landing))
    except TryLater as reason:
        # The forge's own queue has its own time limit.
        is_same = action.result == sanitize(str(reason)) and not isinstance(reason, Enqueued)
        if is_same and timezone.now() - (action.waiting_since or timezone.now()) > LONGEST_WAIT:
            return Failed(f"It still could not be merged after {LONGEST_WAIT}. {reason}")
        return ForgeNotReady(str(reason))
    except PassOn as move:
        return PassedOn(move.route)
    except HandOff:
        return Interrupted()
    except LeaseLost:
        raise
    except Exception as error:
        is_of_git = isinstance(error, GitError)
        trouble = repository_trouble(attempt.project, attempt.lease.check) if is_of_git else None
        may_be_local = trouble.may_be_local if trouble else isinstance(error, BadInput)
        if may_be_local and (route := attempt.placement.decline(str(error))):
            return PassedOn(route)
        if trouble:
            return RepositoryUnreachable(trouble)
        logger.warning("Attempt %s at %s failed.", action.attempts, attempt.pull, exc_info=error)
        return Retry(str(error), may_have_landed=True)


def next_batch(queue: MergeQueue) -> list[Action]:
    """Return up to `merge_batch` queued merges, or half of a red batch. Never waits for more."""
    size = queue.project.batch_size
    queued = list(queue.actions.queued().in_queue_order().select_related("pull", "task")[:size])
    if not queued or _goes_alone(queued[0]):
        return queued[:1]
    children = _approved_children(queue)
    together = [each for each in queued if not (_goes_alone(each) or each in children)]
    if not together:  # a child that may have landed, which is looked at by itself
        return queued[:1]
    if suspects := [action for action in together if action.is_suspect]:
        suspects = _with_children(suspects, [each for each in children if each.is_suspect])
        return suspects[: max(1, len(suspects) // 2)]
    # A stack is one batch however high it is, unless `merge_batch` is set.
    return _with_children(together, children)[: queue.project.merge_batch]


def _approved_children(queue: MergeQueue) -> list[Action]:
    waiting = queue.actions.cleared().filter(task__stack_state=Task.StackState.WAITS)
    return [] if queue.project.forge else list(waiting.select_related("task").order_by("pk"))


def _with_children(batch: list[Action], children: list[Action]) -> list[Action]:
    """Add those `children` whose parents are all in the batch, each after its parents."""
    if not children:
        return batch
    stacks = Stacks(batch[0].project)
    while ready := [each for each in children if each not in batch and _fits(each, batch, stacks)]:
        batch = [*batch, *ready]
    return batch


def _fits(child: Action, batch: list[Action], stacks: Stacks) -> bool:
    assert child.task
    parents = {parent.pk for parent in stacks.parents(child.task)}
    is_ready = not (stacks.is_outdated(child.task) or _goes_alone(child))
    return is_ready and parents <= {action.task_id for action in batch}


def mark_suspects(batch: list[Action]) -> None:
    """Mark the merges of a red batch as suspects, and clear all earlier suspects."""
    ids = [action.pk for action in batch]
    Action.objects.filter(queue=batch[0].queue_id, is_suspect=True).update(is_suspect=False)
    Action.objects.filter(pk__in=ids).update(is_suspect=True)


def _goes_alone(action: Action) -> bool:
    is_approved = action.status != Action.Status.PENDING
    has_no_task = action.task_id is None  # a promotion or a catch-up, which has rules of its own
    keeps_failing = action.attempts >= ATTEMPTS_BEFORE_GOING_ALONE
    return not is_approved or has_no_task or keeps_failing or needs_carry(action)
