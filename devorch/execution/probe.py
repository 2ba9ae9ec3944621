"""A tiny streamed call, which the project pays for, to see whether a model answers."""

from typing import Any

from agents.budget import Bill
from agents.conversation import Conversation
from agents.failures import ModelFailure, NoAccess, Outage
from agents.journal import Prompt
from devorch.errors import BadInput
from devorch.execution import ledger, readiness, troubles
from devorch.execution.holds import Cause, Trouble
from devorch.models import Project
from devorch.runtime.database import retry_on_disconnect
from devorch.runtime.leases import Lease
from devorch.runtime.locks import project_lock

TINY_REPLY = 16  # tokens


def probe(project: Project, name: str, lease: Lease[Any], suspected: str = "") -> Trouble | None:
    """A rejection is trouble only in the `suspected` words: the server may dislike tiny calls."""
    try:
        effort = readiness.effort_asked_of(project, name)
        model = readiness.model_of(project, name, lambda: False, lease.check_known, effort)
    except BadInput as error:
        return Trouble(Cause.SETUP, str(error))
    conversation = Conversation([Prompt(name, "Answer in one word.", [], "Are you there?")])
    quote = model.quote(conversation)
    worst_case = quote.worst_case(TINY_REPLY)
    with project_lock(project):
        lease.write()
        prepaid = ledger.prepay(project, worst_case, quote.guess)
    if prepaid is None:
        return Trouble(Cause.BUDGET, "The project's cap is spent.")
    lease.check()
    bill: Bill | None
    try:
        trouble, bill = None, model.ask(conversation, TINY_REPLY)[1]
    except ModelFailure as failure:
        is_trouble = isinstance(failure, Outage | NoAccess) or str(failure) == suspected
        trouble = troubles.model_trouble(failure, project, name) if is_trouble else None
        bill = failure.bill

    def settle() -> None:
        if bill:
            with project_lock(project):
                ledger.correct(prepaid, bill)
                troubles.hold_if_overrun(project, name, worst_case, bill)

    retry_on_disconnect(settle)
    return trouble
