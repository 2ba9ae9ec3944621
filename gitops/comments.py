"""A reviewer's comments on lines, wherever they were written, and how an agent reads them."""

from collections.abc import Iterable
from dataclasses import dataclass

EXCERPT_LINES = 4


@dataclass(frozen=True)
class LineComment:
    path: str
    line: int | None
    """In the file as the reviewer saw it. None for the file as a whole."""
    text: str
    excerpt: str = ""
    """The diff down to that line, by which the place is found again once lines have moved."""

    def __str__(self) -> str:
        place = f"{self.path}:{self.line}" if self.line else self.path
        return "\n".join([f"On {place}:", *self.excerpt.splitlines()[-EXCERPT_LINES:], self.text])


def with_comments(text: str, comments: Iterable[LineComment]) -> str:
    """A whole review, as feedback for the agent."""
    return "\n\n".join(filter(None, [text.strip(), *map(str, comments)]))
