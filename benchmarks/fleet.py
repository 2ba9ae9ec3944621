"""200 real agents on PostgreSQL and Redis at their default limits, with a model that takes 8 s."""

import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

from benchmarks.rig import cpu_of, report, rig, shop_in
from tests.support.replies import done, sh, write

AGENTS, LATENCY, WINDOW = 200, 8, 48


def memory_of(pids: Iterable[int]) -> int:
    """Proportional set size of the workers and Beat, with their sandboxes and git processes."""
    total = 0
    for process in map(psutil.Process, pids):
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += member.memory_full_info().pss
    return total


if __name__ == "__main__":
    with rig(team=True, worker_threads=AGENTS) as stack, shop_in(stack) as shop:
        model = stack.model
        model.default = lambda request: sh(f"seq 100; : {request.turn}").but(seconds=LATENCY)
        shop.start(*(f"t{n}" for n in range(AGENTS)), agents=AGENTS)
        shop.wait(
            lambda: len({r.task for r in model.requests if r.turn}) == AGENTS, seconds=300, every=1
        )
        pids = [child.pid for child in shop.processes.children.values()]
        started, cpu, peak = time.perf_counter(), cpu_of(pids), 0
        while time.perf_counter() < started + WINDOW:
            peak = max(peak, memory_of(pids))
            time.sleep(2)
        cores = (cpu_of(pids) - cpu) / (time.perf_counter() - started)
        rate = sum(started <= r.received < started + WINDOW for r in model.requests) / WINDOW
        model.default = lambda request: write(f"{request.task}.txt") + done()
        shop.settle(seconds=300, every=1)
        assert set(shop.statuses().values()) == {"in_review"}
    ideal = AGENTS / LATENCY
    report(
        f"{AGENTS} agents",
        f"{rate:.1f} turns/s, on {cores:.2f} cores",
        f"no overhead: {ideal:g} turns/s",
        rate / ideal,
        at_least=0.9,
    )
    report("Their memory", f"{peak / 1e6:.0f} MB", "1,000 MB", peak / 1e9, at_most=1)
