"""Read the files and the added lines of a change, and search the files of a commit."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from gitops.runner import Git, nul_joined
from gitops.sizes import BIG_FILE_MB, MB, SPARE_MEMORY
from gitops.workspace import Workspace

LFS_POINTER = re.compile(rb"version https://\S+\noid sha256:((\w\w)(\w\w)\w{60})\n")
SUBMODULE = "160000"
ADDED = re.compile(rb"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
MOST_LINES = 500_000  # that git is asked to compare, at about 100 bytes of memory each


@dataclass(frozen=True)
class FileChange:
    path: str
    before: bytes
    after: bytes
    blobs: tuple[str, str]
    """The ids of the old and the new content. Each is "" where there is no such file."""

    @property
    def is_text(self) -> bool:
        return len(self.after) <= BIG_FILE_MB * MB and b"\0" not in self.after[:8000]


@dataclass(frozen=True)
class Lines:
    """A set of line numbers, held as ranges."""

    ranges: list[range]

    def __contains__(self, number: int) -> bool:
        index = bisect_right(self.ranges, number, key=lambda each: each.start)
        return index > 0 and number in self.ranges[index - 1]

    def __bool__(self) -> bool:
        return any(self.ranges)


def changed_files(
    workspace: Workspace, old: str, new: str, paths: Collection[str], follow_renames: bool = False
) -> Iterator[FileChange]:
    """Yield those of `paths` that differ between two trees. Only a few are in memory at once."""
    if not paths:
        return
    options = ("-r", "-z", "-M" if follow_renames else "--no-renames")
    fields = iter(workspace.git(*SPARE_MEMORY, "diff-tree", *options, old, new).fields)
    wanted, blobs = set(paths), {}
    for row in fields:
        *modes, old_id, new_id, status = row.removeprefix(":").split()
        path = [next(fields) for _ in range(1 + status.startswith("R"))][-1]
        is_file = [int(mode) and mode != SUBMODULE for mode in modes]
        if path in wanted:
            blobs[path] = (old_id if is_file[0] else "", new_id if is_file[1] else "")
    contents = _contents(workspace, [id_ for pair in blobs.values() for id_ in pair if id_])
    for path, pair in blobs.items():
        before, after = (next(contents) if id_ else b"" for id_ in pair)
        yield FileChange(path, before, after, pair)


def added_lines(workspace: Workspace, file: FileChange) -> Lines:
    """Return the numbers of a file's new lines. In a very long file, all count as new."""
    length = file.after.count(b"\n") + 1
    if not file.after or file.before == file.after:
        return Lines([])
    if not file.before or length + file.before.count(b"\n") > MOST_LINES:
        return Lines([range(1, length + 1)])
    patch = workspace.git(*SPARE_MEMORY, "diff", "--no-ext-diff", "-U0", *file.blobs).stdout
    hunks = ((int(hunk[1]), int(hunk[2] or 1)) for hunk in ADDED.finditer(patch))
    return Lines([range(start, start + count) for start, count in hunks if count])


def _contents(workspace: Workspace, ids: list[str]) -> Iterator[bytes]:
    """Yield the content of each blob, asking git for a few megabytes at a time."""

    def ask(option: str, ids: list[str]) -> bytes:
        names = "".join(f"{id_}\n" for id_ in ids).encode()
        return workspace.git("cat-file", option, stdin=names).stdout

    sizes = [int(size) for size in ask("--batch-check=%(objectsize)", ids).split()]
    first = total = 0
    for last, size in enumerate(sizes, 1):
        total += size
        if total > BIG_FILE_MB * MB or last == len(ids):
            stream, end = ask("--batch", ids[first:last]), -1
            for length in sizes[first:last]:
                start = stream.index(b"\n", end + 1) + 1
                end = start + length
                yield _through_lfs(workspace, stream[start:end])
            first, total = last, 0


def contains(workspace: Workspace, commit: str, text: bytes) -> bool:
    """Return whether `text` occurs in the content or the path of any file in the commit."""
    options = ("-l", "-F", "--all-match", "-f", "-")  # on stdin, since `text` may be a secret
    if workspace.git("grep", *options, commit, stdin=text, allow=(0, 1)).stdout:
        return True
    return text in nul_joined(list(workspace.blobs(commit)))


def files_matching(workspace: Workspace, tree: str, pattern: str, *options: str) -> list[str]:
    """Return the text files in a tree that match an extended regular expression."""
    found = workspace.git("grep", "-lzIE", *options, pattern, tree, allow=(0, 1))
    return [name.removeprefix(f"{tree}:") for name in found.fields]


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
