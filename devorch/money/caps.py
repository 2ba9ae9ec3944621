"""A project's two caps: `project_budget` on all its calls, and `daily_budget` on any 24 hours."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import QuerySet, Sum
from django.utils import timezone

from devorch.models import Charge, Project

DAY = timedelta(hours=24)


@dataclass(frozen=True)
class Cap:
    micros: int
    spent: int
    is_daily: bool

    @property
    def left(self) -> int:
        return max(0, self.micros - self.spent)


@dataclass
class CapSpent(Exception):
    """Too little is left of a cap for the next call."""

    cap: Cap
    least: int
    """What the call needs for the shortest useful reply."""
    wanted: int
    """What it needs for a reply of the usual length."""


def tightest(project_id: int) -> Cap | None:
    """Return the cap of which least is left. It stays true while the project's row is locked."""
    fields = ("project_budget_micros", "daily_budget_micros", "spent_micros")
    in_all, daily, spent = Project.objects.values_list(*fields).get(pk=project_id)
    caps = [] if in_all is None else [Cap(in_all, spent, is_daily=False)]
    if daily is not None:
        caps.append(Cap(daily, spent_today(project_id), is_daily=True))
    return min(caps, key=lambda cap: cap.left, default=None)


def spent_today(project_id: int) -> int:
    """Return the charges of the last 24 hours. Until a call is charged, it has a reservation."""
    return _todays(project_id).aggregate(n=Sum("micros"))["n"] or 0


def when_free(project_id: int, cap: int, needed: int) -> datetime | None:
    """Return when enough charges will have aged to leave `needed` of a daily cap. None for now."""
    kept = 0
    newest_first = _todays(project_id).order_by("-created_at")
    for moment, micros in newest_first.values_list("created_at", "micros"):
        kept += micros
        if cap - kept < needed:
            return moment + DAY
    return None


def _todays(project_id: int) -> QuerySet[Charge]:
    return Charge.objects.filter(project=project_id, created_at__gt=timezone.now() - DAY)
