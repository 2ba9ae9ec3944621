"""A tiny model call that tells trouble with the model apart from trouble with one conversation."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from agents.account import Grant, paid_call
from agents.budget import Bill, Quote
from agents.conversation import Conversation
from agents.failures import ModelFailure, NoAccess, Outage, OutOfCredit, RequestRejected, Throttled
from agents.journal import Prompt, Reply
from devorch.adapters.model import model_of
from devorch.errors import BadInput
from devorch.execution.run_context import RunContext
from devorch.holds import Cause, Trouble, causes
from devorch.models import Project
from devorch.money import ledger
from devorch.money.caps import CapSpent
from devorch.run_settings import effort_for
from devorch.runtime.database import retry_on_disconnect
from devorch.runtime.leases import HandOff, Lease, back_off
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import sanitize

TINY_REPLY = 16  # tokens
OUTAGES_BEFORE_PROBE = 4  # in a row
MOST_FAILURES = 7  # in a row; a probe has succeeded after each of the last three


@dataclass
class _ProbeAccount:
    """Charges a probe to the project, since a probe belongs to no task."""

    project: Project
    model: str
    lease: Lease[Any]

    def reserve(self, quote: Quote) -> Grant:
        with project_lock(self.project):
            self.lease.write()
            charge = ledger.prepay(self.project, quote, TINY_REPLY)
        return Grant(charge.pk, charge.micros, TINY_REPLY)

    def check(self) -> None:
        self.lease.check()

    def settle(self, grant: Grant, bill: Bill | None, reply: Reply | None = None) -> None:
        def write(bill: Bill) -> None:
            with project_lock(self.project):
                ledger.settle_prepaid(self.project, grant.id, bill)
                causes.hold_if_overrun(self.project, self.model, grant.micros, bill)

        if bill:
            retry_on_disconnect(partial(write, bill))


def probe_model(
    project: Project, name: str, lease: Lease[Any], suspected: str = "", has_slot: bool = False
) -> Trouble | None:
    """Make a tiny call, and return the trouble that it meets, if any.

    A rejection counts only if its message matches `suspected`: some servers reject all tiny calls.
    """
    conversation = Conversation([Prompt(name, "Answer in one word.", [], "Are you there?")])
    account = _ProbeAccount(project, name, lease)
    try:
        model = model_of(project, name, lease, effort_for(project, name))
        with nullcontext() if has_slot else model.slot():
            paid_call(account, model.quote(conversation), partial(model.ask, conversation))
    except BadInput as error:
        return Trouble(Cause.SETUP, str(error))
    except CapSpent as spent:
        return causes.spent_cap(project, spent)
    except ModelFailure as failure:
        if isinstance(failure, Outage | NoAccess) or sanitize(str(failure)) == sanitize(suspected):
            return causes.model_trouble(failure, project, name)
    return None


def classify_failure(ctx: RunContext, failure: ModelFailure) -> Exception:
    """Return the exception to stop the step with: this failure, or the cause that a probe finds."""
    model = failure.model or ctx.run.model
    if isinstance(failure, RequestRejected):
        trouble = probe_model(ctx.project, model, ctx.lease, suspected=str(failure))
        return trouble if trouble and trouble.cause == Cause.ACCOUNT else failure
    if isinstance(failure, OutOfCredit) or not isinstance(failure, Outage | NoAccess):
        return failure
    earlier = ctx.run.outages
    if isinstance(failure, NoAccess):  # its hold would need a person, so probe at once
        earlier = max(earlier, OUTAGES_BEFORE_PROBE)
    if earlier < OUTAGES_BEFORE_PROBE:
        return failure
    if _was_crowded_out(ctx, failure) or probe_model(ctx.project, model, ctx.lease):
        ctx.lease.write(outages=min(ctx.run.outages, OUTAGES_BEFORE_PROBE - 1))  # count anew
        return failure
    if earlier + 1 >= MOST_FAILURES:
        reason = f"The model answers a tiny call, but keeps failing on this conversation. {failure}"
        return RequestRejected(reason, failure.bill)
    if isinstance(failure, Outage):
        return failure
    ctx.lease.write(outages=earlier + 1)
    return HandOff(delay=back_off(1))


def _was_crowded_out(ctx: RunContext, failure: ModelFailure) -> bool:
    """Return whether other runs' calls may have caused this rate limit."""
    return (
        isinstance(failure, Throttled) and not ctx.project.holds.filter(first_run=ctx.run).exists()
    )
