"""List and read a repository's files, following only the links that stay inside it."""

import codecs
import os
import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from propcache import cached_property

from agents.files import LARGEST_FILE, ToolError, WorktreeFiles
from agents.text import printable
from gitops.workspace import Workspace
from gitops.worktree import Worktree

ANY_FOLDER = r"(?P<folder>(?:[^/]+/)*?)"
TOOL_FOLDER = re.compile(rf"{ANY_FOLDER}\.(agents|claude|codex|cursor|github|opencode)(?=/|$)")
MOST_ENTRIES = 20_000  # in those folders
MOST_LINKS = 20  # on the way to one file


class RepositoryFiles:
    def __init__(self, workspace: Workspace, tree: str, checkout: Path | None = None) -> None:
        """List the files of `tree`. Read them from `checkout` if it is given, or else from git."""
        self._git, self._checkout = workspace.git, checkout
        self.tracked = workspace.blobs(tree)
        rows = self._git("ls-tree", "-r", "-z", tree).fields
        self._links = {row.partition("\t")[2] for row in rows if row.startswith("120000")}
        self._blobs: dict[str, bytes] = {}

    @classmethod
    def of(cls, worktree: Worktree) -> "RepositoryFiles":
        return cls(worktree.workspace, worktree.notes.saved_tree, worktree.path)

    def resolve(self, name: str) -> str | None:
        """Return the path that `name` leads to, or None if it leaves the repository or loops."""
        for _ in range(MOST_LINKS):
            parts = (name := posixpath.normpath(name)).split("/")
            if parts[0] in ("", "..", "~"):
                return None
            steps = ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
            if not (link := next((step for step in steps if step in self._links), None)):
                return name
            target = os.fsdecode(self._blob(link))
            name = posixpath.join(posixpath.dirname(link), target) + name.removeprefix(link)
        return None

    def text(self, name: str) -> str:
        """Return a file's text, or "" if it is missing, binary, too large or outside."""
        content = self._content(path) if (path := self.resolve(name)) else b""
        is_utf_16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = content.decode("utf-16" if is_utf_16 else "utf-8-sig", errors="replace")
        return "" if "\0" in text else printable(text)

    def find(self, pattern: str) -> list[re.Match[str]]:
        """Match the paths, shallowest first. Each match has the group `folder`: what precedes."""
        matches = map(re.compile(ANY_FOLDER + pattern).fullmatch, self._paths)
        return sorted(filter(None, matches), key=lambda m: (m["folder"].count("/"), m[0]))

    @cached_property
    def _paths(self) -> set[str]:
        """The paths that may be part of the set-up, also those behind a link to a folder."""
        notes = (name for name in self.tracked if name.endswith((".md", ".json", ".jsonc")))
        return {*notes, *islice(self._walk_tool_folders(), MOST_ENTRIES)}

    def _walk_tool_folders(self) -> Iterator[str]:
        children = defaultdict(set)
        for name in self.tracked:
            while name:
                name, _, child = name.rpartition("/")
                children[name or "."].add(child)
        folders = sorted({match[0] for match in map(TOOL_FOLDER.match, self.tracked) if match})
        pending = deque((folder, frozenset[str]()) for folder in folders)
        while pending:
            name, above = pending.popleft()
            path = self.resolve(name) or ""
            if path not in children:
                yield name
            elif path not in above:
                yield f"{name}/"
                pending += ((f"{name}/{c}", above | {path}) for c in sorted(children[path]))

    def _content(self, path: str) -> bytes:
        if not self._checkout:
            return self._blob(path) if path in self.tracked else b""
        try:
            return WorktreeFiles(self._checkout).content(path)
        except ToolError:
            return b""

    def _blob(self, path: str) -> bytes:
        if path not in self._blobs:
            blob = self.tracked[path]
            fits = int(self._git("cat-file", "-s", blob).text) <= LARGEST_FILE
            self._blobs[path] = self._git("cat-file", "blob", blob).stdout if fits else b""
        return self._blobs[path]
