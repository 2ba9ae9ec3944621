"""Throughput on 1, 4 and 8 simulated machines, each with one slot, and a suite that sleeps."""

import os
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.rig import Rig, new_shop, report, rig
from tests.support.cli import Cli
from tests.support.replies import done, write
from tests.support.servers import wait_for

SUITE_SECONDS, TASKS_EACH, AGENTS_EACH = 12, 5, 3
TARGETS = {4: 3.5, 8: 6.5}


def tasks_a_minute(stack: Rig, machines: int) -> float:
    """From the first model call, which follows the one suite on the base, to the last PR."""
    from devorch.runtime.workers import working

    cli = Cli(Path(os.environ["DEVORCH_HOME"]), stack.scratch)
    with ExitStack() as running:
        for command in (["beat"], ["worker", "--queue", "short"]):
            running.enter_context(cli.serving(*command))
        for number in range(machines):
            own = {"DEVORCH_MACHINE": f"machine-{number}"}
            running.enter_context(cli.serving("worker", "--queue", "long", **own))
        wait_for(lambda: len(working()) == machines + 2)
        stack.model.reset()
        stack.model.default = lambda request: write(f"{request.task}.txt") + done()
        shop, tasks = new_shop(stack, f"on-{machines}"), TASKS_EACH * machines
        keys = (f"t{number}" for number in range(tasks))
        shop.start(*keys, agents=AGENTS_EACH * machines, test=f"sleep {SUITE_SECONDS}")
        wait_for(lambda: shop.project.pulls.count() == tasks, seconds=900)
        seconds = time.perf_counter() - stack.model.requests[0].received
        assert len(stack.model.requests) == tasks
    return 60 * tasks / seconds


if __name__ == "__main__":
    with rig(team=True, parallel_suites=1) as stack:
        one = tasks_a_minute(stack, 1)
        for machines, target in TARGETS.items():
            rate = tasks_a_minute(stack, machines)
            result, baseline = f"{rate:.1f} tasks a minute", f"one machine: {one:.1f}"
            report(f"{machines} machines", result, baseline, rate / one, at_least=target)
