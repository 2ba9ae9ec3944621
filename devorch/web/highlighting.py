"""A diff as highlighted rows. Only a bounded part is rendered at once; the rest loads on demand."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pygments
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from pygments.formatters import HtmlFormatter
from pygments.lexers import TextLexer, find_lexer_class_for_filename

from devorch.review.diffs import ChangedFile, CommitDiff
from devorch.runtime.masking import sanitize

CHUNK_LINES = 1000
FILES_LISTED, FILES_OPENED = 200, 15
LONGEST_LINE = 2000
HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
KINDS = {"+": "added", "-": "removed", " ": "same"}
NOT_RUN = mark_safe('<small title="No test ran this line">not run</small>')


@dataclass
class Row:
    kind: str
    old: int | str
    new: int | str
    text: str


@dataclass
class Chunk:
    html: SafeString
    rows: int
    next_from: int | None


def overview(diff: CommitDiff, files: list[ChangedFile], start: int) -> dict[str, Any]:
    room, listed = CHUNK_LINES, []
    for index, file in enumerate(files[start : start + FILES_LISTED], start):
        opened = chunk(diff, file, 0) if room > 0 and index < FILES_OPENED else None
        room -= opened.rows if opened else 0
        listed.append((index, sanitize(file.path), file, opened))
    more = start + FILES_LISTED
    return {"files": listed, "next_from": more if files[more:] else None}


def chunk(diff: CommitDiff, file: ChangedFile, start: int) -> Chunk:
    every_row = list(_rows(diff.patch(file.path)))
    rows = every_row[start : start + CHUNK_LINES]
    lexer = (find_lexer_class_for_filename(file.path) or TextLexer)(stripnl=False)
    texts = [_shown(row.text) for row in rows]
    source = "".join(f"{t if r.kind != 'note' else ''}\n" for r, t in zip(rows, texts, strict=True))
    # The formatter escapes the text, and closes its spans at the end of each line.
    coloured = pygments.highlight(source, lexer, HtmlFormatter(nowrap=True)).split("\n")
    uncovered = set(diff.uncovered.get(file.path, ()))
    cells = [
        format_html(
            '<div class="{}"><i>{}</i><i>{}</i><code>{}</code>{}</div>',
            *(row.kind, row.old, row.new, text if row.kind == "note" else mark_safe(html)),
            NOT_RUN if row.kind == "added" and row.new in uncovered else "",
        )
        for row, text, html in zip(rows, texts, coloured, strict=False)
    ]
    end = start + len(rows)
    return Chunk(mark_safe("".join(cells)), len(rows), end if end < len(every_row) else None)


def _shown(line: str) -> str:
    """On one line, so that a lone carriage return can neither hide text nor shift the rows."""
    text = sanitize(line.removesuffix("\r").replace("\r", "␍")[: LONGEST_LINE + 200])
    if len(line) > LONGEST_LINE:
        return f"{text[:LONGEST_LINE]} [… {len(line) - LONGEST_LINE:,} more characters]"
    return text


def _rows(patch: str) -> Iterator[Row]:
    old = new = 0
    in_hunk = False
    for line in patch.removesuffix("\n").split("\n"):
        if hunk := HUNK.match(line):
            old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
            yield Row("note", "", "", line)
        elif in_hunk and (kind := KINDS.get(line[:1])):
            yield Row(
                kind, "" if kind == "added" else old, "" if kind == "removed" else new, line[1:]
            )
            old += kind != "added"
            new += kind != "removed"
        elif line.startswith("diff "):
            in_hunk = False
        elif not line.startswith(("index ", "--- ", "+++ ")):
            yield Row("note", "", "", line)
