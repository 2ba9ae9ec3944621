"""Where the time of a turn and of a noop task goes, with the steps run in this process.

Usage: python -m benchmarks.profile
"""

import logging
import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pkgutil import resolve_name
from typing import Any

from benchmarks.noop import TASKS
from benchmarks.rig import Rig, new_shop, rig
from benchmarks.turns import COMMANDS, ROUNDS, TURNS
from tests.support.replies import done, sh, write

Window = tuple[float, float]

PARTS_OF_A_TURN = {
    "agents.models.client:ApiModel.ask": "Read the reply, and send the next request",
    "devorch.execution.engines.run_io:RunIO.settle": "Settle the call, and store the reply",
    "devorch.execution.engines.run_io:RunIO.propose": "Ask policy, and store the action",
    "agents.sandbox:Sandbox.run": "Run the command",
    "devorch.execution.engines.run_io:RunIO.record": "Store the result",
    "devorch.execution.engines.run_io:RunIO.take_task_change": "Look for edits and notes",
    "devorch.execution.engines.run_io:RunIO.reserve": "Look for holds, and reserve",
}
DATABASE = {
    "django.db.backends.utils:CursorWrapper._execute": "Database: statements",
    "django.db.backends.base.base:BaseDatabaseWrapper._commit": "Database: commits",
}
OTHER = "Other Python"


class Profile:
    """Notes when the main thread enters and leaves some functions. An inner one takes the time."""

    def __init__(self) -> None:
        self._stack = [OTHER]
        self._marks: list[tuple[float, str, bool]] = []  # when, in which part, and if it is a call

    def watch(self, function: str, part: str | Callable[..., str]) -> None:
        path, _, name = function.rpartition(".")
        owner = resolve_name(path)
        original = getattr(owner, name)

        def watched(*arguments: Any, **options: Any) -> Any:
            if threading.current_thread() is not threading.main_thread():
                return original(*arguments, **options)
            self._stack.append(part if isinstance(part, str) else part(*arguments))
            self._marks.append((time.perf_counter(), self._stack[-1], True))
            try:
                return original(*arguments, **options)
            finally:
                self._stack.pop()
                self._marks.append((time.perf_counter(), self._stack[-1], False))

        setattr(owner, name, watched)

    def show(self, title: str, windows: list[Window]) -> None:
        """Print each part's median calls and time in a window."""
        spent, calls = zip(*map(self._within, windows), strict=True)
        medians = {part: statistics.median(s[part] for s in spent) for part in set().union(*spent)}
        print(f"\n| {title} | Calls | ms |\n|---|---|---|")
        for part in sorted(filter(medians.get, medians), key=medians.__getitem__, reverse=True):
            count = statistics.median_low(each[part] for each in calls)
            print(f"| {part} | {count or ''} | {1000 * medians[part]:.2f} |")
        print(f"| All | | {1000 * statistics.median(end - start for start, end in windows):.2f} |")

    def _within(self, window: Window) -> tuple[Counter[str], Counter[str]]:
        start, end = window
        spent: Counter[str] = Counter()
        calls: Counter[str] = Counter()
        for (since, part, is_call), (until, _, _) in pairwise(self._marks):
            if since < end and until > start:
                spent[part] += min(until, end) - max(since, start)  # type: ignore[assignment]
                calls[part] += is_call and since >= start
        return spent, calls


def git_verb(_: object, *arguments: str) -> str:
    return "git " + next(word for word in arguments if word[0] not in "-/" and "=" not in word)


def do_next_task(shop: Any) -> Window:
    from devorch import steps

    agent = shop.agent().pk
    started = time.perf_counter()
    run = steps.claims.claim(agent)
    assert run
    for step in steps.CHAIN:
        steps.app.tasks[step](run.pk)
    return started, time.perf_counter()


def turns(stack: Rig) -> list[Window]:
    shop, windows = new_shop(stack, "turns"), []
    stack.model.thinks = False
    for key in (f"t{n}" for n in range(ROUNDS)):
        stack.model.reset()
        stack.model.script(key, *map(sh, COMMANDS), write("a.txt") + done())
        shop.start(key, permissions={"ask": ["Terminal(touch)"], "deny": ["Terminal(curl)"]})
        do_next_task(shop)
        requests = stack.model.requests[: TURNS + 1]
        windows += [(a.answered, b.received) for a, b in pairwise(requests)]
    return windows


def noop_tasks(stack: Rig, size: int) -> list[Window]:
    shop = new_shop(stack, f"noop-{size}")
    shop.repo.write({f"src/{n // 100}/{n}.py": f"x = {n}\n" for n in range(size)})
    shop.repo.git("add", "src")
    shop.repo.git("-c", "gc.autoDetach=false", "commit", "-qm", "Files")
    shop.start("first", *(f"t{n}" for n in range(TASKS)), impl="noop")
    do_next_task(shop)
    time.sleep(1.1)  # as in the benchmark
    return [do_next_task(shop) for _ in range(TASKS)]


if __name__ == "__main__":
    with rig(on_demand=True) as stack:
        logging.disable(logging.INFO)
        profile = Profile()
        for function, part in (PARTS_OF_A_TURN | DATABASE).items():
            profile.watch(function, part)
        profile.watch("gitops.runner:Git.__call__", git_verb)
        profile.show("Reply to next request", turns(stack))
        for size in (1_000, 10_000):
            profile.show(f"A noop task, {size:,} files", noop_tasks(stack, size))
