"""The hard budget: a call's worst case is set aside before it is made."""

import threading
from typing import NamedTuple

from django.db.models import F, QuerySet, Sum

from agents.budget import Bill, Quote, dollars
from agents.io import OutOfMoney
from devorch.models import Charge, Project, Run, Task

_tills: dict[int, threading.Lock] = {}


class CapInUse(Exception):
    """Other agents' reservations fill the project's cap for now."""


class CapSpent(Exception):
    """The project has had all the money that it was given."""


class Funds(NamedTuple):
    budget: int | None
    spent: int
    project_cap: int | None


def funds_of(task: QuerySet[Task]) -> Funds | None:
    rows = task.values_list("budget_micros", "spent_micros", "project__project_budget_micros")
    return next((Funds(*row) for row in rows), None)


def affordable_tokens(run: Run, funds: Funds, quote: Quote) -> int:
    """Call in the transaction that then writes `held_micros`."""
    budget, spent, cap = funds
    left = (budget or 0) - spent
    tokens = quote.affordable_tokens(left)
    if tokens is None:
        raise OutOfMoney(
            f"{dollars(spent)} of {dollars(budget or 0)} is spent, and the rest may not cover "
            "another turn."
        )
    if cap is None:
        return tokens

    project = Project.objects.select_for_update(no_key=True).only("spent_micros")
    cap_left = cap - project.get(pk=run.project_id).spent_micros
    tokens = quote.affordable_tokens(min(left, cap_left))
    if tokens is None:
        raise CapSpent(
            f"The project's cap of {dollars(cap)} is spent. Raise limits.project_budget to go on."
        )
    others = Run.objects.live().filter(project=run.project_id).exclude(pk=run.pk)
    if quote.worst_case(tokens) > cap_left - (others.aggregate(n=Sum("held_micros"))["n"] or 0):
        raise CapInUse
    return tokens


def till(project_id: int) -> threading.Lock:
    """Charges queue for their project's row. Queueing here first ties up no connection."""
    return _tills.setdefault(project_id, threading.Lock())


def charge(run: Run, held: int, bill: Bill | None) -> None:
    """Turn a reservation into spending, once. With no bill, all of it counts as spent."""
    used = bill or Bill(held)
    spent = F("spent_micros") + used.micros
    project = Project.objects.filter(pk=run.project_id)
    if used.micros:
        project.update(spent_micros=spent)  # first, because this is also the project's lock
    settled = Run.objects.filter(pk=run.pk, held_micros=held).update(
        held_micros=0,
        spent_micros=spent,
        prompt_tokens=F("prompt_tokens") + used.prompt_tokens,
        cached_tokens=F("cached_tokens") + used.cached_tokens,
        output_tokens=F("output_tokens") + used.output_tokens,
    )
    if used.micros and not settled:  # a repeat, after a commit whose answer was lost
        project.update(spent_micros=F("spent_micros") - used.micros)
    elif used.micros:
        Task.objects.filter(pk=run.task_id).update(spent_micros=spent)
        Charge.objects.create(
            project_id=run.project_id, run=run, micros=used.micros, assumed=not bill
        )


def forfeit(run: Run) -> None:
    """Nobody will learn what the call in flight cost, so its worst case counts as spent."""
    row = Run.objects.select_for_update(no_key=True).values_list("held_micros", flat=True)
    if held := row.get(pk=run.pk):
        charge(run, held, None)
