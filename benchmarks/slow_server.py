"""Have each engine wait out a very slow server, all at once. This takes 17 minutes.

One reply comes after 11 minutes with no byte, and another pauses as long in its middle. A third,
for the builtin loop, trickles in for 16 minutes.
"""

import time
from dataclasses import replace
from typing import Any

from benchmarks.rig import new_shop, rig
from tests.support.replies import Turn, say

SILENCE, TRICKLE = 660, 960  # seconds
APIS = {"claude-code": "anthropic", "codex": "openai-responses"}


def slow_replies(dialect: Any) -> dict[str, Turn]:
    work = say("Let me add it.") + dialect.sh("echo > a.txt")
    replies = {
        "late": work.but(seconds=SILENCE),
        "pausing": work.but(pause=lambda event: time.sleep(SILENCE * (event == 5))),
    }
    trickling = work.but(pause=lambda event: time.sleep(TRICKLE / 10))  # it has ten events
    return replies | ({"trickling": trickling} if dialect.engine == "builtin" else {})


if __name__ == "__main__":
    with rig() as stack:
        from devorch.operations.child_processes import SERVICES, ChildProcesses
        from tests.support.engines import BUILTIN, CLAUDE_CODE, OLDER_CODEX, OPENCODE

        with ChildProcesses(SERVICES, on_demand=True) as processes:
            shops = {}
            for dialect in (BUILTIN, CLAUDE_CODE, OLDER_CODEX, OPENCODE):
                free = {"api": APIS.get(dialect.engine, "openai-chat"), "input": 0, "output": 0}
                chosen = replace(dialect, model="local-model").settings
                for kind, reply in slow_replies(dialect).items():
                    stack.model.script(key := f"{dialect.engine}-{kind}", reply, dialect.done())
                    shops[key] = new_shop(stack, key, processes)
                    shops[key].start(key, **chosen, models={"local-model": free})
            for key, shop in shops.items():
                shop.settle(seconds=2 * TRICKLE)
                first, *others = stack.model.heard(key)
                seconds = first.answered - first.received
                print(f"{key}: {shop.statuses()[key]}, after a call of {seconds:.0f} s", flush=True)
                assert (shop.statuses()[key], len(others)) == ("in_review", 1)
