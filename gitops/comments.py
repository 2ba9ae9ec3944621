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
    version: str = ""
    """Which version of the file that was, such as "before the change", unless it is the present."""

    def __str__(self) -> str:
        """As Markdown, which a PR's timeline renders."""
        place = f"`{self.path}:{self.line}`" if self.line else f"`{self.path}`"
        heading = f"On {place}, {self.version}:" if self.version else f"On {place}:"
        excerpt = "\n".join(f"    {line}" for line in self.excerpt.splitlines()[-EXCERPT_LINES:])
        return "\n\n".join(filter(None, [heading, excerpt, self.text]))


def with_comments(text: str, comments: Iterable[LineComment]) -> str:
    """A whole review, as feedback for the agent."""
    return "\n\n".join(filter(None, [text.strip(), *map(str, comments)]))
