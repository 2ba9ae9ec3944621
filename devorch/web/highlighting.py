"""Colour the lines of a diff by their syntax, and mark the words that changed within a line."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from html import escape
from itertools import accumulate, groupby
from typing import Any

from django.utils.safestring import SafeString, mark_safe
from pygments.lexers import TextLexer, find_lexer_class_for_filename
from pygments.token import Token
from rapidfuzz.distance import Indel, Prefix

LONGEST_LINE = 2000  # characters that are shown at first
BEFORE_A_CHANGE = 200  # of those, in a long line that changed further on
LINES_COMPARED = 8  # how far ahead a removed line looks for the line that replaced it
ALIKE = 0.5  # the share of their text that two lines must have in common
WORD = re.compile(r"\w+|\s+|.")
STYLES = {
    "keyword": (Token.Keyword, Token.Operator.Word, Token.Name.Tag),
    "literal": (Token.Literal,),
    "code-comment": (Token.Comment,),
    "defined": (Token.Name.Function, Token.Name.Class),
}


@dataclass
class Excerpt:
    """The part of a diff's row that is shown. For most rows, that is the whole line."""

    line: str
    row: int = 0
    start: int = 0
    length: int = LONGEST_LINE
    changed: set[int] = field(default_factory=set)
    """The places in `text` of the characters to mark."""
    partner: "Excerpt | None" = None
    """The line that it replaces, or that replaces it."""

    @property
    def end(self) -> int:
        return self.start + self.length

    @property
    def text(self) -> str:
        return self.line[self.start : self.end]

    @property
    def hides_a_change(self) -> bool:
        return self.partner is not None and not self.partner.line.endswith(self.line[self.end :])


def mark_changes(removed: Sequence[Excerpt], added: Sequence[Excerpt]) -> None:
    """Pair each removed line with a similar added one, in order, and mark where the two differ."""
    unpaired = list(added)
    for old in removed:
        near = unpaired[:LINES_COMPARED]
        scores = [Indel.normalized_similarity(old.text.strip(), new.text.strip()) for new in near]
        if scores and max(scores) >= ALIKE:
            index = scores.index(max(scores))
            _mark_pair(old, unpaired[index])
            del unpaired[: index + 1]


def _mark_pair(old: Excerpt, new: Excerpt) -> None:
    old.partner, new.partner = new, old
    same = Prefix.similarity(old.line, new.line)
    if same > LONGEST_LINE - BEFORE_A_CHANGE and max(len(old.line), len(new.line)) > LONGEST_LINE:
        old.start = new.start = same - BEFORE_A_CHANGE
    mark_words(old, new)


def mark_words(old: Excerpt, new: Excerpt) -> None:
    old_words, new_words = WORD.findall(old.text), WORD.findall(new.text)
    old_at, new_at = (list(accumulate(map(len, w), initial=0)) for w in (old_words, new_words))
    edits = list(Indel.opcodes(old_words, new_words))
    # Where the lines were cut, they may differ only because an earlier change has shifted one.
    while edits and edits[-1].tag != "equal" and old.end < max(len(old.line), len(new.line)):
        edits.pop()
    while edits and edits[0].tag != "equal" and old.start:
        edits.pop(0)
    for edit in edits:
        if edit.tag != "equal":
            old.changed.update(range(old_at[edit.src_start], old_at[edit.src_end]))
            new.changed.update(range(new_at[edit.dest_start], new_at[edit.dest_end]))


def highlighted(path: str, excerpts: Sequence[Excerpt]) -> Iterator[SafeString]:
    """Yield each excerpt as HTML. The lexer only chooses colours, so it cannot alter the text."""
    lexer = (find_lexer_class_for_filename(path) or TextLexer)()
    tokens = lexer.get_tokens_unprocessed("".join(f"{each.text}\n" for each in excerpts))
    styles = (style for _, kind, text in tokens for style in [_style_of(kind)] * len(text))
    for excerpt in excerpts:
        text = excerpt.text
        looks = [(next(styles, ""), place in excerpt.changed) for place in range(len(text))]
        next(styles, "")  # the line's end
        pieces, start = [], 0
        for (style, is_changed), run in groupby(looks):
            end = start + len(list(run))
            piece, tag = escape(text[start:end], quote=False), "mark" if is_changed else "span"
            attribute = f' class="{style}"' if style else ""
            pieces.append(f"<{tag}{attribute}>{piece}</{tag}>" if style or is_changed else piece)
            start = end
        yield mark_safe("".join(pieces))


@cache
def _style_of(token: Any) -> str:
    return next((name for name, kinds in STYLES.items() if any(token in k for k in kinds)), "")
