"""The hard budget: a call's worst case is set aside before it is made."""

import math
import threading
from typing import NamedTuple

from django.db.models import F, QuerySet, Sum

from agents.budget import Bill, Guess, Quote, Surcharges, dollars
from agents.io import MoneyInUse, OutOfMoney
from devorch.models import Charge, Project, Run, Task

_charge_locks: dict[int, threading.Lock] = {}


class CapInUse(MoneyInUse):
    """Other agents' reservations fill the project's cap for now."""


class QuoteOutdated(MoneyInUse):
    """The account has just shown what it bills, so the call is to be quoted again."""


class CapSpent(Exception):
    """The project has had all the money that it was given."""

    def __init__(self, message: str, cap: int = 0) -> None:
        super().__init__(message)
        self.cap = cap


class Funds(NamedTuple):
    budget: int | None
    spent: int
    project_cap: int | None


def funds_of(task: QuerySet[Task]) -> Funds | None:
    rows = task.values_list("budget_micros", "spent_micros", "project__project_budget_micros")
    return next((Funds(*row) for row in rows), None)


def affordable_tokens(run: Run, funds: Funds, quote: Quote) -> int:
    """Call in the transaction that then makes the reservation."""
    budget, spent, cap = funds
    left = (budget or 0) - spent
    tokens = quote.affordable_tokens(left)
    if tokens is None:
        raise _out_of_money(funds, quote.caveat)
    if cap is not None:
        project = Project.objects.select_for_update(no_key=True).only("spent_micros")
        cap_left = cap - project.get(pk=run.project_id).spent_micros
        tokens = quote.affordable_tokens(min(left, cap_left))
        if tokens is None:
            raise _cap_spent(cap)
        reserved = _reserved_by(Run.objects.filter(project=run.project_id))
        if quote.worst_case(tokens) > cap_left - reserved:
            raise CapInUse
    # A shorter reply would fit now, but it could be cut for want of money that is not spent.
    own = Run.objects.values_list("held_micros", flat=True).get(pk=run.pk)
    if quote.worst_case(tokens) > left - own:
        raise MoneyInUse
    return tokens


def shortage(run: Run) -> OutOfMoney | CapSpent:
    """Whichever has less left: the task's budget or the project's cap."""
    task = Task.objects.select_related("project").get(pk=run.task_id)
    cap = task.project.project_budget_micros
    if cap is not None and cap - task.project.spent_micros < task.money_left:
        return _cap_spent(cap)
    return _out_of_money(Funds(task.budget_micros, task.spent_micros, cap))


def _out_of_money(funds: Funds, caveat: str = "") -> OutOfMoney:
    spent = f"{dollars(funds.spent)} of {dollars(funds.budget or 0)} is spent"
    return OutOfMoney(f"{spent}, and the rest may not cover another turn. {caveat}".strip())


def _cap_spent(cap: int) -> CapSpent:
    advice = "Raise limits.project_budget to go on."
    return CapSpent(f"The project's cap of {dollars(cap)} is spent. {advice}", cap)


def _reserved_by(runs: QuerySet[Run]) -> int:
    return runs.filter(ended_at=None).aggregate(n=Sum("held_micros"))["n"] or 0


def guess_fields(guess: Guess | None) -> dict[str, object]:
    """For a reservation or a charge, so that `correct_guesses` finds it."""
    return {"guessed_account": guess.account, "guessed_factor": guess.factor} if guess else {}


def correct_guesses(project: Project, shown: Surcharges) -> None:
    """Calls of unknown cost were charged at the dearest tier. Needs the project's lock."""
    for charge in project.charges.filter(guessed_account=shown.account, assumed=True):
        micros = math.ceil(charge.micros * shown.factor / (charge.guessed_factor or 1))
        spent = F("spent_micros") + micros - charge.micros
        Charge.objects.filter(pk=charge.pk).update(micros=micros, guessed_account="")
        Project.objects.filter(pk=project.pk).update(spent_micros=spent)
        if charge.run:
            Run.objects.filter(pk=charge.run.pk).update(spent_micros=spent)
            Task.objects.filter(pk=charge.run.task_id).update(spent_micros=spent)


def prepay(project: Project, worst_case: int, guess: Guess | None) -> Charge | None:
    """Charge a call that belongs to no run, unless the cap forbids it. Needs the project's lock.

    It is charged before it is made, so that a crash leaves no reservation to find.
    """
    row = Project.objects.filter(pk=project.pk)
    cap, spent = row.values_list("project_budget_micros", "spent_micros").get()
    if cap is not None and spent + _reserved_by(project.runs.all()) + worst_case > cap:
        return None
    row.update(spent_micros=F("spent_micros") + worst_case)
    return project.charges.create(micros=worst_case, assumed=True, **guess_fields(guess))


def correct(prepaid: Charge, bill: Bill) -> None:
    """Change a prepaid charge to its bill, once. Needs the project's lock."""
    row = Charge.objects.filter(pk=prepaid.pk)
    if (charged := row.values_list("micros", flat=True).first()) is not None:
        known = {} if bill.is_worst_case else {"guessed_account": ""}
        row.update(micros=bill.micros, assumed=bill.assumed, **known)
        refund = charged - bill.micros
        Project.objects.filter(pk=prepaid.project_id).update(
            spent_micros=F("spent_micros") - refund
        )
    row.filter(micros=0).delete()


def charge_lock(project_id: int) -> threading.Lock:
    """Charges queue for their project's row. Queueing here first ties up no connection."""
    return _charge_locks.setdefault(project_id, threading.Lock())
