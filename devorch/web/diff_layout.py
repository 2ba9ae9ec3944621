"""Lay a diff out for a page. Each answer has a bounded size, and the rest loads on demand."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice, pairwise
from typing import Any

from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from agents.text import counted
from devorch.errors import BadInput
from devorch.review.diffs import ChangedFile, CommitDiff
from devorch.runtime.masking import sanitize
from devorch.web.highlighting import LONGEST_LINE, Excerpt, highlighted, mark_changes, mark_words
from gitops.patches import DiffLine, parse_patch

FILES_LISTED = 200
# Bytes of HTML. Each limit may be passed by one file or one line, and a page stays under 2 MB.
LIST_BYTES, OPEN_BYTES, CHUNK_BYTES = 300_000, 800_000, 300_000
CHUNK_LINES, CHUNK_CHARACTERS = 1000, 80_000
MORE_OF_A_LINE = 15_000  # comparing two such parts takes memory by the square
LONGEST_PATH = 4096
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
ENDS_WITHOUT_CR = re.compile(r"^[-+ ].*(?<!\r)\n(?!\\)", re.MULTILINE)
NOT_RUN = mark_safe('<small title="No test ran this line">not run</small>')
SURVIVOR = '<p class="survivor">The changed tests still pass with <code>{}</code></p>'


@dataclass
class Chunk:
    html: SafeString
    next_url: str = ""


@dataclass
class ListedFile:
    file: ChangedFile
    anchor: str
    url: str
    uncovered: int
    survivors: int
    chunk: Chunk | None = None
    """The file's first lines, if it starts open."""

    @property
    def name(self) -> str:
        return sanitize(self.file.name)[: 2 * LONGEST_PATH]

    @property
    def path(self) -> str:
        return sanitize(self.file.path)[:LONGEST_PATH]

    @property
    def old_path(self) -> str:
        return sanitize(self.file.paths[0])[:LONGEST_PATH]


def overview(diff: CommitDiff, files: list[ChangedFile], start: int, url: str) -> dict[str, Any]:
    """List the files from `start`, and open those that people wrote while there is room."""
    room_to_list, room_to_open, listed = LIST_BYTES, OPEN_BYTES, []
    for index, file in enumerate(files[start : start + FILES_LISTED], start):
        uncovered = len(diff.uncovered.get(file.path, ()))
        survivors = sum(mutant.path == file.path for mutant in diff.survivors)
        anchor = f"file-{diff.head[:12]}-{index}"
        listed.append(row := ListedFile(file, anchor, f"{url}&file={index}", uncovered, survivors))
        if room_to_open > 0 and not file.is_generated:
            row.chunk = chunk(diff, file, 0, row.url)
            room_to_open -= len(row.chunk.html.encode())
        room_to_list -= len(escape(2 * row.name + row.path + row.old_path).encode())
        if room_to_list <= 0:
            break
    more = start + len(listed)
    return {"files": listed, "next_from": more if more < len(files) else None}


def chunk(diff: CommitDiff, file: ChangedFile, start: int, url: str) -> Chunk:
    """Render as many of a file's rows as fit, from the row `start`."""
    if file.is_too_large:
        note = '<p class="empty">To see it: <code>{}</code></p>'
        return Chunk(format_html(note, sanitize(diff.command_for(file))))
    rest = islice(_rows(diff, file), start, None)
    rows, room = [], CHUNK_CHARACTERS
    for row in islice(rest, CHUNK_LINES):
        rows.append(row)
        if (room := room - min(len(row.text), LONGEST_LINE)) <= 0:
            break
    cells, room = [], CHUNK_BYTES
    for cell in _cells(diff, file, rows, start, url):
        cells.append(cell)
        if (room := room - len(cell.encode())) <= 0:
            break
    has_more = len(cells) < len(rows) or next(rest, None)
    return Chunk(mark_safe("".join(cells)), f"{url}&from={start + len(cells)}" if has_more else "")


