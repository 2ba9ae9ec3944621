"""One more noop task, against plain git doing the same in a reused worktree."""

import statistics
import time
from itertools import pairwise
from pathlib import Path

from benchmarks.rig import report, rig, shop_in
from tests.support.repo import Repo

TASKS = 20
HOPS = 6  # the claim, and the chain's five steps


def plain_git(repo: Repo, folder: Path) -> float:
    clone, worktree = folder / "clone.git", folder / "worktree"
    repo.git("clone", "-q", "--bare", ".", clone)
    repo.git("-C", clone, "worktree", "add", "-q", "--detach", worktree, "main")
    here = ("-C", worktree, "-c", "user.name=Plain", "-c", "user.email=plain@example.com")
    times = []
    for number in range(TASKS):
        started = time.perf_counter()
        repo.git(*here, "fetch", "-q", "origin", "+main:refs/remotes/origin/main")
        repo.git(*here, "checkout", "-qf", "--no-track", "-B", f"plain/{number}", "origin/main")
        repo.git(*here, "clean", "-fdq")
        (worktree / f"NOOP-{number}.md").write_text(str(number))
        repo.git(*here, "add", "-A")
        repo.git(*here, "commit", "-qm", "Noop")
        repo.git(*here, "push", "-q", "origin", "HEAD")
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times)


def measure_hop() -> float:
    """From a chain of steps that do nothing. The queue's folder shows when the last was taken."""
    from celery import chain
    from django.conf import settings

    from devorch.celery import app

    queue, links = settings.HOME / "broker/short", 50
    started = last_seen = time.time()
    chain(*(app.signature("claim", (0,), immutable=True) for _ in range(links))).apply_async()
    while time.time() - last_seen < 0.5:
        time.sleep(0.1)
        last_seen = queue.stat().st_mtime
    return 1000 * (last_seen - started) / links


if __name__ == "__main__":
    with rig() as stack:
        for size in (1_000, 10_000):
            with shop_in(stack, f"shop-{size}") as shop:
                shop.repo.write({f"src/{n // 100}/{n}.py": f"x = {n}\n" for n in range(size)})
                shop.repo.git("add", "src")
                shop.repo.git("-c", "gc.autoDetach=false", "commit", "-qm", "Files")
                # In the second after a checkout, git distrusts time stamps and reads every file.
                shop.run("first", impl="noop")
                time.sleep(1.1)
                shop.start("first", *(f"t{n}" for n in range(TASKS)), impl="noop")
                shop.settle(every=0.5)
                opened = list(
                    shop.project.pulls.order_by("pk").values_list("created_at", flat=True)
                )
                ours = statistics.median(
                    1000 * (b - a).total_seconds() for a, b in pairwise(opened[1:])
                )
                hop = measure_hop()
            plain = plain_git(shop.repo, stack.scratch / f"plain-{size}")
            baseline = f"plain git: {plain:.0f} ms; {HOPS} hops: {HOPS * hop:.0f} ms"
            report(
                f"One more noop task, {size:,} files",
                f"{ours:.0f} ms",
                baseline,
                (ours - HOPS * hop) / plain,
                at_most=2,
            )
