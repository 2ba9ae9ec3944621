"""Finding the headings and checkboxes of a Markdown file."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.token import Token

from devorch.errors import BadInput

MOST_LINES = 50_000
DEEPEST = 20  # lists within lists
# A box holds an x, a sign or nothing. So spec-kit's `[P]` is none, nor is the link `[x](…)`.
MARK = r"\[ *(?P<mark>[xX]|[^\w\s\]]|) *\]"
BOX = re.compile(MARK + r"(?![(:])(?P<star>\\?\*(?= ))? *(?P<text>.*)")
BULLET = re.compile(rf"^( *)([-*+]|\d+[.)]) *(?={MARK})")
TICKS = tuple("xX✓✔✅")
NUMBER = re.compile(r"[*_]*(T\d+[a-z]?|\d+[a-z]?(?:\.\d+[a-z]?)*)[*_]*[.:)]?[*_]*(?: +|$)")


@dataclass
class Heading:
    level: int
    text: str
    line: int  # from 0, here and below


@dataclass
class Box:
    text: str  # of its first line
    line: int
    end: int  # the line after it and everything nested in it
    is_ticked: bool
    is_optional: bool
    parent: "Box | None"
    children: list["Box"] = field(default_factory=list)

    @property
    def number(self) -> str:
        """Its number, such as T012 or 2.1, or ""."""
        return found[1] if (found := NUMBER.match(self.text)) else ""

    @property
    def words(self) -> str:
        return self.text[found.end() :] if (found := NUMBER.match(self.text)) else self.text

    @property
    def is_open(self) -> bool:
        """Whether it, or a box inside it, is required and unfinished."""
        has_work = not self.is_ticked or any(child.is_open for child in self.children)
        return has_work and not self.is_optional


class Checklist:
    def __init__(self, text: str) -> None:
        if text.count("\n") >= MOST_LINES:
            raise BadInput(f"It has more than {MOST_LINES:,} lines.")
        self.lines = [BULLET.sub(r"\1\2 ", line.expandtabs(4)) for line in text.split("\n")]
        self.headings: list[Heading] = []
        self.boxes: list[Box] = []
        self.quoted_lines: list[int] = []  # of boxes in code or HTML, which are only examples
        # With no indented code and no underlined headings, a stray space or rule changes nothing.
        parser = MarkdownIt("commonmark", {"maxNesting": 3 * DEEPEST})
        parser.disable(["code", "lheading", "reference", "inline"])
        self._read(parser.parse("\n".join(self.lines)))

    def _read(self, tokens: list[Token]) -> None:
        around: list[Box] = []
        for index, token in enumerate(tokens):
            first, end = token.map or (0, 0)
            if token.level > 2 * DEEPEST:
                raise BadInput(f"Line {first + 1} is nested more than {DEEPEST} deep.")
            if token.type == "heading_open":
                text = " ".join(tokens[index + 1].content.split())
                self.headings.append(Heading(int(token.tag[1]), text, first))
            elif token.type in ("fence", "html_block"):
                self.quoted_lines += (n for n in range(first, end) if BULLET.match(self.lines[n]))
            elif token.type == "list_item_open" and tokens[index + 1].type == "paragraph_open":
                if not (found := BOX.match(tokens[index + 2].content)):
                    continue
                around = [box for box in around if box.end > first]
                is_ticked, text = found["mark"] in TICKS, " ".join(found["text"].split())
                parent = around[-1] if around else None
                box = Box(text, first, end, is_ticked, bool(found["star"]), parent)
                if parent:
                    parent.children.append(box)
                around.append(box)
                self.boxes.append(box)

    def text_of(self, first: int, end: int, boxes: list[Box]) -> str:
        """Return these lines, without those of the `boxes` that are finished or optional."""
        lines = self._lines_to_do(first, end, {box.line: box for box in boxes})
        text = textwrap.dedent("\n".join(lines))
        return re.sub(r"\n{3,}", "\n\n", text).strip("\n").removesuffix("\n---").strip("\n")

    def _lines_to_do(self, line: int, end: int, boxes: dict[int, Box]) -> Iterator[str]:
        while line < end:
            if not (box := boxes.get(line)):
                yield self.lines[line]
            elif box.is_open:
                depth, outer = 0, box.parent
                while outer and outer.line in boxes:
                    depth, outer = depth + 1, outer.parent
                yield f"{'  ' * depth}- [{'x' if box.is_ticked else ' '}] {box.text}"
            else:
                line = box.end - 1
                yield from [""] * (not self.lines[line])
            line += 1
