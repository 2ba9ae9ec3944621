"""What the meter adds to the time until a reply's first byte."""

import multiprocessing
import os
import sys
import time
from statistics import median

import httpx2

from benchmarks.rig import new_shop, report, rig
from tests.support.model import FORMATS
from tests.support.replies import sh

CALLS = 60
TARGET_MS = 15
OPENING = "Read this first. " * 3000  # 50 kB, as an engine's first request has
STEP = "A line of output. " * 110


def first_byte(url: str, socket: str | None, key: str, body: dict[str, object]) -> float:
    """In milliseconds. It runs in a process of its own, as an engine does."""
    transport = httpx2.HTTPTransport(uds=socket)
    with httpx2.Client(transport=transport, headers={"authorization": f"Bearer {key}"}) as client:
        request = client.build_request("POST", url, json=body)
        started = time.perf_counter()
        chunks = client.send(request, stream=True).raise_for_status().iter_raw()
        next(chunks)
        waited = time.perf_counter() - started
        list(chunks)
    return waited * 1000


if __name__ == "__main__":
    team = "--team" in sys.argv
    with multiprocessing.Pool(1) as client, rig(team) as stack:
        from tests.support.metering import ASK, REQUESTS, engine_of

        stack.model.default = lambda request: sh("ls")
        for route, request in REQUESTS.items():
            shop = new_shop(stack, route.rpartition("/")[2])
            turns, direct, metered = [ASK, {"role": "user", "content": OPENING}], [], []
            with engine_of(shop, route, budget=100) as engine:
                straight = (os.environ["ANTHROPIC_BASE_URL"] + route, None, FORMATS[route].KEY)
                through = (f"http://meter{route}", str(engine.socket), engine.meter.token)
                for number in range(CALLS):
                    turns.append({"role": "assistant", "content": f"Step {number}."})
                    turns.append({"role": "user", "content": f"{number} {STEP}"})
                    field = "input" if "input" in request else "messages"
                    body = request | {field: turns, "stream": True}
                    direct.append(client.apply(first_byte, (*straight, body)))
                    metered.append(client.apply(first_byte, (*through, body)))
            added = median(slow - fast for slow, fast in zip(metered, direct, strict=True))
            report(
                f"The meter, to the first byte of `{route}`{', PostgreSQL' * team}",
                f"{added:.1f} ms more than the direct {median(direct):.1f} ms",
                f"{TARGET_MS} ms",
                added / TARGET_MS,
                at_most=1,
            )
