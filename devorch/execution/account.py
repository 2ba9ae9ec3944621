"""A run's money: one reservation for each call, whether the loop or an engine makes it."""

from collections.abc import Callable

from django.db import transaction

from agents.budget import Bill, Guess, Quote
from agents.io import Grant, OutOfMoney
from devorch.execution import holds, ledger, surcharges, troubles
from devorch.execution.claims import served
from devorch.execution.probe import probe
from devorch.execution.run_context import RunContext
from devorch.lifecycle import charges
from devorch.models import Hold, Task
from devorch.runtime.database import retry_on_disconnect
from devorch.runtime.leases import HandOff


class RunAccount:
    def __init__(self, ctx: RunContext, model: str) -> None:
        self._ctx, self._run, self._lease = ctx, ctx.run, ctx.lease
        self._model = model
        self._trials: dict[int, Hold] = {}  # the outage that a reservation's call may end
        self._has_probed = False
        self.money_left = ctx.task.money_left

    def check(self) -> None:
        self._lease.check()

    def check_known(self) -> None:
        self._lease.check_known()

    def reserve(self, quote: Quote) -> Grant:
        guess = quote.guess
        if guess is None or guess.model != self._model or self._has_probed:
            return self._reserve(quote)
        if not guess.doubts_limit:
            try:
                return self._reserve(quote)
            except (OutOfMoney, ledger.CapSpent):
                if not quote.affordable_tokens(int(self.money_left * guess.factor)):
                    raise  # not even at the list price
        self._test(guess)
        return self._reserve(quote)

    def _test(self, guess: Guess) -> None:
        """Find out with a tiny call what the account bills. If it cannot tell, the guess stands."""
        self._lease.check_or_hand_off()
        if not Task.objects.filter(served(), pk=self._run.task_id).exists():  # paused
            raise HandOff
        holds.stop_if_held(self._run, self._model)
        self._has_probed, project = True, self._ctx.project
        trouble = probe(project, self._model, self._lease)
        if trouble and trouble.cause != Hold.Cause.BUDGET:  # which `_reserve` reports in full
            raise trouble
        if surcharges.recall(project, guess.account):
            raise ledger.QuoteOutdated

    def _reserve(self, quote: Quote) -> Grant:
        self._lease.check_or_hand_off()
        with self._ctx.money_lock, transaction.atomic():
            funds = ledger.funds_of(Task.objects.filter(served(), pk=self._run.task_id))
            if funds is None:  # paused
                raise HandOff
            self.money_left = (funds.budget or 0) - funds.spent
            outage = holds.stop_if_held(self._run, self._model)
            tokens = ledger.affordable_tokens(self._run, funds, quote)
            if outage:
                holds.go_first(outage, self._run)
            micros = quote.worst_case(tokens)
            self._lease.add(held_micros=micros)
            reservation = self._run.reservations.create(
                micros=micros, **ledger.guess_fields(quote.guess)
            )
        if outage:
            self._trials[reservation.pk] = outage
        return Grant(reservation.pk, micros, tokens)

    def settle(
        self,
        grant: Grant,
        bill: Bill | None,
        answered: bool,
        is_turn: bool,
        with_it: Callable[[], None] = lambda: None,
    ) -> None:
        """`with_it` runs in the same transaction, and must be safe to repeat."""

        def write(fields: dict[str, int]) -> int:
            with ledger.charge_lock(self._run.project_id), transaction.atomic():
                charges.settle(self._run, grant.id, grant.micros, bill)
                self._lease.write(**fields)
                with_it()
                if bill:
                    troubles.hold_if_overrun(self._ctx.project, self._model, grant.micros, bill)
                if bill and bill.surcharges:  # earlier charges may have been corrected
                    return Task.objects.get(pk=self._run.task_id).money_left
            return self.money_left - (bill.micros if bill else grant.micros)

        with self._ctx.money_lock:
            fields = {"turns": self._run.turns + is_turn, "outages": 0} if answered else {}
            self.money_left = retry_on_disconnect(lambda: write(fields))
        if (outage := self._trials.pop(grant.id, None)) and answered:
            retry_on_disconnect(lambda: holds.pass_trial(outage))

    def shortage(self) -> Exception:
        return ledger.shortage(self._run)