def _cells(
    diff: CommitDiff, file: ChangedFile, rows: list[DiffLine], start: int, url: str
) -> Iterator[SafeString]:
    lines = [(row, Excerpt(_shown(row.text), number)) for number, row in enumerate(rows, start)]
    # "No newline at end of file" can stand between a removed line and its replacement.
    compared = (line for line in lines if not _is_about_newline(line[0]))
    grouped = groupby(compared, key=lambda line: line[0].kind)
    blocks = [(kind, [excerpt for _, excerpt in block]) for kind, block in grouped]
    for (kind, removed), (next_kind, added) in pairwise(blocks):
        if (kind, next_kind) == ("removed", "added"):
            mark_changes(removed, added)
    uncovered = set(diff.uncovered.get(file.path, ()))
    survivors = {
        mutant.line: format_html(SURVIVOR, _shown(mutant.after.strip())[:LONGEST_LINE])
        for mutant in diff.survivors
        if mutant.path == file.path
    }
    code = highlighted(file.path, [excerpt for row, excerpt in lines if row.kind != "note"])
    for row, excerpt in lines:
        row_url = f"{url}&row={excerpt.row}"
        rest_url = f"{row_url}&partner={excerpt.partner.row}" if excerpt.partner else row_url
        remark = ", with more changes" * excerpt.hides_a_change
        yield format_html(
            '<div class="{}"><i>{}</i><i>{}</i><code>{}{}{}</code>{}{}</div>',
            row.kind,
            row.old if row.kind in ("removed", "same") else "",
            row.new if row.kind in ("added", "same") else "",
            _button_for(0, excerpt.start, row_url),
            excerpt.text if row.kind == "note" else next(code),
            _button_for(excerpt.end, len(excerpt.line), rest_url, remark),
            NOT_RUN if row.kind == "added" and row.new in uncovered else "",
            survivors.get(row.new, "") if row.kind == "added" else "",
        )


def _is_about_newline(row: DiffLine) -> bool:
    return row.kind == "note" and row.text.startswith("\\")


def part_of_line(
    diff: CommitDiff, file: ChangedFile, rows: list[int], start: int, end: int, url: str
) -> SafeString:
    """Render more of the first of these rows, compared with the second if there is one."""
    length = min(end - start, MORE_OF_A_LINE)
    found = {n: row for n, row in enumerate(islice(_rows(diff, file), max(rows) + 1)) if n in rows}
    if length <= 0 or found.keys() != set(rows):
        raise BadInput("The diff has no such line.")
    excerpt, *partners = (Excerpt(_shown(found[n].text), n, start, length) for n in rows)
    url = f"{url}&row={excerpt.row}"
    for partner in partners:
        mark_words(excerpt, partner)
        excerpt.partner, url = partner, f"{url}&partner={partner.row}"
    button = _button_for(excerpt.end, end, url, ", with more changes" * excerpt.hides_a_change)
    return format_html("{}{}", next(highlighted("", [excerpt])), button)


def _button_for(start: int, end: int, url: str, remark: str = "") -> str:
    """Return a button that loads these characters of a line, or "" if there are none."""
    if end <= start:
        return ""
    button = '<button class="rest" hx-get="{}" hx-swap="outerHTML">… {}</button>'
    more = counted(end - start, "more character") + remark
    return format_html(button, f"{url}&from={start}&to={end}", more)


def _shown(line: str) -> str:
    """Sanitize a line. Show a carriage return inside it as ␍, so that it cannot hide any text."""
    return sanitize(line.removesuffix("\r").replace("\r", "␍"))


def _rows(diff: CommitDiff, file: ChangedFile) -> Iterator[DiffLine]:
    patch = diff.patch_of(file)
    # Line endings are shown only if they differ, since a change may be to nothing else.
    if ENDS_WITHOUT_CR.search(patch, max(0, patch.find("\n@@"))):
        patch = patch.replace("\r", "␍")
    for line in parse_patch(patch):
        if line.kind != "header":
            yield line
        elif not line.text.startswith(HEADERS):
            yield line._replace(kind="note")
