"""How work grows with a backlog: suite runs for many PRs, and the pace along a long chain."""

import statistics
from contextlib import closing
from itertools import pairwise

from benchmarks.rig import Rig, report, rig, shop_in
from tests.support.replies import done, write
from tests.support.witness import Witness

AGENTS, PULLS = 10, 20
CHAIN, END = 300, 40


def suite_runs(stack: Rig) -> None:
    stack.model.default = lambda request: write(f"{request.task}.txt") + done()
    with shop_in(stack, "wide") as shop, closing(Witness(stack.scratch / "witness")) as witness:
        shop.run(*(f"t{n}" for n in range(PULLS)), agents=AGENTS, **witness.settings("sleep 1"))
        assert set(shop.statuses().values()) == {"in_review"}
        runs = len(witness.runs())
    work, least = f"Suite runs for {AGENTS} agents to open {PULLS} PRs", PULLS + 1
    report(work, str(runs), f"one each, and the base's: {least}", runs / least, at_most=1)


def chain(stack: Rig) -> None:
    backlog = [{"title": f"t{n}", "depends_on": [f"t{n - 1}"] if n else []} for n in range(CHAIN)]
    with shop_in(stack, "long") as shop:
        shop.repo.git("branch", "night")
        shop.start(tasks=backlog, impl="noop", base="night", autonomy={"git_merge": "auto_approve"})
        shop.settle(seconds=1200, every=2)
        assert set(shop.statuses().values()) == {"done"}
        opened = shop.project.pulls.order_by("pk").values_list("created_at", flat=True)
        gaps = [1000 * (b - a).total_seconds() for a, b in pairwise(opened)]
    first, last = statistics.median(gaps[:END]), statistics.median(gaps[-END:])
    work = f"The last {END} tasks of a chain of {CHAIN}"
    report(work, f"{last:.0f} ms each", f"the first: {first:.0f} ms", last / first, at_most=1.2)


if __name__ == "__main__":
    with rig() as stack:
        suite_runs(stack)
        chain(stack)
