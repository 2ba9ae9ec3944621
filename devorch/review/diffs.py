"""The diff of a pull request, a pending push or saved work, whole or one file at a time."""

import os
import shlex
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from propcache import cached_property

from agents.proof.paths import CODE, is_generated, is_test_file
from agents.proof.verdict import Mutant, read_proof
from agents.text import clip, counted
from devorch.adapters.repository import workspace_of
from devorch.errors import Refused
from devorch.execution.rescue import latest_work
from devorch.models import Action, Project, PullRequest, Run, Task
from devorch.review.timeline import as_of
from devorch.runtime.database import release_connection
from devorch.runtime.masking import masker_of
from gitops import attributes
from gitops.errors import GitError
from gitops.history import carry, merge_bases
from gitops.runner import Output
from gitops.sizes import MB

LONGEST_FILE = 100_000  # characters of one file's diff that a terminal gets
LONGEST_DIFF = 500_000
# git needs up to 100 times a file's size in memory to compare its lines.
LARGEST_FILE_MB = 2
FILES_ORDERED = 1000  # in a patch. git compares each file with each of these
STATUSES = {"A": "added", "D": "deleted", "R": "renamed"}


@dataclass(frozen=True)
class ChangedFile:
    path: str
    added: int
    removed: int
    status: str = "changed"
    renamed_from: str = ""
    is_binary: bool = False
    is_too_large: bool = False
    is_generated: bool = False

    @property
    def rank(self) -> tuple[bool, bool, bool]:
        """The order of review: the product's code, its tests, other files, and generated files."""
        is_test = is_test_file(self.path)
        return self.is_generated, not (is_test or CODE.search(self.path)), is_test

    @property
    def paths(self) -> list[str]:
        return [self.renamed_from, self.path] if self.renamed_from else [self.path]

    @property
    def name(self) -> str:
        return " → ".join(self.paths)

    @property
    def size(self) -> str:
        if self.is_too_large:
            return f"over {LARGEST_FILE_MB} MB"
        return "binary" if self.is_binary else lines_in_figures([self])


def lines_in_figures(files: list[ChangedFile]) -> str:
    added, removed = sum(f.added for f in files), sum(f.removed for f in files)
    return f"+{added:,} \N{MINUS SIGN}{removed:,}"


def totals(files: list[ChangedFile]) -> str:
    return f"{counted(len(files), 'file')}, {lines_in_figures(files)}"


