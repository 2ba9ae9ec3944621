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
from devorch.execution.claims import served
from devorch.execution.observing import observed
from devorch.execution.workbench import AwaitsApproval, Workbench
from devorch.leases import MAX_ATTEMPTS, HandOff, Lease, LeaseLost, back_off
from devorch.masking import clean
from devorch.models import Agent, Run, Task
from gitops.providers import NotYet

logger = logging.getLogger(__name__)

MAX_OUTAGES = 12  # in a row, which `back_off` spreads over about 20 minutes
LONGEST_RETRY_AFTER = 900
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
    body(bench)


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
        case ledger.CapSpent():
            _stand_down(bench, Agent.Pause.BUDGET, str(stop))
        case NoAccess() | BadInput():
            _stand_down(bench, Agent.Pause.SETUP, str(stop))
        case Outage() if run.outages + 1 >= MAX_OUTAGES:
            _stand_down(bench, Agent.Pause.OUTAGE, f"After {MAX_OUTAGES} tries: {stop}")
        case Outage():
            if not run.outages:
                sentence = f"{bench.agent} will try again. {stop}"
                emit(bench.project, "dev.retrying", sentence, task=bench.task, agent=bench.agent)
            delay = max(back_off(run.outages + 1), min(stop.retry_after, LONGEST_RETRY_AFTER))
            _again(bench, delay, attempts=max(0, run.attempts - 1), outages=run.outages + 1)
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


def _stand_down(bench: Workbench, cause: Agent.Pause, reason: str) -> None:
    """No task would fare better. This one stays claimable, and keeps its work."""
    transitions.requeue(transitions.fresh(bench.task))
    transitions.pause_agent(bench.agent, cause, reason)
