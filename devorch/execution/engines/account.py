"""A run's account, from which both the builtin loop and the meter pay for each model call."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from agents.account import Grant, OutOfMoney
from agents.budget import Bill, PriceGuess, Quote
from agents.journal import Reply
from devorch import holds
from devorch.execution.claims import open_to_plans, served
from devorch.execution.model_probe import probe_model
from devorch.execution.run_context import RunContext
from devorch.holds import causes
from devorch.models import Hold, Task
from devorch.models.statements import prepared
from devorch.money import ledger, surcharges
from devorch.money.caps import CapSpent
from devorch.runtime.database import release_connection, retry_on_disconnect
from devorch.runtime.leases import HandOff


@prepared
def _money_to_spend(task_id: int, is_planning: bool) -> QuerySet[Task, tuple[Any, ...]]:
    task = Task.objects.filter(open_to_plans() if is_planning else served(), pk=task_id)
    caps = ("project__project_budget_micros", "project__daily_budget_micros")
    return task.values_list("budget_micros", "spent_micros", *caps)


class RunAccount:
    counts_turns = True  # a reviewing agent's replies are not the run's turns

    def __init__(self, ctx: RunContext, model: str) -> None:
        self._ctx, self._run, self._lease = ctx, ctx.run, ctx.lease
        self._model = model
        self._outages: dict[int, Hold] = {}  # reservation id -> the hold that its call tests
        self._has_probed = False
        self.money_left = ctx.task.money_left

    def check(self) -> None:
        self._lease.check()

    def release_thread(self) -> None:
        release_connection()

    def reserve(self, quote: Quote) -> Grant:
        guess = quote.guess
        if guess is None or guess.model != self._model or self._has_probed:
            return self._reserve(quote)
        if not guess.doubts_limit:
            try:
                return self._reserve(quote)
            except (OutOfMoney, CapSpent):
                if not quote.affordable_tokens(int(self.money_left * guess.factor)):
                    raise  # even the list price is too much, so a probe cannot help
        self._probe_price(guess)
        return self._reserve(quote)

    def _probe_price(self, guess: PriceGuess) -> None:
        """Probe the model for its real price, and raise QuoteOutdated if that is now known."""
        self._lease.check_or_hand_off()
        self._funds()
        holds.raise_if_held(self._run, self._model)
        self._has_probed, project = True, self._ctx.project
        trouble = probe_model(project, self._model, self._lease, has_slot=True)
        if trouble and trouble.cause not in Hold.OF_A_CAP:  # `_reserve` reports a spent cap
            raise trouble
        if surcharges.recall(project, guess.account):
            raise ledger.QuoteOutdated

    def read_money_left(self) -> int:
        return self._funds().left

    def _funds(self) -> ledger.Funds:
        """Read the task's funds. Raises HandOff if its project is paused."""
        for budget, spent, *caps in _money_to_spend(self._run.task_id, self._ctx.task.is_planning):
            return ledger.Funds(budget, spent, has_cap=caps != [None, None])
        raise HandOff

    def _reserve(self, quote: Quote) -> Grant:
        self._lease.check_or_hand_off()
        with self._ctx.money_lock, transaction.atomic():
            funds = self._funds()
            self.money_left = funds.left
            outage = holds.raise_if_held(self._run, self._model)
            grant = ledger.reserve(self._lease, funds, quote)
            if outage:
                holds.claim_first_call(outage, self._run)
        if outage:
            self._outages[grant.id] = outage
        return grant

    def settle(self, grant: Grant, bill: Bill | None, reply: Reply | None = None) -> None:
        def write(fields: dict[str, int]) -> int:
            with ledger.charge_lock(self._run.project_id), transaction.atomic():
                ledger.settle(self._run, grant.id, grant.micros, bill)
                self._lease.write(**fields)
                if reply:
                    self._store_reply(reply)
                if bill:
                    causes.hold_if_overrun(self._ctx.project, self._model, grant.micros, bill)
                if bill and bill.surcharges:  # earlier charges may have been corrected
                    return Task.objects.get(pk=self._run.task_id).money_left
            return self.money_left - (bill.micros if bill else grant.micros)

        with self._ctx.money_lock:
            fields = {"outages": 0} if reply else {}
            if reply and self.counts_turns:
                fields |= {"turns": self._run.turns + 1, "last_read_note": self._run.last_note}
            self.money_left = retry_on_disconnect(lambda: write(fields))
        if (outage := self._outages.pop(grant.id, None)) and reply:
            retry_on_disconnect(lambda: holds.first_call_succeeded(outage))

    def _store_reply(self, reply: Reply) -> None:
        """A hook to store the reply in the transaction that settles its call. It may run twice."""

    def forfeit(self) -> None:
        if self._run.reservations.exists():
            with self._ctx.fenced():
                ledger.forfeit(self._run)

    def shortage(self, quote: Quote) -> Exception:
        return ledger.shortage(self._run, quote)
