"""The hourly chart of spend and run outcomes, as coordinates for an SVG."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, Q, Sum
from django.db.models.functions import TruncHour
from django.utils import timezone

from devorch.models import Project, Run

HOURS = 24
SPEND_HEIGHT, OUTCOME_HEIGHT = 56, 36
OUTCOME_BASELINE = 104


@dataclass
class Hour:
    ago: int
    micros: int
    delivered: int
    blocked: int
    x: int = 0
    spend_height: int = 0
    delivered_height: int = 0
    blocked_height: int = 0

    @property
    def tops(self) -> tuple[int, int, int]:
        delivered = OUTCOME_BASELINE - self.delivered_height
        return SPEND_HEIGHT - self.spend_height, delivered, delivered - self.blocked_height


@dataclass
class Chart:
    hours: list[Hour]
    micros: int
    delivered: int
    blocked: int
    peak_micros: int


def chart_of(project: Project) -> Chart | None:
    now = timezone.now().replace(minute=0, second=0, microsecond=0)
    since = now - timedelta(hours=HOURS - 1)
    charges = project.charges.filter(created_at__gte=since).annotate(hour=TruncHour("created_at"))
    spend: dict[datetime, int] = dict(charges.values_list("hour").annotate(Sum("micros")))
    ended = project.runs.filter(ended_at__gte=since).annotate(hour=TruncHour("ended_at"))
    counted = ended.values_list("hour").annotate(
        delivered=Count("pk", filter=Q(outcome=Run.Outcome.DELIVERED)),
        blocked=Count("pk", filter=Q(outcome=Run.Outcome.BLOCKED)),
    )
    outcomes = {hour: counts for hour, *counts in counted}
    if not spend and not outcomes:
        return None

    peak_micros = max(spend.values(), default=0)
    peak_runs = max(map(sum, outcomes.values()), default=0)
    hours = []
    for ago in range(HOURS):
        start = now - timedelta(hours=ago)
        delivered, blocked = outcomes.get(start, (0, 0))
        hour = Hour(ago, spend.get(start, 0), delivered, blocked, x=(HOURS - 1 - ago) * 20)
        hour.spend_height = _scaled(hour.micros, peak_micros, SPEND_HEIGHT)
        hour.delivered_height = _scaled(delivered, peak_runs, OUTCOME_HEIGHT)
        hour.blocked_height = _scaled(blocked, peak_runs, OUTCOME_HEIGHT)
        hours.append(hour)
    micros, delivered, blocked = (
        sum(getattr(h, name) for h in hours) for name in ("micros", "delivered", "blocked")
    )
    return Chart(hours, micros, delivered, blocked, peak_micros)


def _scaled(value: int, peak: int, height: int) -> int:
    return max(2, round(value / peak * height)) if value else 0
