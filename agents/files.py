"""Read and write files for an agent's tools, inside its worktree only."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from agents.text import MASK, clip, clip_line, counted

LARGEST_FILE = 5_000_000  # bytes
ROOM_FOR_MARKS = 120  # characters, for the marks that say what was left out


class ToolError(Exception):
    """A tool call failed. The message is returned to the model."""


@dataclass(frozen=True)
class WorktreeFiles:
    root: Path

    def locate(self, name: str) -> Path:
        """Resolve links, and refuse paths outside the worktree.

        No command runs during a file tool, so a link cannot change after this check.
        """
        if "\0" in name:
            raise ToolError("A path cannot contain a NUL character.")
        root, path = Path(os.path.realpath(self.root)), Path(os.path.realpath(self.root / name))
        if not path.is_relative_to(root):
            raise ToolError(f"{name} is outside the repository.")
        if ".git" in (part.lower() for part in path.relative_to(root).parts):
            raise ToolError(f"{name} belongs to git, which is read-only.")
        return path

    def content(self, name: str) -> bytes:
        with _as_tool_error(name):
            path = self.locate(name)
            if not path.is_file():
                raise ToolError(f"{name} {'is not a file' if path.exists() else 'does not exist'}.")
            if path.stat().st_size > LARGEST_FILE:
                raise ToolError(f"{name} is over {LARGEST_FILE:,} bytes. Use the terminal on it.")
            return path.read_bytes()

    def store(self, name: str, content: bytes) -> None:
        with _as_tool_error(name):
            path = self.locate(name)
            if path.exists() and not path.is_file():
                raise ToolError(f"{name} is not a file.")
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(".devorch-draft")
            draft.unlink(missing_ok=True)  # it could be a link that a command planted
            draft.write_bytes(content)
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)

    def read(self, name: str, limit: int, first: int = 1, last: int | None = None) -> str:
        """Return numbered lines, or a folder's entries, in at most about `limit` characters."""
        with _as_tool_error(name):
            if self.locate(name).is_dir():
                return clip(self._listing(name), limit)
        content = self.content(name)
        if b"\0" in content:
            raise ToolError(f"{name} is a binary file.")
        lines = content.splitlines()
        if first > max(len(lines), 1):
            raise ToolError(f"{name} has only {counted(len(lines), 'line')}.")
        shown: list[str] = []
        room = limit = limit - ROOM_FOR_MARKS
        for number, line in enumerate(lines[first - 1 : last], first):
            text = f"{number}\t{clip_line(line.decode(errors='backslashreplace'), limit)}"
            room -= len(text) + 1
            if room < 0 and shown:
                shown.append(f"[… it goes on to line {len(lines)}: read on from {number}]")
                break
            shown.append(text)
        return "\n".join(shown)

    def _listing(self, folder: str) -> str:
        with os.scandir(self.locate(folder)) as entries:
            names = [e.name + "/" * e.is_dir(follow_symlinks=False) for e in entries]
        shown = "\n".join(sorted(name for name in names if name.rstrip("/") != ".git"))
        return os.fsencode(shown).decode(errors="backslashreplace")

    def write(self, name: str, text: str) -> str:
        with _as_tool_error(name):
            before = self.content(name) if self.locate(name).is_file() else b""
        self.store(name, _encode_like(before, text))
        return f"Wrote {name}."

    def edit(self, name: str, old_text: str, new_text: str) -> str:
        """Replace the one occurrence of `old_text`, leaving all other bytes unchanged."""
        content = self.content(name)
        lines = _encode_like(content, old_text).replace(b"\r\n", b"\n").split(b"\n")
        matches = list(re.finditer(rb"\r?\n".join(map(re.escape, lines)), content))
        if not matches:
            raise ToolError(f"old_text is not in {name}. Read the file and copy the text exactly.")
        if len(matches) > 1:
            raise ToolError(f"old_text is in {name} {len(matches)} times. Include more around it.")
        start, end = matches[0].span()
        self.store(name, content[:start] + _encode_like(content, new_text) + content[end:])
        return f"Edited {name}."


def _encode_like(file: bytes, text: str) -> bytes:
    """Encode `text` with the file's line endings, and with raw bytes if the file is not UTF-8."""
    if MASK in text and MASK.encode() not in file:
        raise ToolError(f"{MASK} stands for text that you cannot see. Edit around it.")
    encoded = text.encode(errors="replace")
    if file.decode(errors="ignore").encode() != file:
        if not text.isascii():
            raise ToolError(
                "This file is not UTF-8. Write bytes over 127 as read_file shows them, like \\xe9."
            )
        encoded = re.sub(rb"\\x([89a-f][0-9a-f])", lambda m: bytes([int(m[1], 16)]), encoded)
    if file.count(b"\r\n") * 2 > file.count(b"\n"):
        encoded = re.sub(rb"\r?\n", b"\r\n", encoded)
    return encoded


@contextmanager
def _as_tool_error(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolError(f"{name}: {error.strerror}.") from None
