"""Collect a repository's notes and rules for agents, with their imports, and fit them to a window.

What always applies is given whole, or cut if it must be. What applies only to some paths is given
while there is room, and is otherwise named, for the agent to read when it gets there.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from pathlib import PurePosixPath

from wcmatch import glob

from agents.repository.files import RepositoryFiles
from agents.repository.front_matter import items, split_front_matter
from agents.repository.imports import imports_of
from agents.text import bullets_within, limit_for_each, printable

NOTES_PER_TOKEN = 0.75  # characters for each token of the window, which is about a fifth of it
ROOM_FOR_SCOPED = 12_000  # characters. They are paid for in every call, whether they apply or not
SHORTEST_NOTE = 500
FRAME = 60  # characters around a note, in its heading and in the mark of a cut
DEEPEST_IMPORT = 5
MOST_FILES = 1000
IN_A_FOLDER = (
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    ".claude/CLAUDE.md",
)
AT_THE_ROOT = (".github/copilot-instructions.md", ".cursorrules")
RULES = (
    r"(?:(?P<claude>\.claude/rules/.+\.md)|\.cursor/rules/.+\.mdc?"
    r"|\.github/instructions/.+\.instructions\.md)"
)
OPENCODE_SETTINGS = (
    "opencode.json",
    "opencode.jsonc",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
)
JSON_EXTRAS = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/|,(?=\s*[]}])', re.DOTALL)
READ_THESE = (
    "## More notes\nThese files are instructions to you too. Read each one before you work on "
    "what it is for, with any file that it imports as @path."
)


@dataclass(frozen=True)
class Note:
    path: str
    text: str
    globs: tuple[str, ...] = ()
    """The paths that it is for, if it is not for all."""
    topic: str = ""
    """What it is for, if the agent is to choose whether to read it."""
    is_import: bool = False

    @property
    def is_scoped(self) -> bool:
        return bool(self.globs or self.topic)

    @property
    def title(self) -> str:
        scope = (self.topic or ", ".join(self.globs))[:300]
        return printable(f"{self.path} (for: {scope})" if scope else self.path)


class Notes:
    def __init__(self, files: RepositoryFiles, paths: list[str], window: int) -> None:
        """`paths` are where the agent works. With none, that may be anywhere."""
        self._files, self._paths = files, {PurePosixPath(path) for path in paths}
        self._folders = {PurePosixPath()}.union(*([path, *path.parents] for path in self._paths))
        self.unread: list[str] = []
        """What was asked for and could not be read, each with the reason."""
        self.given: list[Note] = []
        self.named: list[Note] = []
        self._fit(self._collect(), int(window * NOTES_PER_TOKEN))

    @property
    def cut(self) -> list[str]:
        """The paths of the notes that always apply, and do not fit whole."""
        shortened = [note for note in self.given if len(note.text) > self._limit]
        return [note.path for note in (*shortened, *self.named) if not note.is_scoped]

    @property
    def text(self) -> str:
        parts = [f"## {note.title}\n{_start_of(note, self._limit)}" for note in self.given]
        return "\n\n".join([*parts, self._index] if self.named else parts)

    def _fit(self, notes: list[Note], room: int) -> None:
        always = [note for note in notes if not note.is_scoped]
        scoped = [note for note in notes if note.is_scoped]
        room_for_index = room // 4
        least = accumulate(min(len(n.text), SHORTEST_NOTE) + len(n.title) + FRAME for n in always)
        most = sum(total <= room - room_for_index for total in least)
        self.given, self.named = always[:most], always[most:]
        longest_index = bullets_within([n.title for n in self.named + scoped], room_for_index)
        room -= len(longest_index) + sum(2 * len(n.title) + FRAME for n in self.given)
        self._limit = limit_for_each((note.text for note in self.given), room)
        spare = min(ROOM_FOR_SCOPED, room - sum(len(note.text) for note in self.given))
        for note in sorted(scoped, key=lambda note: not self._may_apply(note)):
            if self._may_apply(note) and (size := len(note.title + note.text)) <= spare:
                self.given.append(note)
                spare -= size
            else:
                self.named.append(note)
        titles = [note.title for note in self.named]
        self._index = f"{READ_THESE}\n{bullets_within(titles, room_for_index)}"

    def _may_apply(self, note: Note) -> bool:
        """Return whether the fixed start of one of its globs is above or below one of the paths."""
        starts = (PurePosixPath(re.sub(r"[^/]*[*?{[].*", "", each)) for each in note.globs)
        return any(
            start in self._folders or not self._paths or not self._paths.isdisjoint(start.parents)
            for start in starts
        )

    def _collect(self) -> list[Note]:
        """Return each note, followed by its imports. The same text counts once for a scope."""
        found: list[Note] = []
        seen: set[tuple[str, tuple[str, ...]]] = set()

        def add(note: Note, depth: int) -> None:
            if len(found) == MOST_FILES or seen & {(note.text, ()), (note.text, note.globs)}:
                return
            seen.add((note.text, note.globs))
            found.append(note)
            for path, exists in imports_of(self._files, note.path, note.text):
                if not exists:
                    self.unread.append(f"@{path} in {note.path}: no text file of the repository")
                elif depth == DEEPEST_IMPORT:
                    self.unread.append(f"@{path} in {note.path}: over {depth} imports deep")
                else:
                    text = self._files.text(path)
                    add(replace(note, path=path, text=text, is_import=True), depth + 1)

        sources = islice((note for note in self._sources() if note.text.strip()), MOST_FILES)
        for note in sorted(sources, key=lambda note: note.is_scoped):
            add(note, 0)
        if len(found) == MOST_FILES:
            self.unread.append(f"any note after the first {MOST_FILES:,}")
        return found

    def _sources(self) -> Iterator[Note]:
        files = self._files
        names = [str(folder / name) for folder in sorted(self._folders) for name in IN_A_FOLDER]
        for name in [*names, *AT_THE_ROOT, *self._opencode_instructions()]:
            yield Note(name, files.text(name))
        yield from map(self._rule, files.find(RULES))
        for match in files.find(f"(?:{'|'.join(map(re.escape, IN_A_FOLDER))})"):
            if PurePosixPath(match["folder"]) not in self._folders:
                yield Note(match[0], files.text(match[0]), (f"{match['folder']}**",))

    def _rule(self, match: re.Match[str]) -> Note:
        rule, folder = Note(match[0], self._files.text(match[0])), match["folder"]
        fields, _ = split_front_matter(rule.text)
        globs = items(fields.get("paths") or fields.get("globs") or fields.get("applyTo", ""))
        is_for_all = fields.get("alwaysApply", "").lower() == "true" or {"**", "**/*"} & {*globs}
        if is_for_all or (match["claude"] and not globs):
            is_on_the_way = PurePosixPath(folder) in self._folders
            return rule if is_on_the_way else replace(rule, globs=(f"{folder}**",))
        if globs:
            return replace(rule, globs=tuple(folder + each.lstrip("/") for each in globs))
        return replace(rule, topic=fields.get("description") or "a task that names it")

    def _opencode_instructions(self) -> Iterator[str]:
        for name in OPENCODE_SETTINGS:
            listed = json_settings(self._files, name).get("instructions")
            for pattern in map(str, listed if isinstance(listed, list) else []):
                flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE
                found = glob.globfilter(
                    self._files.tracked, pattern.removeprefix("./"), flags=flags
                )
                if not found:
                    self.unread.append(f"{pattern} in {name}: no text file of the repository")
                yield from found


def json_settings(files: RepositoryFiles, name: str) -> dict[str, object]:
    """Read a JSON object that may have comments and trailing commas. A broken one is empty."""
    text = files.text(name)
    for _ in range(2):  # a comment can hide that a comma is the last
        text = JSON_EXTRAS.sub(lambda match: match[1] or "", text)
    with suppress(ValueError, RecursionError):
        settings = json.loads(text)
        if isinstance(settings, dict):
            return settings
    return {}


def _start_of(note: Note, limit: int) -> str:
    if len(note.text) <= limit or note.is_scoped:
        return note.text
    whole_lines = note.text[: note.text.rfind("\n", 0, limit) + 1]
    line = whole_lines.count("\n") + 1
    return f"{whole_lines}[… Read {note.title} from line {line} before you start: it goes on. …]"
