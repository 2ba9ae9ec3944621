"""Runs every benchmark, each in a process of its own, and prints a Markdown table."""

import subprocess
import sys

print("| Work | devorch | Baseline | Ratio | Target | |\n|---|---|---|---|---|---|", flush=True)
for benchmark in (
    "turns",
    "meter",
    "engines",
    "noop",
    "merges",
    "backlog",
    "startup",
    "fleet",
    "machines",
    "scale",
    "scale --team",
    "idle",
):
    subprocess.run([sys.executable, "-m", *f"benchmarks.{benchmark}".split()], check=True)
