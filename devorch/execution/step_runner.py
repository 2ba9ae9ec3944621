"""Runs one step under the run's lease. When it stops, the run waits, retries, is held or blocks."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db.models import QuerySet

from agents.account import MoneyInUse
from agents.failures import ModelFailure, ModelUnfit, NoAccess, Outage, PromptTooLong
from agents.recipe import SetupFailed
from agents.unfit import WINDOW_REMEDY
from devorch import holds, lifecycle
from devorch.adapters.repository import workspace_of
from devorch.errors import BadInput
from devorch.execution import model_probe
from devorch.execution.claims import may_work
from devorch.execution.proofs import base_red
from devorch.execution.rescue import save_last_writes
from devorch.execution.run_context import AwaitsApproval, RunContext
from devorch.execution.starts import Obstacle
from devorch.execution.task_changes import retry_if_changed
from devorch.holds import Held, Trouble
from devorch.holds.causes import (
    is_low_on_disk,
    low_disk,
    model_trouble,
    rate_limit,
    repository_trouble,
    spent_cap,
)
from devorch.lifecycle import TaskBlocked
from devorch.lifecycle.events import emit
from devorch.models import Hold, Project, Run, StepTime, Task
from devorch.models.statements import increase, prepared
from devorch.money import ledger
from devorch.money.caps import CapSpent
from devorch.run_settings import settings_for_task, settings_of, settings_of_run
from devorch.runtime import dispatch, logs
from devorch.runtime.database import release_connection, retry_on_disconnect
from devorch.runtime.leases import MAX_ATTEMPTS, HandOff, Lease, LeaseLost, back_off
from devorch.runtime.masking import masking_for, sanitize
from devorch.runtime.placement import PassOn
from gitops.errors import GitError
from gitops.providers import RateLimited, TryLater

logger = logging.getLogger(__name__)

FIX_AND_UNBLOCK = "Fix the cause, then unblock the task. Any work so far is saved."
TOO_LONG = (
    "Shorten the task, or choose a model with a larger window. If you host this one: "
    f"{WINDOW_REMEDY} Then unblock the task. Any work so far is saved."
)


def run_step(run_id: int, step: Run.Step, body: Callable[[RunContext], None]) -> bool:
    """Run the step if it is still due, and return whether the next step should follow."""
    due = _due(run_id, step)
    lease = Lease.take(due[0]) if due else None
    if lease is None:
        return False
    ctx = RunContext(lease)
    with lease, timed_step(ctx.project, step, agent=ctx.agent, run=run_id):
        try:
            with masking_for(ctx.project, ctx.run.base_commit):
                _attempt(ctx, body)
        except LeaseLost:
            logger.info("The run was ended or taken over. This worker's late write is refused.")
            if Run.objects.filter(pk=run_id, step=Run.Step.WORK).exclude(ended_at=None).exists():
                save_last_writes(ctx.task, workspace_of(ctx.project, release_connection))
        except Exception as stop:
            with masking_for(ctx.project, ctx.run.base_commit):  # `prepare` may have set the base
                _handle_stop(ctx, stop)
        else:
            return True
    return False


@prepared
def _due(run_id: int, step: Run.Step) -> QuerySet[Run]:
    due = Run.objects.movable().filter(may_work("agent__"), Run.is_free(), pk=run_id, step=step)
    return due.select_related("project", "task", "agent")


def _attempt(ctx: RunContext, body: Callable[[RunContext], None]) -> None:
    if ctx.run.reserved_micros:  # its worker died in mid-call
        with ctx.fenced():
            ledger.forfeit(ctx.run)
    if ctx.run.attempts > MAX_ATTEMPTS:
        reason = f"Its worker died {MAX_ATTEMPTS} times in a row at the step `{ctx.run.step}`."
        advice = "Look in the worker's log, and in the kernel's for a lack of memory."
        raise TaskBlocked("crashed", Task.Origin.INFRA, reason, FIX_AND_UNBLOCK, advice)
    holds.raise_if_held(ctx.run)
    try:
        body(ctx)
    except RateLimited as limit:
        raise rate_limit(limit) from limit
    except ModelFailure as failure:
        raise model_probe.classify_failure(ctx, failure) from None
    except SetupFailed as error:
        if is_low_on_disk():
            raise low_disk(needs_person=False) from error
        raise
    except (GitError, TryLater, OSError) as error:
        if trouble := _wider_trouble(ctx):
            raise trouble from error
        raise


def _wider_trouble(ctx: RunContext) -> Trouble | None:
    """Return the trouble, such as a full disk, that would have failed every other task too."""
    if is_low_on_disk():
        return low_disk(needs_person=False)
    return repository_trouble(Project.objects.get(pk=ctx.project.pk), ctx.lease.check)


def _handle_stop(ctx: RunContext, stop: Exception) -> None:
    def write() -> None:
        with ctx.fenced():
            ledger.forfeit(ctx.run)
            _follow_up(ctx, stop)

    try:
        retry_on_disconnect(write)
    except LeaseLost:
        logger.info("The run was ended or taken over before this could be stored: %r", stop)


def _follow_up(ctx: RunContext, stop: Exception) -> None:
    run = ctx.run
    match stop:
        case AwaitsApproval() if run.actions.pending().exists():
            ctx.lease.release(attempts=0)
            lifecycle.await_approval(run)
        case AwaitsApproval():  # decided in the meantime
            _again(ctx, 0, attempts=0)
        case PassOn():
            _pass_on(ctx, stop.route)
        case HandOff():
            _again(ctx, stop.delay, attempts=max(0, run.attempts - 1))
        case MoneyInUse():
            _again(ctx, back_off(2), attempts=max(0, run.attempts - 1))
        case Obstacle():
            lifecycle.requeue(lifecycle.lock_task(ctx.task))
            stop.store(ctx.task)
        case base_red.BaseIsRed():
            base_red.block(ctx, stop)
        case TaskBlocked():
            _block(ctx, stop)
        case SetupFailed():
            next_step = f"{FIX_AND_UNBLOCK} `devorch doctor` tries the set-up, as does Manage."
            why = TaskBlocked("setup_failed", Task.Origin.INFRA, str(stop), next_step, stop.output)
            _block(ctx, why)
        case Held():
            _wait_for(ctx, stop.hold)
        case Trouble():
            _hold(ctx, stop)
        case CapSpent():
            _hold(ctx, spent_cap(ctx.project, stop))
        case BadInput():
            _hold(ctx, Trouble(Hold.Cause.SETUP, str(stop)))
        case NoAccess() | ModelUnfit():
            _hold(ctx, model_trouble(stop, ctx.project, run.model))
        case Outage():
            if not run.outages:
                sentence = f"{ctx.agent} will try again. {stop}"
                emit(ctx.project, "dev.retrying", sentence, task=ctx.task, agent=ctx.agent)
            ctx.lease.write(outages=run.outages + 1)
            _hold(ctx, model_trouble(stop, ctx.project, run.model))
        case ModelFailure():
            next_step = TOO_LONG if isinstance(stop, PromptTooLong) else FIX_AND_UNBLOCK
            _block(ctx, TaskBlocked("model_error", Task.Origin.MODEL, str(stop), next_step))
        case _:
            _retry_or_block(ctx, stop)


def _retry_or_block(ctx: RunContext, error: Exception) -> None:
    run = ctx.run
    logger.warning("Attempt %s failed.", run.attempts, exc_info=error)
    if run.attempts < MAX_ATTEMPTS:
        wait = error.seconds if isinstance(error, TryLater) else 0
        _again(ctx, max(wait, back_off(run.attempts)), last_error=sanitize(str(error)))
        return
    first_line = str(error).partition("\n")[0]
    reason = f"The step `{run.step}` failed {MAX_ATTEMPTS} times: {first_line}"
    diagnosis = f"Last failure:\n{type(error).__name__}: {error}"
    _block(
        ctx,
        TaskBlocked(f"{run.step}_failed", Task.Origin.INFRA, reason, FIX_AND_UNBLOCK, diagnosis),
    )


def _again(ctx: RunContext, delay: float, **fields: object) -> None:
    ctx.lease.release(delay, **fields)
    dispatch.continue_run(ctx.run, delay or None)


def _block(ctx: RunContext, why: TaskBlocked) -> None:
    # A budget that an outage used up does not count towards pausing the agent.
    is_outage = why.code == "budget_exceeded" and why.origin == Task.Origin.INFRA
    if not retry_if_changed(ctx.run, task := lifecycle.lock_task(ctx.task), why):
        lifecycle.block(task, why, trips_breaker=not is_outage)


def _pass_on(ctx: RunContext, route: dispatch.Route) -> None:
    ctx.lease.release(attempts=max(0, ctx.run.attempts - 1))
    dispatch.continue_run(ctx.run, route=route)


def _hold(ctx: RunContext, trouble: Trouble) -> None:
    if trouble.may_be_local and (route := ctx.placement.decline(trouble.reason)):
        _pass_on(ctx, route)
        return
    if trouble.cause == Hold.Cause.SETUP:
        trouble.reason = trouble.subject = ctx.placement.why_nobody_can(trouble.reason)
    _wait_for(ctx, holds.start(ctx.project, trouble, ctx.run))


def _wait_for(ctx: RunContext, hold: Hold) -> None:
    run = ctx.run
    may_end = run.step in Run.BEFORE_DELIVERY
    # A person may change the model or the base, and a run keeps those it started with.
    must_end = may_end and hold.needs_person and not _is_worth_keeping(run, hold)
    if may_end and _spares_other_tasks(run, hold):
        others = run.agent.tasks.in_focus().claimable()
        if must_end or (hold.announced and others.exists()):
            lifecycle.requeue(task := lifecycle.lock_task(ctx.task))
            holds.set_aside(task, hold)
            return
    if must_end:
        lifecycle.requeue(lifecycle.lock_task(ctx.task))
    else:
        # The run whose call failed comes back last, so that no one task pays for every retry.
        delay = back_off(hold.failures) + back_off(1) if hold.failures_cost_money else 0
        _again(ctx, delay if run.outages else 0, attempts=max(0, run.attempts - 1))
    holds.pause(ctx.agent, hold)


def _spares_other_tasks(run: Run, hold: Hold) -> bool:
    """Return whether the trouble may lie only in a model or an engine that is not its module's."""
    usual = settings_of(run.project, run.task.module)
    if not run.needs_proof or settings_of_run(run) == usual:
        return False
    if hold.cause in (Hold.Cause.SETUP, Hold.Cause.DAILY_BUDGET):
        return hold.needs_person
    is_of_a_model = hold.cause in (Hold.Cause.OUTAGE, Hold.Cause.ACCOUNT, *Hold.LIFTED_BY_A_PERSON)
    return is_of_a_model and not holds.covering([hold], run.agent, usual.model, None)


def _is_worth_keeping(run: Run, hold: Hold) -> bool:
    if not run.turns:
        return False
    if run.task.is_planning:  # its conversation is all the work that it has
        return run.model == settings_for_task(run.task).model
    if hold.cause == Hold.Cause.UNFIT:  # the run's own conversation may not fit, once it is fixed
        return hold.subject != run.model
    if hold.cause != Hold.Cause.ACCOUNT:
        return hold.cause in (Hold.Cause.REPOSITORY, Hold.Cause.DISK, Hold.Cause.OVERRUN)
    # Restart only once, or an account that refuses large calls pays for the first turns forever.
    has_begun_anew = run.task.runs.filter(outcome=Run.Outcome.RELEASED, turns__gt=0).exists()
    return has_begun_anew and run.model == settings_for_task(run.task).model


@contextmanager
def timed_step(project: Project, step: str, **facts: object) -> Iterator[None]:
    started = time.monotonic()
    with logs.about(project=project, **facts, step=step):
        yield
        seconds = time.monotonic() - started
        logger.info("Took %.2f s.", seconds)
        totals: dict[str, int | str] = {"project_id": project.pk, "step": step}
        while not increase(StepTime, totals, count=1, seconds=seconds):
            project.step_times.get_or_create(step=step)
