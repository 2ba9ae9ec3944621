"""Have each engine wait out a very slow server, all at once. This takes about 17 minutes.

One reply comes after six minutes with no byte, and the next after a pause as long in its middle.
The builtin loop also gets a reply that trickles in for 16 minutes.
"""

import time
from dataclasses import replace

from benchmarks.rig import new_shop, rig
from tests.support.replies import say

SILENCE, TRICKLE = 370, 960  # seconds
APIS = {"claude-code": "anthropic", "codex": "openai-responses"}

if __name__ == "__main__":
    with rig() as stack:
        from devorch.operations.child_processes import SERVICES, ChildProcesses
        from tests.support.engines import BUILTIN, CLAUDE_CODE, OLDER_CODEX, OPENCODE

        with ChildProcesses(SERVICES, on_demand=True) as processes:
            shops = {}
            for dialect in (BUILTIN, CLAUDE_CODE, OLDER_CODEX, OPENCODE):
                key, first = dialect.engine, dialect.sh("echo > a.txt").but(seconds=SILENCE)
                second = say("Now to finish.") + dialect.done()
                second = second.but(pause=lambda event: time.sleep(SILENCE * (event == 5)))
                if dialect is BUILTIN:  # its reply has nine events
                    first = first.but(seconds=0, pause=lambda event: time.sleep(TRICKLE / 8))
                    second = dialect.done()
                stack.model.script(key, first, second)
                free = {"api": APIS.get(key, "openai-chat"), "input": 0, "output": 0}
                chosen = replace(dialect, model="local-model").settings
                shops[key] = new_shop(stack, key, processes)
                shops[key].start(key, **chosen, models={"local-model": free})
            for key, shop in shops.items():
                shop.settle(seconds=1500)
                calls = stack.model.heard(key)
                seconds = ", ".join(f"{call.answered - call.received:.0f} s" for call in calls)
                print(f"{key}: {shop.statuses()[key]}, after calls of {seconds}", flush=True)
                assert (shop.statuses()[key], len(calls)) == ("in_review", 2)
