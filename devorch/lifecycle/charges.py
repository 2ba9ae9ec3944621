"""Turning a run's reservation into spending, which the end of a run does too."""

from django.db.models import F

from agents.budget import Bill
from devorch.models import Charge, Project, Run, Task


def charge(run: Run, held: int, bill: Bill | None) -> None:
    """Turn a reservation into spending, once. With no bill, all of it counts as spent."""
    used = bill or Bill(held, assumed=True)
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
            project_id=run.project_id, run=run, micros=used.micros, assumed=used.assumed
        )


def forfeit(run: Run) -> None:
    """Nobody will learn what the call in flight cost, so its worst case counts as spent."""
    row = Run.objects.select_for_update(no_key=True).values_list("held_micros", flat=True)
    if held := row.get(pk=run.pk):
        charge(run, held, None)
