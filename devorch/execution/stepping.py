"""Running one step of a run under its lease, and what follows from each way that it can stop."""

import logging
from collections.abc import Callable

from agents.failures import ModelFailure, NoAccess, Outage
from agents.recipe import SetupFailed
from devorch import dispatch, ledger
from devorch.backlog import transitions
from devorch.backlog.transitions import Block
from devorch.database import persistently
from devorch.errors import BadInput
from devorch.events import emit
from devorch.execution import holds
from devorch.execution.claims import is_low_on_disk, low_disk, served
from devorch.execution.holds import Held, Trouble
from devorch.execution.observing import observed
from devorch.execution.troubles import model_trouble, repository_trouble
from devorch.execution.workbench import AwaitsApproval, Workbench
from devorch.leases import MAX_ATTEMPTS, HandOff, Lease, LeaseLost, back_off
from devorch.masking import clean
from devorch.models import Agent, Hold, Project, Run, Task
from gitops.errors import GitError
from gitops.providers import NotYet

logger = logging.getLogger(__name__)

BEFORE_DELIVERY = (Run.Step.PREPARE, Run.Step.WORK)
MEND_AND_UNBLOCK = "Way on:\nMend the cause, then unblock the task. Any work so far is saved."


def run_step(run_id: int, step: Run.Step, body: Callable[[Workbench], None]) -> bool:
    """Returns whether the chain goes on."""
    due = Run.objects.movable().filter(served(), pk=run_id, step=step)
    lease = Lease.acquire(due.select_related("project", "task", "agent"))
    if lease is None:
        return False
    bench = Workbench(lease)
    with lease, observed(bench.project, step, agent=bench.agent, run=run_id):
        try:
            _attempt(bench, body)
        except LeaseLost:
            logger.info("The run was ended or taken over. This worker's late write is refused.")
        except Exception as stop:
            _settle(bench, stop)
        else:
            return True
    return False


def _attempt(bench: Workbench, body: Callable[[Workbench], None]) -> None:
    if bench.run.held_micros:
        with bench.fenced():
            ledger.forfeit(bench.run)
    if bench.run.attempts > MAX_ATTEMPTS:
        reason = f"Its worker died {MAX_ATTEMPTS} times in a row at the step `{bench.run.step}`."
        advice = "Look in the worker's log, and in the kernel's for a lack of memory."
        raise Block("crashed", Task.Origin.INFRA, reason, f"{advice}\n\n{MEND_AND_UNBLOCK}")
    holds.stop_if_held(bench.run)
    try:
        body(bench)
    except (GitError, NotYet, OSError) as error:
        if trouble := _wider_trouble(bench):
            raise trouble from error
        raise


def _wider_trouble(bench: Workbench) -> Trouble | None:
    """Whether every other task would have failed too."""
    if is_low_on_disk():
        return low_disk(needs_person=False)
    return repository_trouble(Project.objects.get(pk=bench.project.pk), bench.lease.check)


def _settle(bench: Workbench, stop: Exception) -> None:
    def write() -> None:
        with bench.fenced():
            ledger.forfeit(bench.run)
            _follow_up(bench, stop)

    try:
        persistently(write)
    except LeaseLost:
        logger.info("The run was ended or taken over before this could be stored: %r", stop)


def _follow_up(bench: Workbench, stop: Exception) -> None:
    run = bench.run
    match stop:
        case AwaitsApproval() if run.actions.pending().exists():
            bench.lease.release(attempts=0)
            Agent.objects.filter(pk=run.agent_id).update(status=Agent.Status.WAITING)
        case AwaitsApproval():  # decided in the meantime
            _again(bench, 0, attempts=0)
        case HandOff():
            _again(bench, stop.delay, attempts=max(0, run.attempts - 1))
        case Block():
            _block(bench, stop)
        case SetupFailed():
            diagnosis = f"{stop.output}\n\n{MEND_AND_UNBLOCK} `devorch doctor` tries the set-up."
            _block(bench, Block("setup_failed", Task.Origin.INFRA, str(stop), diagnosis.strip()))
        case Held():
            _wait_for(bench, stop.hold)
        case Trouble():
            _hold(bench, stop)
        case ledger.CapSpent():
            _hold(bench, Trouble(Hold.Cause.BUDGET, str(stop), subject=str(stop.cap)))
        case BadInput():
            _hold(bench, Trouble(Hold.Cause.SETUP, str(stop), subject=str(stop)))
        case NoAccess():
            _hold(bench, model_trouble(stop, run.model))
        case Outage():
            if not run.outages:
                sentence = f"{bench.agent} will try again. {stop}"
                emit(bench.project, "dev.retrying", sentence, task=bench.task, agent=bench.agent)
            bench.lease.write(outages=run.outages + 1)
            _hold(bench, model_trouble(stop, run.model))
        case ModelFailure():
            _block(bench, Block("model_error", Task.Origin.MODEL, str(stop), MEND_AND_UNBLOCK))
        case _:
            _retry_or_block(bench, stop)


def _retry_or_block(bench: Workbench, error: Exception) -> None:
    run = bench.run
    logger.warning("Attempt %s failed.", run.attempts, exc_info=error)
    if run.attempts < MAX_ATTEMPTS:
        wait = error.seconds if isinstance(error, NotYet) else 0
        _again(bench, max(wait, back_off(run.attempts)), last_error=clean(str(error)))
        return
    first_line = str(error).partition("\n")[0]
    reason = f"The step `{run.step}` failed {MAX_ATTEMPTS} times: {first_line}"
    diagnosis = f"Last failure:\n{type(error).__name__}: {error}\n\n{MEND_AND_UNBLOCK}"
    _block(bench, Block(f"{run.step}_failed", Task.Origin.INFRA, reason, diagnosis))


def _again(bench: Workbench, delay: float, **fields: object) -> None:
    bench.lease.release(delay, **fields)
    dispatch.continue_run(bench.run, delay or None)


def _block(bench: Workbench, why: Block) -> None:
    # Money that an outage ate is no sign of a bad task.
    is_outage = why.code == "budget_exceeded" and why.origin == Task.Origin.INFRA
    transitions.block(transitions.fresh(bench.task), why, trips_breaker=not is_outage)


def _hold(bench: Workbench, trouble: Trouble) -> None:
    _wait_for(bench, holds.start(bench.project, trouble, bench.run))


def _wait_for(bench: Workbench, hold: Hold) -> None:
    run = bench.run
    has_paid_work = run.turns > 0 and hold.cause in (Hold.Cause.REPOSITORY, Hold.Cause.DISK)
    if hold.needs_person and run.step in BEFORE_DELIVERY and not has_paid_work:
        # What the person mends may be the model or the base, which a run fixes at its start.
        transitions.requeue(transitions.fresh(bench.task))
    else:
        # The run whose call failed comes back last, so that no one task pays for every trial.
        delay = back_off(hold.failures) + back_off(1) if hold.failures_cost_money else 0
        _again(bench, delay if run.outages else 0, attempts=max(0, run.attempts - 1))
    holds.pause(bench.agent, hold)
