"""Finding the headings and checkboxes of a Markdown file.

Markdown's own rules give the headings, code and HTML. They would lose a box that is indented too
far, so boxes are nested by their numbers first, and only then by their indentation.
"""

import re
import textwrap
from dataclasses import dataclass, field

from markdown_it import MarkdownIt

from devorch.errors import BadInput

MOST_LINES = 50_000
DEEPEST = 20  # lists or quotes within one another
# A word or a letter is a mark only before a number, so spec-kit's `[P] tasks…` is no box.
MARK = r"[xX]|[^\w\s\]]\ufe0f?||\w{1,8}(?=\] +T?\d)"
BOX = re.compile(
    rf" *+(?:[-*+]|(?P<place>\d+)[.)]) *+\[ *+(?P<mark>{MARK}) *+\](?![(:])"
    r"(?P<star>\\?\*(?= ))? *+(?P<text>.*)"
)
TICKS = tuple("xX✓✔☑✅")
NUMBER = re.compile(
    r"[*_]*+(T\d+[a-z]?|\d++(?:\.\d++[a-z]?)+|\d{1,6}[a-z]?(?=[*_]*+[.:)、]))"
    r"[*_]*+[.:)、]?[*_]*+(?: +|$|(?=[^\x00-\x7f]))"
)
TOO_DEEP = re.compile(rf"^(?: *+>){{{DEEPEST}}}", re.MULTILINE)


@dataclass
class Heading:
    level: int
    text: str
    line: int  # from 0, here and below


@dataclass(eq=False)
class Box:
    text: str  # of its first line
    line: int
    indent: int
    number: str  # such as T012 or 2.1, or empty
    words: str  # the text without the number
    is_ticked: bool
    is_optional: bool  # as is each box inside an optional one
    parents: list["Box"] = field(default_factory=list)  # outermost first
    children: list["Box"] = field(default_factory=list)
    is_open: bool = False
    """Whether it, or a box inside it, is required and unfinished."""

    def holds(self, box: "Box") -> bool:
        """Return whether a box that follows is inside this one."""
        if self.number and box.number.startswith(f"{self.number}."):
            return True
        stem, _, last = self.number.rpartition(".")
        is_next = last.isdecimal() and box.number == f"{stem}.{int(last[:9]) + 1}".lstrip(".")
        counts_anew = any(child.number == self.number for child in self.children[-9:])
        return box.indent > self.indent and not (is_next and not counts_anew)


class Checklist:
    def __init__(self, text: str) -> None:
        if text.count("\n") >= MOST_LINES:
            raise BadInput(f"It has more than {MOST_LINES:,} lines.")
        if TOO_DEEP.search(text):
            raise _too_deep()
        self.lines = text.expandtabs(4).split("\n")
        self.headings: list[Heading] = []
        self.boxes: list[Box] = []
        self.quoted_lines: list[int] = []  # of boxes in code or HTML, which are only examples
        self._owners: dict[int, Box] = {}  # the box that each line belongs to
        self._find_boxes(self._parse())

    def _parse(self) -> dict[int, int]:
        """Find the headings. Return the lines of code and HTML, each with its block's first."""
        # With no indented code and no underlined headings, a stray space or rule changes nothing.
        parser = MarkdownIt("commonmark", {"maxNesting": 3 * DEEPEST})
        tokens = parser.disable(["code", "lheading", "reference", "inline"]).parse(
            "\n".join(self.lines)
        )
        quoted: dict[int, int] = {}
        for index, token in enumerate(tokens):
            first, end = token.map or (0, 0)
            if token.level > 2 * DEEPEST:
                raise _too_deep()
            if token.type == "heading_open":
                text = " ".join(tokens[index + 1].content.split())
                self.headings.append(Heading(int(token.tag[1]), text, first))
            elif token.type in ("fence", "html_block"):
                quoted |= dict.fromkeys(range(first, end), first)
        return quoted

    def _find_boxes(self, quoted: dict[int, int]) -> None:
        headings = {heading.line for heading in self.headings}
        has_sections = any(heading.level > 1 for heading in self.headings)
        around: list[Box] = []
        for place, line in enumerate(self.lines):
            found = BOX.match(line)
            if found and place not in quoted:
                box = _box(found, place, counts_by_list=not has_sections)
                while around and not around[-1].holds(box):
                    around.pop()
                self._add(box, around)
                continue
            self.quoted_lines += [place] * bool(found)
            around = [] if place in headings else around
            indent = _indent(self.lines[quoted.get(place, place)])
            if owners := [box for box in around if box.indent < indent]:
                self._owners[place] = owners[-1]

    def _add(self, box: Box, around: list[Box]) -> None:
        if len(around) >= DEEPEST:
            raise _too_deep()
        box.parents = list(around)
        for parent in around[-1:]:
            parent.children.append(box)
            box.is_optional |= parent.is_optional
        around.append(box)
        for each in () if box.is_ticked or box.is_optional else around:
            each.is_open = True
        self.boxes.append(box)
        self._owners[box.line] = box

    def text_of(self, first: int, end: int) -> str:
        """Return these lines, without those of the boxes in them that are finished or optional."""
        lines = []
        for place in range(first, end):
            box = self._owners.get(place)
            if box is None or box.line < first or (box.is_open and box.line != place):
                lines.append(self.lines[place])
            elif box.is_open:
                depth = sum(parent.line >= first for parent in box.parents)
                lines.append(f"{'  ' * depth}- [{'x' if box.is_ticked else ' '}] {box.text}")
        text = re.sub(r"\n{3,}", "\n\n", textwrap.dedent("\n".join(lines)))
        return text.strip("\n").removesuffix("\n---").strip("\n")


def _box(found: re.Match[str], place: int, counts_by_list: bool) -> Box:
    """Make a box. With `counts_by_list`, the number before it counts too, as in `1. [ ] Title`."""
    text = " ".join(found["text"].split())
    numbered = NUMBER.match(text)
    number = numbered[1] if numbered else (found["place"] or "") * counts_by_list
    words = text[numbered.end() if numbered else 0 :]
    words = words.replace("**", "", 1) if words.count("**") % 2 else words  # as in `**1. Title**`
    is_ticked = found["mark"].rstrip("\ufe0f") in TICKS
    return Box(text, place, _indent(found.string), number, words, is_ticked, bool(found["star"]))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _too_deep() -> BadInput:
    return BadInput(f"Its lists or quotes are nested more than {DEEPEST} deep.")
