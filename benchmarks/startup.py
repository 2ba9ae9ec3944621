"""`devorch --help`, against the least that a Django program imports."""

import statistics
import subprocess
import sys
import time

from benchmarks.rig import report

ROUNDS = 11


def milliseconds(*arguments: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return 1000 * (time.perf_counter() - started)


if __name__ == "__main__":
    rounds = [
        (milliseconds("-m", "devorch", "--help"), milliseconds("-c", "import django.db.models"))
        for _ in range(ROUNDS)
    ]
    ours, least = map(statistics.median, zip(*rounds, strict=True))
    baseline = f"`import django.db.models`: {least:.0f} ms"
    report("`devorch --help`", f"{ours:.0f} ms", baseline, ours / least, at_most=1)
