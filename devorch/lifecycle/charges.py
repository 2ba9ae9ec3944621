"""Turning a run's reservations into spending, which the end of a run does too."""

from collections.abc import Mapping

from django.db.models import F, QuerySet

from agents.budget import Bill
from devorch.models import Charge, Project, Reservation, Run, Task
from devorch.runtime.locks import lock_project_row


def settle(run: Run, reservation_id: int, held: int, bill: Bill | None) -> None:
    """Turn a reservation into spending, once. With no bill, all of it counts as spent."""
    lock_project_row(run.project_id)
    reservation = Reservation.objects.filter(pk=reservation_id)
    guess: Mapping[str, object] = {}
    if bill is None or bill.is_worst_case:
        guess = reservation.values("guessed_account", "guessed_factor").first() or {}
    was_open, _ = reservation.delete()
    if was_open:  # or else this is a repeat, after a commit whose answer was lost
        _spend(run, Run.objects.filter(pk=run.pk), held, bill, **guess)


def charge(run: Run, held: int, bill: Bill | None) -> None:
    """As `settle`, for a run from before reservations had rows: it holds only their sum."""
    lock_project_row(run.project_id)
    _spend(run, Run.objects.filter(pk=run.pk, held_micros=held), held, bill)


def forfeit(run: Run) -> None:
    """Nobody will learn what the calls in flight cost, so each counts at its worst case."""
    row = Run.objects.select_for_update(no_key=True).values_list("held_micros", flat=True)
    held = row.get(pk=run.pk)
    for reservation in Reservation.objects.filter(run=run):
        settle(run, reservation.pk, reservation.micros, None)
        held -= reservation.micros
    if held > 0:
        charge(run, held, None)


def _spend(run: Run, row: QuerySet[Run], held: int, bill: Bill | None, **guess: object) -> None:
    used = bill or Bill(held, assumed=True)
    spent = F("spent_micros") + used.micros
    settled = row.update(
        held_micros=F("held_micros") - held,
        spent_micros=spent,
        prompt_tokens=F("prompt_tokens") + used.prompt_tokens,
        cached_tokens=F("cached_tokens") + used.cached_tokens,
        output_tokens=F("output_tokens") + used.output_tokens,
    )
    if settled and used.micros:
        Project.objects.filter(pk=run.project_id).update(spent_micros=spent)
        Task.objects.filter(pk=run.task_id).update(spent_micros=spent)
        Charge.objects.create(
            project_id=run.project_id, run=run, micros=used.micros, assumed=used.assumed, **guess
        )
