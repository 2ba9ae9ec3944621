"""A run's money: one reservation for each call, whether the loop or an engine makes it."""

from collections.abc import Callable

from django.db import transaction

from agents.budget import Bill, Quote
from agents.io import Grant
from devorch.execution import holds, ledger
from devorch.execution.claims import served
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
        self.money_left = ctx.task.money_left

    def check(self) -> None:
        self._lease.check()

    def reserve(self, quote: Quote) -> Grant:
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
            reservation = self._run.reservations.create(micros=micros)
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

        def write(fields: dict[str, int]) -> None:
            with ledger.charge_lock(self._run.project_id), transaction.atomic():
                charges.settle(self._run, grant.id, grant.micros, bill)
                self._lease.write(**fields)
                with_it()

        with self._ctx.money_lock:
            fields = {"turns": self._run.turns + is_turn, "outages": 0} if answered else {}
            retry_on_disconnect(lambda: write(fields))
            self.money_left -= bill.micros if bill else grant.micros
        if (outage := self._trials.pop(grant.id, None)) and answered:
            retry_on_disconnect(lambda: holds.pass_trial(outage))

    def shortage(self) -> Exception:
        return ledger.shortage(self._run)
