"""Time from a reply to the next request, and the cache's share, in 50 turns of a small command."""

import os
import statistics
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks.rig import Rig, report, rig, shop_in
from tests.support.replies import call, done, sh, write

TURNS, ROUNDS = 50, 3
COMMANDS = [f"seq {n} {n + 99}" for n in range(TURNS)]  # the same one would be repetition


def gaps(requests: list[Any]) -> list[float]:
    return [1000 * (b.received - a.answered) for a, b in pairwise(requests[: TURNS + 1])]


def cache_share(requests: list[Any]) -> float:
    def total(*names: str) -> int:
        return sum(request.usage[name] for request in requests for name in names)

    read = total("cache_read_input_tokens")
    return read / (read + total("cache_creation_input_tokens", "input_tokens"))


def run_mini(stack: Rig) -> list[Any]:
    finish = call("bash", command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
    stack.model.reset()
    stack.model.script("mini", *(call("bash", command=each) for each in COMMANDS), finish)
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "MSWEA_COST_TRACKING": "ignore_errors"}
    offline["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
    offline["MSWEA_GLOBAL_CONFIG_DIR"] = str(stack.scratch)
    command = [
        Path(sys.prefix, "baseline/bin/python"),
        "-P",
        Path(__file__).with_name("mini_swe_agent.py"),
    ]
    subprocess.run(
        command, cwd=stack.scratch, env=os.environ | offline, check=True, stdout=subprocess.DEVNULL
    )
    return stack.model.requests


def run_ours(stack: Rig, shop: Any, key: str, interrupted: bool = False) -> list[Any]:
    from devorch.actions.approvals import approve

    turns = list(map(sh, COMMANDS))
    if interrupted:
        turns[TURNS // 2] = sh(f"touch asked; {COMMANDS[TURNS // 2]}")
    stack.model.reset()
    stack.model.script(key, *turns, write("a.txt") + done())
    shop.start(key, permissions={"ask": ["Terminal(touch)"], "deny": ["Terminal(curl)"]})
    shop.settle(every=0.5)
    if interrupted:
        shop.kill("long")
        approve(shop.owner, shop.project.actions.pending().get(type="terminal"))
        shop.settle()
    assert shop.task(key).status == "in_review"
    return stack.model.requests


if __name__ == "__main__":
    with rig() as stack, shop_in(stack) as shop:
        stack.model.thinks = False  # the baseline re-spells its history, which breaks signatures
        our_gaps, their_gaps = [], []
        for round_ in range(ROUNDS):
            their_gaps += gaps(theirs := run_mini(stack))
            our_gaps += gaps(ours := run_ours(stack, shop, f"t{round_}"))
        resumed = cache_share(run_ours(stack, shop, "resumed", interrupted=True))
    mine, baseline = statistics.median(our_gaps), statistics.median(their_gaps)
    report(
        "Reply to next request",
        f"{mine:.1f} ms",
        f"mini-swe-agent: {baseline:.1f} ms",
        mine / baseline,
        at_most=0.85,
    )
    shares = f"{cache_share(ours):.1%}; {resumed:.1%} across an approval and a restart"
    report(
        "Input read from the cache",
        shares,
        f"mini-swe-agent: {cache_share(theirs):.1%}",
        min(resumed, cache_share(ours)),
        at_least=0.95,
    )
