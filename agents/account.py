"""Pay for a model call: reserve its worst-case cost, make the call, and settle its bill."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from agents.budget import Bill, Quote
from agents.failures import ModelFailure
from agents.journal import Reply


class OutOfMoney(Exception):
    pass


class MoneyInUse(Exception):
    """The budget covers this call, but other calls have reserved the money for now."""


@dataclass(frozen=True)
class Grant:
    """The money reserved for one call, and the output limit that it pays for."""

    id: int
    micros: int
    max_tokens: int


class Account(Protocol):
    """The money that model calls are paid from. Any method may raise to stop the run."""

    def reserve(self, quote: Quote) -> Grant:
        """Reserve the most that a call can cost.

        If too little is left, raises MoneyInUse if other calls may free enough, or else OutOfMoney.
        """

    def check(self) -> None:
        """Raise if this worker may no longer spend from the account."""

    def settle(self, grant: Grant, bill: Bill | None, reply: Reply | None = None) -> None:
        """Replace the reservation with the bill. With no bill, the whole reservation is spent.

        `reply` is given only for a successful call that is one of the agent's turns.
        """


def paid_call(account: Account, quote: Quote, ask: Callable[[int], tuple[Reply, Bill]]) -> Reply:
    """Reserve, call `ask` with the output limit that was granted, and settle.

    The meter takes the same steps on the same account, but streams the reply in between.
    """
    grant = account.reserve(quote)
    account.check()
    try:
        reply, bill = ask(grant.max_tokens)
    except ModelFailure as failure:
        account.settle(grant, failure.bill)
        raise
    account.settle(grant, bill, reply)
    return reply
