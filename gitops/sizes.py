"""Check the size of a change before git stores it."""

import os
from contextlib import suppress
from pathlib import Path

from gitops.errors import ChangeTooLarge
from gitops.runner import Git

MB = 1024 * 1024
NAMED = 5
# git treats a larger file as binary. Diffing its lines would take ten times its size in memory.
BIG_FILE_MB = 8
SPARE_MEMORY = ("-c", f"core.bigFileThreshold={BIG_FILE_MB}m")


def check(git: Git, changed: list[str], limit_mb: int) -> None:
    """Raise ChangeTooLarge if the files exceed the limit. Files that only moved do not count."""
    assert git.work_tree
    sizes, limit = {}, limit_mb * MB
    for path in changed:
        with suppress(OSError):  # deleted
            sizes[path] = (git.work_tree / path).lstat().st_size
    if sum(sizes.values()) > limit:
        for path in _moved(git, sizes):
            del sizes[path]
    if (total := sum(sizes.values())) <= limit:
        return
    excess, rest = [], total
    for path in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if rest > limit:
            excess.append(path)
            rest -= sizes[path]
    largest = ", ".join(f"{path!r} ({sizes[path] / MB:,.1f} MB)" for path in excess[:NAMED])
    raise ChangeTooLarge(
        f"The new and changed files come to {total / MB:,.1f} MB, and `limits.change_mb` allows "
        f"{limit_mb}. The largest: {largest}.",
        excess,
    )


def _moved(git: Git, sizes: dict[str, int]) -> list[str]:
    assert git.work_tree
    tree = git("write-tree").text
    rows = git("ls-tree", "-r", "--format=%(objectname) %(objectsize)", tree).text.splitlines()
    known = dict(row.split() for row in rows)
    known_sizes = set(known.values())
    alike = [
        path
        for path, size in sizes.items()
        if str(size) in known_sizes and _can_hash(git.work_tree / path)
    ]
    names = b"".join(os.fsencode(f"./{path}\n") for path in alike)
    ids = git(*SPARE_MEMORY, "hash-object", "--no-filters", "--stdin-paths", stdin=names)
    return [path for path, id_ in zip(alike, ids.text.split(), strict=True) if id_ in known]


def _can_hash(file: Path) -> bool:
    return file.is_file() and not file.is_symlink() and str(file).isprintable()
