"""The Dockerfile's instructions, for running its commands where there is no Docker engine."""

import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]


def instructions():
    """Return each instruction as its verb and the rest, with continued lines joined."""
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines()
    return [tuple(line.split(" ", 1)) for line in lines if line and not line.startswith("#")]


def default_arguments():
    stated = (shlex.split(rest)[0] for verb, rest in instructions() if verb == "ARG")
    return dict(each.split("=", 1) for each in stated)
