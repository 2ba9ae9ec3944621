"""Prometheus metrics. They are read from the database, so one scrape covers every worker."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, Min, QuerySet
from django.utils import timezone
from prometheus_client.metrics_core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    Metric,
    SummaryMetricFamily,
)
from prometheus_client.registry import Collector

from agents.budget import MICROS
from devorch.models import Action, Agent, Project, Run, StepTime, Task
from devorch.operations.worker_list import list_workers
from devorch.runtime.workers import ROLES, running_roles
from devorch.step_names import Step


@dataclass
class ProjectMetrics(Collector):
    projects: QuerySet[Project]

    def collect(self) -> Iterator[Metric]:
        queues, now, alive = self._queues(), timezone.now(), running_roles()
        depths = [(slug, step, count) for slug, step, count, _ in queues]
        ages = [(slug, step, (now - since).total_seconds()) for slug, step, _, since in queues]
        tasks = self._by(Task.objects.all(), "status")
        blocked = self._by(Task.objects.blocked(), "blocked_code")
        agents = self._by(Agent.objects.all(), "status")
        pending = self._by(Action.objects.pending(), "type")
        runs = self._by(Run.objects.exclude(ended_at=None), "outcome")
        spend = [(project.slug, project.spent_micros / MICROS) for project in self.projects]
        totals = self._own(StepTime.objects.all())
        times = totals.values_list("project__slug", "step", "count", "seconds")
        roles = [(role, role in alive) for role in ROLES]

        gauge, counter = GaugeMetricFamily, CounterMetricFamily
        yield _family(gauge, "queue_depth", "Steps that are due", "project step", depths)
        yield _family(gauge, "queue_age_seconds", "How long the oldest waits", "project step", ages)
        yield _family(gauge, "tasks", "Tasks", "project status", tasks)
        yield _family(gauge, "blocked_tasks", "Blocked tasks", "project code", blocked)
        yield _family(gauge, "agents", "Agents", "project status", agents)
        yield _family(gauge, "pending_actions", "Waiting for a person", "project type", pending)
        yield _family(counter, "runs", "Runs that ended", "project outcome", runs)
        yield _family(counter, "spent_dollars", "Model spend", "project", spend)
        yield _family(SummaryMetricFamily, "step_seconds", "Time in steps", "project step", times)
        yield _family(gauge, "role_up", "Whether one is working", "role", roles)
        yield from _of_workers()

    def _queues(self) -> list[tuple[Any, ...]]:
        """Return how many of each step are due in each project, and since when."""
        runs = self._own(Run.objects.movable().filter(Run.is_free()))
        merges = self._own(Action.objects.cleared().exclude(queue=None))
        steps = runs.values_list("project__slug", "step").annotate(Count("pk"), Min("not_before"))
        queued = merges.values_list("project__slug").annotate(Count("pk"), Min("decided_at"))
        return [*steps, *((slug, Step.MERGE.value, count, since) for slug, count, since in queued)]

    def _own(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        return rows.filter(project__in=self.projects)

    def _by(self, rows: QuerySet[Any], field: str) -> Iterable[tuple[Any, ...]]:
        return list(self._own(rows).values_list("project__slug", field).annotate(Count("pk")))


def _of_workers() -> Iterator[Metric]:
    listed, gauge = list_workers(), GaugeMetricFamily
    ups = [
        (str(row := w.process), row.role, row.host, row.version, ",".join(w.engines), not w.trouble)
        for w in listed
    ]
    seen = [(str(w.process), w.process.seen_at.timestamp()) for w in listed]
    machines = {w.process.machine: w for w in listed if w.process.suite_slots and not w.trouble}
    slots = [
        (machine, w.process.host, state, count)
        for machine, w in machines.items()
        for state, count in (("busy", w.busy_slots), ("free", w.free_slots))
    ]
    labels = "worker role host version engines"
    yield _family(gauge, "worker_up", "Whether it takes work", labels, ups)
    yield _family(gauge, "worker_last_seen_timestamp_seconds", "Its last heartbeat", "worker", seen)
    yield _family(gauge, "suite_slots", "Slots for running suites", "machine host state", slots)


def _family(
    kind: Any, name: str, about: str, labels: str, rows: Iterable[tuple[Any, ...]]
) -> Metric:
    """Build a metric from rows that have the label values first, then the numbers."""
    names = labels.split()
    family = kind(f"devorch_{name}", about, labels=names)
    for row in rows:
        family.add_metric(row[: len(names)], *row[len(names) :])
    assert isinstance(family, Metric)
    return family
