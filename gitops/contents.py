"""Read the added lines and the files of a change, and search the files of a commit."""

import os
import re
from collections.abc import Collection, Iterator

from gitops.patches import new_path, parse_patch
from gitops.runner import Git, nul_joined
from gitops.sizes import SPARE_MEMORY
from gitops.workspace import Workspace

LFS_POINTER = re.compile(rb"version https://\S+\noid sha256:((\w\w)(\w\w)\w{60})\n")
SUBMODULE = "160000"


def added_lines(workspace: Workspace, old: str, new: str) -> dict[str, dict[int, str]]:
    """Return the added lines by path, then by line number. A rename adds no lines."""
    patch = workspace.git(*SPARE_MEMORY, "diff-tree", "-r", "-M", "-U0", old, new).stdout
    files: dict[str, dict[int, str]] = {}
    lines: dict[int, str] = {}
    for line in parse_patch(os.fsdecode(patch)):
        if line.kind == "added":
            lines[line.new] = os.fsencode(line.text).decode(errors="replace")
        elif line.kind == "header" and line.text.startswith("+++ "):
            lines = files[new_path(line.text)] = {}
    return {path: lines for path, lines in files.items() if lines}


def changed_files(workspace: Workspace, old: str, new: str) -> Iterator[tuple[str, bytes, bytes]]:
    """Yield the path, old content and new content of each added or changed file."""
    fields = workspace.git("diff-tree", "-r", "-z", "--diff-filter=d", old, new).fields
    rows = [row.removeprefix(":").split() for row in fields[::2]]
    sides = [(row[side], row[side + 2]) for row in rows for side in (0, 1)]
    ids = "".join(f"{id_}\n" for mode, id_ in sides if int(mode) and mode != SUBMODULE)
    stream, start = workspace.git("cat-file", "--batch", stdin=ids.encode()).stdout, 0

    def content(mode: str) -> bytes:
        nonlocal start
        if not int(mode) or mode == SUBMODULE:
            return b""
        body = stream.index(b"\n", start) + 1
        end = body + int(stream[start:body].split()[2])
        start = end + 1
        return _through_lfs(workspace, stream[body:end])

    for path, (old_mode, new_mode, *_) in zip(fields[1::2], rows, strict=True):
        yield path, content(old_mode), content(new_mode)


def contains(workspace: Workspace, commit: str, text: bytes) -> bool:
    """Return whether `text` occurs in the content or the path of any file in the commit."""
    options = ("-l", "-F", "--all-match", "-f", "-")  # on stdin, since `text` may be a secret
    if workspace.git("grep", *options, commit, stdin=text, allow=(0, 1)).stdout:
        return True
    return text in nul_joined(list(workspace.blobs(commit)))


def lines_containing(git: Git, commit: str, texts: Collection[str]) -> str:
    """Return the lines in a commit's text files that contain any of `texts`."""
    lines = {line for text in texts for line in text.splitlines() if line.strip()}
    if not lines:
        return ""
    patterns = "\n".join(lines).encode(errors="replace")
    found = git("grep", "-hIF", "-f", "-", commit, stdin=patterns, allow=(0, 1))
    return found.stdout.decode(errors="replace")


def _through_lfs(workspace: Workspace, blob: bytes) -> bytes:
    if pointer := LFS_POINTER.match(blob):
        id_, first, second = (part.decode() for part in pointer.groups())
        file = workspace.git_dir / "lfs" / "objects" / first / second / id_
        if file.is_file():
            return file.read_bytes()
    return blob
