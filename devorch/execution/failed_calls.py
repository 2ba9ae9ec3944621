"""Telling trouble with one conversation from trouble with the model's service or account.

A status does not say which it is. A tiny call does: if that succeeds, the service is well.
"""

from agents.failures import ModelFailure, NoAccess, Outage, OutOfCredit, RequestRejected, Throttled
from devorch.execution.holds import Cause
from devorch.execution.probe import probe
from devorch.execution.run_context import RunContext
from devorch.runtime.leases import HandOff, back_off

UNQUESTIONED = 4  # outages in a row that are waited out with no tiny call
MOST_FAILURES = 7  # so the tiny call has succeeded after each of the last three


def sort_out(ctx: RunContext, failure: ModelFailure) -> Exception:
    """Returns what the step is to stop with: this failure, or what it has turned out to be."""
    model = failure.model or ctx.run.model
    if isinstance(failure, RequestRejected):
        trouble = probe(ctx.project, model, ctx.lease, suspected=str(failure))
        return trouble if trouble and trouble.cause == Cause.ACCOUNT else failure
    if isinstance(failure, OutOfCredit) or not isinstance(failure, Outage | NoAccess):
        return failure
    # A hold on the account calls for a person, so that is questioned at once.
    earlier = ctx.run.outages if isinstance(failure, Outage) else max(ctx.run.outages, UNQUESTIONED)
    if earlier < UNQUESTIONED:
        return failure
    if _was_crowded_out(ctx, failure) or probe(ctx.project, model, ctx.lease):
        ctx.lease.write(outages=min(ctx.run.outages, UNQUESTIONED - 1))  # the three begin again
        return failure
    if earlier + 1 >= MOST_FAILURES:
        reason = f"The model answers a tiny call, but keeps failing on this conversation. {failure}"
        return RequestRejected(reason, failure.bill)
    if isinstance(failure, Outage):
        return failure
    ctx.lease.write(outages=earlier + 1)
    return HandOff(delay=back_off(1))


def _was_crowded_out(ctx: RunContext, failure: ModelFailure) -> bool:
    """A rate limit counts against a conversation only if its call went first, and alone."""
    return (
        isinstance(failure, Throttled) and not ctx.project.holds.filter(trial_run=ctx.run).exists()
    )
