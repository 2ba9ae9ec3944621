"""Find files that git reports as modified, though they are exactly as it checked them out.

For example, a file may have been committed with CRLF before `.gitattributes` declared it text.
Storing it again would convert it, and commit a change that nobody made.
"""

import filecmp
import stat
import tempfile
from dataclasses import replace
from pathlib import Path

from gitops.runner import Git, nul_joined


def untouched(git: Git, modified: list[str]) -> set[str]:
    """Return the `modified` paths that are identical to a fresh checkout from the index."""
    if not modified:
        return set()
    assert git.work_tree
    with tempfile.TemporaryDirectory() as scratch:
        elsewhere = replace(git, work_tree=Path(scratch))
        elsewhere("checkout-index", "-z", "--stdin", stdin=nul_joined(modified))
        return {path for path in modified if _same(git.work_tree / path, Path(scratch, path))}


def _same(file: Path, original: Path) -> bool:
    try:
        modes = file.lstat().st_mode, original.lstat().st_mode
        return (
            all(map(stat.S_ISREG, modes))
            and modes[0] & stat.S_IXUSR == modes[1] & stat.S_IXUSR
            and filecmp.cmp(file, original, shallow=False)
        )
    except OSError:
        return False
