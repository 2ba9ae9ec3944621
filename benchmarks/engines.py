"""How much of a $2 budget each engine can spend before it is stopped, and its memory."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

from benchmarks.rig import new_shop, report, rig

BUDGET, MICROS = 2, 1_000_000
REPLY_TOKENS = 1000


def endless_work(dialect: Any) -> Callable[[Any], Any]:
    """Return a model whose commands differ, or it would be stopped for repetition."""
    return lambda r: dialect.sh(f"seq 1000; : {r.turn}").but(output_tokens=REPLY_TOKENS)


def memory_in_sandboxes(shop: Any) -> float:
    """In MB. A sandbox's processes are known by their HOME."""
    total = 0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if shop.slug in child.environ().get("HOME", ""):
                total += child.memory_full_info().pss
    return total / 1e6


def peak_memory_until_blocked(shop: Any) -> float:
    samples = []

    def is_blocked() -> bool:
        samples.append(memory_in_sandboxes(shop))
        return bool(shop.task("a").blocked_code)

    shop.wait(is_blocked, seconds=900)
    return max(samples)


if __name__ == "__main__":
    with rig() as stack:
        from devorch.operations.child_processes import SERVICES, ChildProcesses
        from tests.support.engines import BUILTIN, OUTSIDE

        with ChildProcesses(SERVICES, on_demand=True) as processes:
            for dialect in (BUILTIN, *OUTSIDE):
                if sys.argv[1:] and dialect.engine not in sys.argv:
                    continue
                stack.model.reset()
                stack.model.default = endless_work(dialect)
                shop = new_shop(stack, dialect.engine, processes)
                limits = {"task_budget": BUDGET, "iterations": 1000}
                shop.start("a", **dialect.settings, limits=limits)
                memory = peak_memory_until_blocked(shop)
                spent = stack.model.bill() / MICROS
                assert shop.statuses() == {"a": "budget_exceeded"}
                assert spent <= BUDGET
                used = f"; {memory:.0f} MB" * (dialect is not BUILTIN)
                report(
                    f"The budget that `{dialect.engine}` can spend{'; its memory' * bool(used)}",
                    f"${spent:.2f} in {len(stack.model.requests)} turns{used}",
                    f"${BUDGET:.2f}",
                    spent / BUDGET,
                    at_least=0.7,
                )
