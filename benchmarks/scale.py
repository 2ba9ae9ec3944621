"""A claim, the execution page and loading, as the backlog grows."""

import statistics
import sys
import time
import tracemalloc
from collections.abc import Callable

from benchmarks.rig import Rig, new_shop, report, rig

REPEATS = 30


def median_ms(work: Callable[[], object], repeats: int = REPEATS) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times)


def claim_and_page(stack: Rig, tasks: int) -> tuple[float, float]:
    from django.db import connection

    from devorch.execution.claims import claim
    from devorch.models import Task

    shop = new_shop(stack, f"shop-{tasks}")
    shop.load()
    shop.activate(impl="noop", agents_per_module=REPEATS)
    project, module = shop.project, shop.agent().module
    mix = (
        [{"status": "done"}] * 12
        + [{"status": "todo"}] * 6
        + [{"status": "in_review"}, {"blocked_code": "reported"}]
    )
    rows = (
        Task(
            project=project,
            module=module,
            key=f"t{n}",
            title="A task",
            priority=n % 7,
            **mix[n % 20],
        )
        for n in range(tasks)
    )
    Task.objects.bulk_create(rows, batch_size=2000)
    with connection.cursor() as cursor:
        copy = "INSERT INTO devorch_event (project_id, task_id, kind, text, created_at) "
        copy += "SELECT project_id, id, 'task.created', title, CURRENT_TIMESTAMP FROM devorch_task"
        for _ in range(10):
            cursor.execute(f"{copy} WHERE project_id = %s", [project.pk])
        if connection.vendor == "postgresql":
            cursor.execute("ANALYZE")  # as autovacuum would within a minute
    agents, client = iter(list(project.agents.all())), shop.client(shop.owner)
    claim_ms = median_ms(lambda: claim(next(agents).pk).pk)
    page = f"/projects/{shop.slug}/"
    return claim_ms, median_ms(
        lambda: client.get(page, HTTP_HOST="localhost").text.index("Needs you")
    )


def loading(stack: Rig, tasks: int) -> tuple[float, int]:
    from devorch.backlog.file.loading import load
    from devorch.backlog.file.reading import read_plan

    shop = new_shop(stack, f"load-{tasks}")
    backlog = [
        {"title": f"Task {n}", "depends_on": [f"task-{n - 1}"] * (n % 5 > 0)} for n in range(tasks)
    ]
    files = [
        shop.repo.describe(f"p{tasks}-{n}", tasks=backlog).rename(shop.repo.path / f"{n}.yaml")
        for n in range(4)
    ]
    elapsed = median_ms(lambda: load(shop.owner, read_plan(files.pop())), repeats=3)
    tracemalloc.start()
    load(shop.owner, read_plan(files.pop()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return elapsed, peak


if __name__ == "__main__":
    team = "--team" in sys.argv
    database = "PostgreSQL" if team else "SQLite"
    with rig(team) as stack:
        if not team:
            (few_ms, few_bytes), (ms, peak) = loading(stack, 1_000), loading(stack, 10_000)
            report(
                "Loading 10,000 tasks",
                f"{ms:.0f} ms",
                f"1,000 tasks: {few_ms:.0f} ms",
                ms / few_ms,
                at_most=12,
            )
            report(
                "Its memory",
                f"{peak / 1e6:.0f} MB",
                f"1,000 tasks: {few_bytes / 1e6:.1f} MB",
                peak / few_bytes,
                at_most=12,
            )
        small, large = claim_and_page(stack, 1_000), claim_and_page(stack, 100_000)
    for work, before, after in zip(("A claim", "The execution page"), small, large, strict=True):
        report(
            f"{work}, 100,000 tasks, {database}",
            f"{after:.1f} ms",
            f"1,000 tasks: {before:.1f} ms",
            after / before,
            at_most=2,
        )
