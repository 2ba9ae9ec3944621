"""Render a diff as highlighted HTML. A bounded part is rendered, and the rest loads on demand."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pygments
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from pygments.formatters import HtmlFormatter
from pygments.lexers import TextLexer, find_lexer_class_for_filename

from agents.text import counted
from devorch.errors import BadInput
from devorch.review.diffs import ChangedFile, CommitDiff
from devorch.runtime.masking import sanitize
from gitops.patches import DiffLine, parse_patch

CHUNK_LINES = 1000
FILES_LISTED, FILES_OPENED = 200, 15
LONGEST_LINE, MORE_OF_A_LINE = 2000, 50_000
# Header lines to leave out, since the page's heading for the file says the same.
HEADERS = (
    "diff ",
    "index ",
    "--- ",
    "+++ ",
    "similarity index ",
    "new file mode 100644",
    "deleted file mode 100644",
)
NOT_RUN = mark_safe('<small title="No test ran this line">not run</small>')

SURVIVOR = '<p class="survivor">The changed tests still pass with <code>{}</code></p>'


@dataclass
class Chunk:
    html: SafeString
    rows: int
    next_url: str


@dataclass
class ListedFile:
    file: ChangedFile
    anchor: str
    url: str
    uncovered: int
    survivors: int
    chunk: Chunk | None
    """The file's first lines, if it starts expanded."""

    @property
    def name(self) -> str:
        return sanitize(self.file.name)

    @property
    def path(self) -> str:
        return sanitize(self.file.path)

    @property
    def old_path(self) -> str:
        return sanitize(self.file.paths[0])


def overview(
    diff: CommitDiff, files: list[ChangedFile], start: int, url: str = ""
) -> dict[str, Any]:
    room, listed = CHUNK_LINES, []
    for index, file in enumerate(files[start : start + FILES_LISTED], start):
        file_url, anchor = f"{url}&file={index}", f"file-{diff.head[:12]}-{index}"
        opened = chunk(diff, file, 0, file_url) if room > 0 and index < FILES_OPENED else None
        room -= opened.rows if opened else 0
        uncovered = len(diff.uncovered.get(file.path, ()))
        survivors = sum(mutant.path == file.path for mutant in diff.survivors)
        listed.append(ListedFile(file, anchor, file_url, uncovered, survivors, opened))
    more = start + FILES_LISTED
    return {"files": listed, "next_from": more if files[more:] else None}


def chunk(diff: CommitDiff, file: ChangedFile, start: int, url: str = "") -> Chunk:
    every_row = list(_rows(diff.patch(*file.paths)))
    rows = every_row[start : start + CHUNK_LINES]
    lexer = (find_lexer_class_for_filename(file.path) or TextLexer)(stripnl=False)
    texts = [_shown(row.text) for row in rows]
    source = "".join(
        f"{'' if row.kind == 'note' else text[:LONGEST_LINE]}\n"
        for row, text in zip(rows, texts, strict=True)
    )
    # The formatter escapes the text, and closes its spans at the end of each line.
    coloured = pygments.highlight(source, lexer, HtmlFormatter(nowrap=True)).split("\n")
    uncovered = set(diff.uncovered.get(file.path, ()))
    survivors = {
        mutant.line: format_html(SURVIVOR, _shown(mutant.after.strip()))
        for mutant in diff.survivors
        if mutant.path == file.path
    }
    cells = [
        format_html(
            '<div class="{}"><i>{}</i><i>{}</i><code>{}{}</code>{}{}</div>',
            row.kind,
            row.old if row.kind in ("removed", "same") else "",
            row.new if row.kind in ("added", "same") else "",
            text[:LONGEST_LINE] if row.kind == "note" else mark_safe(html),
            _button_for_rest(text, LONGEST_LINE, f"{url}&row={number}"),
            NOT_RUN if row.kind == "added" and row.new in uncovered else "",
            survivors.get(row.new, "") if row.kind == "added" else "",
        )
        for number, (row, text, html) in enumerate(zip(rows, texts, coloured, strict=False), start)
    ]
    end = start + len(rows)
    next_url = f"{url}&from={end}" if end < len(every_row) else ""
    return Chunk(mark_safe("".join(cells)), len(rows), next_url)


def rest_of_line(diff: CommitDiff, file: ChangedFile, row: int, start: int, url: str) -> SafeString:
    found = next(islice(_rows(diff.patch(*file.paths)), row, None), None)
    if found is None:
        raise BadInput("The diff has no such line.")
    text, end = _shown(found.text), start + MORE_OF_A_LINE
    return format_html("{}{}", text[start:end], _button_for_rest(text, end, f"{url}&row={row}"))


def _button_for_rest(text: str, start: int, url: str) -> str:
    if len(text) <= start:
        return ""
    button = '<button class="rest" hx-get="{}&amp;from={}" hx-swap="outerHTML">… {}</button>'
    return format_html(button, url, start, counted(len(text) - start, "more character"))


def _shown(line: str) -> str:
    """Sanitize a line. Show a carriage return inside it as ␍, so that it cannot hide any text."""
    return sanitize(line.removesuffix("\r").replace("\r", "␍"))


def _rows(patch: str) -> Iterator[DiffLine]:
    for line in parse_patch(patch):
        if line.kind != "header":
            yield line
        elif not line.text.startswith(HEADERS):
            yield line._replace(kind="note")
