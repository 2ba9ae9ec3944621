"""Sums of the ledger, by task and by model."""

from collections import Counter

from django.db.models import Sum

from devorch.models import Charge, Review, Task

NOT_RECORDED = "(not recorded)"  # the model of some charges that an earlier release made


def by_model(task: Task) -> list[tuple[str, int]]:
    """Return each model that worked on the task, free ones included, with what it cost."""
    authors = task.runs.filter(turns__gt=0).order_by("pk").values_list("model", flat=True)
    reviewers = Review.objects.filter(run__task=task).values_list("model", flat=True)
    spend = Counter(dict.fromkeys([*authors, *reviewers], 0))
    charges = Charge.objects.filter(run__task=task).values_list("model").order_by("model")
    for model, micros in charges.annotate(Sum("micros")):
        spend[model or NOT_RECORDED] += micros
    return [(model, n) for model, n in spend.items() if n or not spend[NOT_RECORDED]]
