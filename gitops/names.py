"""Validate and choose branch names."""

import re
from collections.abc import Collection
from itertools import count

_INVALID = re.compile(
    r"^$|^[-/.]|^@$|^HEAD$|[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|[/.]$"
)


def is_valid_branch(name: str) -> bool:
    return not _INVALID.search(name)


def free_branch(task_key: str, taken: Collection[str]) -> str:
    """Return `feature/<key>`, or the nearest name that clashes with no branch in `taken`."""
    # A ref cannot be both a file and a folder, so a branch `feature` rules out `feature/x`.
    stem = f"feature-{task_key}" if "feature" in taken else f"feature/{task_key}"
    candidates = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(
        name
        for name in candidates
        if name not in taken and not any(other.startswith(f"{name}/") for other in taken)
    )