class CommitDiff:
    """The changes that a head commit has made since it forked from `start`.

    Attributes are read from `base`, so that a change cannot declare its own files generated.
    """

    def __init__(self, project: Project, base: str, start: str, head: str) -> None:
        self.head, self._start, self._base = head, start, base
        self._workspace = workspace_of(project, release_connection)
        self._git = self._workspace.git
        self.uncovered: dict[str, list[int]] = {}
        """The added lines that no test ran, by path."""
        self.survivors: list[Mutant] = []
        self.remark = ""
        """A note for the reader. It is set when `old` is first computed."""

    @cached_property
    def old(self) -> str:
        """Return the commit or tree that the head is compared with."""
        return self._fork(self._start, self.head)

    def _fork(self, start: str, head: str) -> str:
        return next(iter(merge_bases(self._workspace, head, [start])), start)

    def _load_marks(self, *stored: object) -> None:
        """Set `uncovered` and `survivors` from whichever stored proof is of the head's tree."""
        head_tree = f"{self.head}^{{tree}}"
        for proof in map(read_proof, stored):
            has_marks = proof and (proof.uncovered or proof.survivors)
            if proof and has_marks and proof.tree == self._workspace.resolve(head_tree):
                self.uncovered, self.survivors = proof.uncovered, proof.survivors

    @cached_property
    def files(self) -> list[ChangedFile]:
        """The changed files, in the order of review."""
        files = list(self._changed_files())
        paths = [path for file in files for path in file.paths]
        try:
            stated = attributes.flags(self._git, self._base, "linguist-generated", paths)
        except GitError:  # the workspace no longer has the base
            stated = {}
        marked = (
            replace(file, is_generated=all(stated.get(p, is_generated(p)) for p in file.paths))
            for file in files
        )
        return sorted(marked, key=lambda file: file.rank)

    def _changed_files(self) -> Iterator[ChangedFile]:
        """git prints the statuses of all the files first, and then all their counts."""
        fields = iter(self._diff("--raw", "--no-abbrev", "--numstat", "-z").fields)
        named, counts = [], []
        for field in fields:
            if field.startswith(":"):
                *_, old_blob, new_blob, status = field.split()
                renamed_from = next(fields) if status[0] == "R" else ""
                file = ChangedFile(next(fields), 0, 0, STATUSES.get(status[0], "changed"))
                named.append((replace(file, renamed_from=renamed_from), {old_blob, new_blob}))
            else:
                added, removed, path = field.split("\t", 2)
                counts.append(None if added == "-" else (int(added), int(removed)))
                if not path:  # a rename's two paths follow
                    next(fields), next(fields)
        rows = list(zip(named, counts, strict=True))
        large = self._too_large(blob for (_, blobs), lines in rows if not lines for blob in blobs)
        for (file, blobs), lines in rows:
            if lines:
                yield replace(file, added=lines[0], removed=lines[1])
            else:
                yield replace(file, is_binary=True, is_too_large=not large.isdisjoint(blobs))

    def _too_large(self, blobs: Iterable[str]) -> set[str]:
        if not (names := "".join(f"{blob}\n" for blob in blobs)):
            return set()
        check = ("cat-file", "--batch-check=%(objectname) %(objectsize)")
        sizes = map(str.split, self._git(*check, stdin=names.encode()).text.splitlines())
        return {blob for blob, n in sizes if n.isdecimal() and int(n) > LARGEST_FILE_MB * MB}

    def patch_of(self, file: ChangedFile) -> str:
        paths = tuple(f":(glob){_only(path)}" for path in file.paths)
        return self._as_text(self._diff(paths=paths).stdout)

    def abridged(self) -> str:
        """Return the patch, with a note in place of each file that is too long for a terminal."""
        parts, room, left_out = [], LONGEST_DIFF, any(file.is_too_large for file in self.files)
        for heading, lines, text in self._sections():
            if text and len(text) <= room:
                parts.append(text)
            elif room > -LONGEST_FILE:
                parts.append(f"{heading}[{lines:,} lines are not shown]\n")
                left_out = True
            else:
                parts.append("[More files are not shown]\n")
                break
            room -= len(parts[-1])
        if left_out:
            parts.append(f"\nTo see it whole: {self.command_for()}\n")
        return "".join(parts)

    def _sections(self) -> Iterator[tuple[str, int, str]]:
        """Yield each file's first line, its number of lines and, unless it is long, its patch."""
        with tempfile.TemporaryDirectory() as folder:
            order, patch = Path(folder, "order"), Path(folder, "patch")
            globs = (_only(file.path).replace("\\\n", "?") for file in self.files[:FILES_ORDERED])
            order.write_bytes(os.fsencode("\n".join(globs)))
            self._diff(f"-O{order}", f"--output={patch}")
            with patch.open("rb") as lines:
                heading = next(lines, b"")
                while heading:
                    text, count, following = bytearray(heading), 1, b""
                    for line in lines:
                        if line.startswith(b"diff --git "):
                            following = line
                            break
                        count += 1
                        if len(text) <= LONGEST_FILE:
                            text += line
                    whole = bytes(text) if len(text) <= LONGEST_FILE else b""
                    yield self._as_text(heading), count, self._as_text(whole)
                    heading = following

    def command_for(self, file: ChangedFile | None = None) -> str:
        """Return the git command that prints the whole diff, or that of one file."""
        command = ["git", f"--git-dir={self._git.git_dir}", "diff", self.old, self.head]
        return shlex.join([*command, "--", *file.paths] if file else command)

    def _as_text(self, patch: bytes) -> str:
        return patch.decode(errors="replace")

    def _diff(self, *options: str, paths: tuple[str, ...] = ()) -> Output:
        try:
            return self._git(
                "-c",
                f"core.bigFileThreshold={LARGEST_FILE_MB}m",
                "diff",
                "--find-renames",
                *options,
                self.old,
                self.head,
                "--",
                *paths,
            )
        except GitError as error:
            raise Refused(f"The diff of {self.head[:12]} cannot be read: {error}") from error


def _only(path: str) -> str:
    """Return a glob for just this path. Taken literally, it would match a folder's files too."""
    return "".join(each if each == "/" else f"\\{each}" for each in path)


class Diff(CommitDiff):
    def __init__(self, pull: PullRequest) -> None:
        super().__init__(pull.project, pull.base_sha, pull.start, pull.head_sha)
        self._load_marks(pull.run and pull.run.proof, pull.proof)


class DiffSince(Diff):
    """The changes to a PR since an earlier head, without those merged in from its target."""

    def __init__(self, pull: PullRequest, since: str) -> None:
        super().__init__(pull)
        self._earlier = as_of(pull, since)

    @cached_property
    def old(self) -> str:
        """Return the earlier head, rebased onto the present head's fork point if that moved."""
        head, start = self._earlier.head_sha, self._earlier.start
        if not self._workspace.has_commit(head):
            raise GitError(f"The workspace no longer has the earlier head, {head[:12]}.")
        fork = self._fork(self._start, self.head)
        if fork == self._fork(start, head):
            return head
        carried = carry(self._workspace, head, [start], fork)
        if carried.conflicts:
            self.remark = (
                f"The earlier head conflicts with {self._earlier.target} in "
                f"{clip(', '.join(carried.conflicts), 500)}. Both sides are shown between "
                "conflict markers, with how that was resolved."
            )
        return carried.tree


class PushDiff(CommitDiff):
    def __init__(self, push: Action) -> None:
        assert push.run
        super().__init__(push.project, push.run.base_commit, push.run.start, push.sha)
        self._load_marks(push.run.proof)


class SavedWorkDiff(CommitDiff):
    """The diff of a run's saved work. It is masked, since no proof has checked it for secrets."""

    def __init__(self, run: Run) -> None:
        super().__init__(run.project, run.base_commit, run.start, run.snapshot)
        self._mask = masker_of(run.project, run.base_commit)

    def _as_text(self, patch: bytes) -> str:
        return self._mask(super()._as_text(patch))


def diff_of(pull: PullRequest, since: str = "") -> Diff:
    return DiffSince(pull, since) if since else Diff(pull)


def diff_so_far(task: Task) -> CommitDiff | None:
    """Return the diff of a task's latest saved work, or None if it has none."""
    run = latest_work(task, workspace_of(task.project, release_connection))
    return SavedWorkDiff(run) if run else None
