"""Sums of the ledger, by task and by model."""

from collections import Counter

from django.db.models import Sum

from agents.budget import dollars
from devorch.models import Charge, Review, Task

NOT_RECORDED = "(not recorded)"  # the model of some charges that an earlier release made


def in_words(micros: int, unknown_micros: int) -> str:
    """Format a spend, with the part of it whose real cost is unknown."""
    cut_off = f", of which {dollars(unknown_micros)} is the worst case of calls that were cut off"
    return dollars(micros) + cut_off * bool(unknown_micros)


def by_model(task: Task) -> list[tuple[str, int]]:
    """Return each model that worked on the task, free ones included, with what it cost."""
    authors = task.runs.filter(turns__gt=0).order_by("pk").values_list("model", flat=True)
    reviewers = Review.objects.filter(run__task=task).values_list("model", flat=True)
    spend = Counter(dict.fromkeys([*authors, *reviewers], 0))
    charges = Charge.objects.filter(run__task=task).values_list("model").order_by("model")
    for model, micros in charges.annotate(Sum("micros")):
        spend[model or NOT_RECORDED] += micros
    return [(model, n) for model, n in spend.items() if n or not spend[NOT_RECORDED]]
