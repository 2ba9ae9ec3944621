"""A reviewer's line comments, from a forge or from devorch's pages, formatted for an agent."""

from collections.abc import Iterable
from dataclasses import dataclass

EXCERPT_LINES = 4


@dataclass(frozen=True)
class LineComment:
    path: str
    line: int | None
    """The line number in the version that the reviewer saw. None for the whole file."""
    text: str
    excerpt: str = ""
    """The diff down to that line, which identifies the place even after lines have moved."""
    version: str = ""
    """The version that the reviewer saw, such as "before the change". Empty for the current one."""

    def __str__(self) -> str:
        """Format the comment as Markdown, which a PR's timeline renders."""
        place = f"`{self.path}:{self.line}`" if self.line else f"`{self.path}`"
        heading = f"On {place}, {self.version}:" if self.version else f"On {place}:"
        excerpt = "\n".join(f"    {line}" for line in self.excerpt.splitlines()[-EXCERPT_LINES:])
        return "\n\n".join(filter(None, [heading, excerpt, self.text]))


def with_comments(text: str, comments: Iterable[LineComment]) -> str:
    """Join a review's text and its line comments into feedback for the agent."""
    return "\n\n".join(filter(None, [text.strip(), *map(str, comments)]))
