"""The hard budget: a call's worst case is reserved before it is made, and settled afterwards."""

import threading
from typing import NamedTuple

from django.db.models import F, QuerySet, Sum

from agents.account import Grant, MoneyInUse, OutOfMoney
from agents.budget import SHORTEST_USEFUL_REPLY, Bill, Quote, dollars
from devorch.models import Charge, Project, Reservation, Run, Task
from devorch.models.statements import increase, prepared
from devorch.money import caps
from devorch.money.caps import CapSpent
from devorch.runtime.leases import Lease
from devorch.runtime.locks import lock_project_row

_charge_locks: dict[int, threading.Lock] = {}


class QuoteOutdated(MoneyInUse):
    """The model's real price has just become known, so the call must be quoted again."""


class Funds(NamedTuple):
    budget: int | None
    spent: int
    has_cap: bool = False

    @property
    def left(self) -> int:
        return (self.budget or 0) - self.spent


def reserve(lease: Lease[Run], funds: Funds, quote: Quote) -> Grant:
    """Reserve the worst case of the longest reply that the funds cover. Call in a transaction."""
    tokens = _affordable_tokens(lease.row, funds, quote)
    micros = quote.worst_case(tokens)
    lease.add(reserved_micros=micros)
    reservation = lease.row.reservations.create(micros=micros, **_facts_of(quote))
    return Grant(reservation.pk, micros, tokens)


def _affordable_tokens(run: Run, funds: Funds, quote: Quote) -> int:
    tokens = quote.affordable_tokens(funds.left)
    if tokens is None:
        raise _out_of_money(funds, quote.caveat)
    if funds.has_cap:
        lock_project_row(run.project_id)
    if funds.has_cap and (cap := caps.tightest(run.project_id)):
        wanted = quote.worst_case(tokens)
        tokens = quote.affordable_tokens(min(funds.left, cap.left))
        if tokens is None:
            raise CapSpent(cap, quote.worst_case(SHORTEST_USEFUL_REPLY), wanted)
        if quote.worst_case(tokens) > max(0, cap.left - _reserved_in(run.project_id)):
            raise MoneyInUse
    # Wait for the run's other calls to settle, since a shorter reply could be cut off needlessly.
    [own] = _reserved_by(run.pk)
    if quote.worst_case(tokens) > funds.left - own:
        raise MoneyInUse
    return tokens


def settle(run: Run, reservation_id: int, reserved: int, bill: Bill | None) -> None:
    """Turn a reservation into a charge, once. With no bill, charge the whole reservation."""
    lock_project_row(run.project_id)
    reservation = Reservation.objects.filter(pk=reservation_id)
    facts: dict[str, object] = {"model": bill.model[:200] if bill else ""}
    if bill is None or bill.assumed:
        guess = ("guessed_account", "guessed_factor") if not bill or bill.is_worst_case else ()
        facts.update(reservation.values("model", *guess).first() or {})
    was_open, _ = reservation.delete()
    if not was_open:  # already settled, and retried after a lost database connection
        return
    used = bill or Bill(reserved, assumed=True)
    increase(
        Run,
        {"id": run.pk},
        reserved_micros=-reserved,
        spent_micros=used.micros,
        prompt_tokens=used.prompt_tokens,
        cached_tokens=used.cached_tokens,
        output_tokens=used.output_tokens,
    )
    if used.micros:
        increase(Project, {"id": run.project_id}, spent_micros=used.micros)
        increase(Task, {"id": run.task_id}, spent_micros=used.micros)
        Charge.objects.create(
            project_id=run.project_id, run=run, micros=used.micros, assumed=used.assumed, **facts
        )


def forfeit(run: Run) -> None:
    """Charge each open reservation in full, since its call's real cost will never be known.

    The caller has written to the run's row in this transaction, so no new reservation can appear.
    """
    for reservation in Reservation.objects.filter(run=run):
        settle(run, reservation.pk, reservation.micros, None)


def shortage(run: Run, quote: Quote) -> OutOfMoney | CapSpent:
    """Return the error for whichever has less left: the task's budget or a cap of the project."""
    task, cap = Task.objects.get(pk=run.task_id), caps.tightest(run.project_id)
    if cap and cap.left < task.money_left:
        wanted = min(quote.worst_case(quote.max_tokens), task.money_left)
        return CapSpent(cap, quote.worst_case(SHORTEST_USEFUL_REPLY), wanted)
    return _out_of_money(Funds(task.budget_micros, task.spent_micros))


def prepay(project: Project, quote: Quote, max_tokens: int) -> Charge:
    """Charge the worst case of a call that belongs to no run. Needs the project's lock.

    It is charged and not reserved, because after a crash no run would settle the reservation.
    """
    micros, cap = quote.worst_case(max_tokens), caps.tightest(project.pk)
    if cap and micros > max(0, cap.left - _reserved_in(project.pk)):
        raise CapSpent(cap, micros, micros)
    Project.objects.filter(pk=project.pk).update(spent_micros=F("spent_micros") + micros)
    return project.charges.create(micros=micros, assumed=True, **_facts_of(quote))


def settle_prepaid(project: Project, charge_id: int, bill: Bill) -> None:
    """Change a prepaid charge to its bill, once. Needs the project's lock."""
    row = Charge.objects.filter(pk=charge_id)
    if (charged := row.values_list("micros", flat=True).first()) is not None:
        known = {} if bill.is_worst_case else {"guessed_account": ""}
        row.update(micros=bill.micros, assumed=bill.assumed, **known)
        refund = charged - bill.micros
        Project.objects.filter(pk=project.pk).update(spent_micros=F("spent_micros") - refund)
    row.filter(micros=0).delete()


def charge_lock(project_id: int) -> threading.Lock:
    """Return the project's thread lock for charges. Waiting for it ties up no connection."""
    return _charge_locks.setdefault(project_id, threading.Lock())


def _out_of_money(funds: Funds, caveat: str = "") -> OutOfMoney:
    spent = f"{dollars(funds.spent)} of {dollars(funds.budget or 0)} is spent"
    return OutOfMoney(f"{spent}, and the rest may not cover another turn. {caveat}".strip())


@prepared
def _reserved_by(run_id: int) -> QuerySet[Run, int]:
    return Run.objects.filter(pk=run_id).values_list("reserved_micros", flat=True)


def _reserved_in(project_id: int) -> int:
    runs = Run.objects.live().filter(project=project_id)
    return runs.aggregate(n=Sum("reserved_micros"))["n"] or 0


def _facts_of(quote: Quote) -> dict[str, object]:
    """Return the quote's model, and what marks its amount as guessed, to be corrected later."""
    guess = quote.guess
    guessed = {"guessed_account": guess.account, "guessed_factor": guess.factor} if guess else {}
    return {"model": quote.model[:200], **guessed}
