"""Merges an hour with batches, against one merge at a time."""

import time

from benchmarks.rig import Rig, report, rig, shop_in

PULLS, SUITE_SECONDS = 40, 5
KEYS = [f"t{number:02}" for number in range(PULLS)]


def merges_an_hour(stack: Rig, batch: int, red: list[str]) -> float:
    from devorch.review.pulls import approve_merges

    test = "; ".join(
        [f"sleep {SUITE_SECONDS}", *(f"test -e NOOP-{key}.md && exit 1" for key in red)]
    )
    with shop_in(stack, f"shop-{batch}-{len(red)}") as shop:
        shop.run(*KEYS, impl="noop", merge_batch=batch, test=f"{test}; true")
        shop.leave()  # so that what goes back to its agent stays there
        project = shop.project
        project.pulls.update(needs_suite=True)
        started = time.perf_counter()
        approve_merges(shop.owner, project, dict.fromkeys(range(1, PULLS + 1)))
        shop.wait(lambda: not project.actions.queued().exists(), seconds=900, every=0.5)
        seconds = time.perf_counter() - started
        assert project.pulls.filter(state="merged").count() == PULLS - len(red)
    return (PULLS - len(red)) * 3600 / seconds


if __name__ == "__main__":
    with rig() as stack:
        for name, red, target in (("all green", [], 5), ("one in 20 red", KEYS[10::20], 2)):
            batched, alone = (merges_an_hour(stack, batch, red) for batch in (8, 1))
            result, baseline = f"{batched:,.0f} an hour", f"`merge_batch: 1`: {alone:,.0f}"
            report(f"Merges, {name}", result, baseline, batched / alone, at_least=target)
