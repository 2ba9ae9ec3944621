"""Find the files that a note imports with `@path`."""

import posixpath
import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from agents.repository.files import RepositoryFiles

SEARCHED = 200_000  # characters of a note
PROSE = ("", ".md", ".mdc", ".markdown", ".txt")  # in other files, an @ is no import
COMMENT = re.compile(r"<!--.{0,2000}?-->", re.DOTALL)
WHOLE_LINES_COMMENT = re.compile(rf"^{COMMENT.pattern}", re.DOTALL | re.MULTILINE)
MENTION = re.compile(r"(?<![\w@/\\])@((?:\\ |[^\s#])+)")


def imports_of(files: RepositoryFiles, name: str, text: str) -> Iterator[tuple[str, bool]]:
    """Yield each import's path and whether it can be read. Skip mentions such as `@types/node`."""
    if "@" not in text or posixpath.splitext(name)[1] not in PROSE:
        return
    # The last is no rule of any tool, but is what people expect in `.claude/CLAUDE.md`.
    folders = (posixpath.dirname(files.resolve(name) or name), posixpath.dirname(name), "")
    for written in dict.fromkeys(_mentions(text[:SEARCHED])):
        paths = (files.resolve(posixpath.join(folder, written)) for folder in folders)
        if path := next((path for path in paths if path and files.text(path)), None):
            yield path, True
        elif written.endswith(".md") or written.startswith(("~/", "./", "../")):
            yield written, False


def _mentions(text: str) -> Iterator[str]:
    parser = MarkdownIt("zero").enable(["backticks", "blockquote", "code", "fence", "list"])
    for block in parser.parse(WHOLE_LINES_COMMENT.sub("", text)):
        spans = (span.content for span in block.children or () if span.type == "text")
        for written in MENTION.findall(COMMENT.sub(" ", " ".join(spans))):
            yield written.partition("](")[0].rstrip(".,:;!?)]*\"'").replace("\\ ", " ")
