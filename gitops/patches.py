"""Parse unified diffs, as git prints them and as forges quote them in review comments."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

LineKind = Literal["header", "note", "added", "removed", "same"]

LINE = re.compile("^.*$", re.MULTILINE)
HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
KINDS: dict[str, LineKind] = {"+": "added", "-": "removed", " ": "same", "": "same"}


class DiffLine(NamedTuple):
    """A line of a diff. A `header` precedes a file's hunks, and a `note` is a line such as `@@`."""

    kind: LineKind
    text: str
    old: int = 0
    """The line's number in the old file. For an added line, that of the next old line."""
    new: int = 0
    """The line's number in the new file. For a removed line, that of the next new line."""


def parse_patch(patch: str) -> Iterator[DiffLine]:
    """Yield the lines of a diff. Only LF ends a line, and a hunk may be shorter than it claims."""
    old = new = 0
    in_hunk = False
    for found in LINE.finditer(patch.removesuffix("\n")):  # one at a time: it may have millions
        line = found[0]
        if hunk := HUNK.match(line):
            old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
            yield DiffLine("note", line)
        elif in_hunk and (kind := KINDS.get(line[:1])):
            yield DiffLine(kind, line[1:], old, new)
            old += kind != "added"
            new += kind != "removed"
        else:
            in_hunk = in_hunk and not line.startswith("diff ")
            yield DiffLine("note" if in_hunk else "header", line)
