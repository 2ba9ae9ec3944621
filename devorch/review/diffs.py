"""The diff of a pull request, a pending push or saved work, whole or one file at a time."""

import re
import shlex
from dataclasses import dataclass

from propcache import cached_property

from agents.proof.verdict import Mutant, read_proof
from agents.text import clip, counted
from devorch.adapters.repository import workspace_of
from devorch.errors import Refused
from devorch.execution.rescue import latest_work
from devorch.models import Action, Project, PullRequest, Run, Task
from devorch.review.timeline import as_of
from devorch.runtime.database import release_connection
from devorch.runtime.masking import masker_of
from gitops.errors import GitError
from gitops.history import carry, merge_bases
from gitops.runner import Output
from gitops.sizes import SPARE_MEMORY

LONGEST_FILE = 100_000  # characters of one file's diff that a terminal gets
LONGEST_DIFF = 500_000
STATUSES = {"A": "added", "D": "deleted", "R": "renamed"}


@dataclass(frozen=True)
class ChangedFile:
    path: str
    added: int
    removed: int
    status: str = "changed"
    renamed_from: str = ""
    is_binary: bool = False

    @property
    def paths(self) -> list[str]:
        return [self.renamed_from, self.path] if self.renamed_from else [self.path]

    @property
    def name(self) -> str:
        return " → ".join(self.paths)

    @property
    def size(self) -> str:
        return "binary" if self.is_binary else lines_in_figures([self])


def lines_in_figures(files: list[ChangedFile]) -> str:
    added, removed = sum(f.added for f in files), sum(f.removed for f in files)
    return f"+{added:,} \N{MINUS SIGN}{removed:,}"


def totals(files: list[ChangedFile]) -> str:
    return f"{counted(len(files), 'file')}, {lines_in_figures(files)}"


class CommitDiff:
    """The changes that a head commit has made since it forked from the base."""

    def __init__(self, project: Project, base: str, head: str) -> None:
        self.head, self._base = head, base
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
        return self._fork(self._base, self.head)

    def _fork(self, base: str, head: str) -> str:
        return next(iter(merge_bases(self._workspace, head, [base])), base)

    def _load_marks(self, *stored: object) -> None:
        """Set `uncovered` and `survivors` from whichever stored proof is of the head's tree."""
        head_tree = f"{self.head}^{{tree}}"
        for proof in map(read_proof, stored):
            has_marks = proof and (proof.uncovered or proof.survivors)
            if proof and has_marks and proof.tree == self._workspace.resolve(head_tree):
                self.uncovered, self.survivors = proof.uncovered, proof.survivors

    def files(self) -> list[ChangedFile]:
        """Return the changed files. git prints all the statuses first, then all the counts."""
        fields = iter(self._diff("--raw", "--numstat", "-z").fields)
        named, counts = [], []
        for field in fields:
            if field.startswith(":"):
                status = field.split()[-1][0]
                renamed_from = next(fields) if status == "R" else ""
                named.append((next(fields), STATUSES.get(status, "changed"), renamed_from))
            else:
                added, removed, path = field.split("\t", 2)
                counts.append((added, removed))
                if not path:  # a rename's two paths follow
                    next(fields), next(fields)
        return [
            ChangedFile(path, 0, 0, status, source, is_binary=True)
            if added == "-"
            else ChangedFile(path, int(added), int(removed), status, source)
            for (path, status, source), (added, removed) in zip(named, counts, strict=True)
        ]

    def patch(self, *paths: str) -> str:
        return self._diff(paths=paths).stdout.decode(errors="replace")

    def abridged(self) -> str:
        """Return the patch, with a note in place of each file that is too long for a terminal."""
        parts, room, left_out = [], LONGEST_DIFF, False
        for part in re.split(r"^(?=diff --git )", self.patch(), flags=re.MULTILINE):
            if len(part) <= min(room, LONGEST_FILE):
                parts.append(part)
                room -= len(part)
            else:
                heading, lines = part.partition("\n")[0], part.count("\n")
                parts.append(f"{heading}\n[{lines:,} lines are not shown]\n")
                left_out = True
        if left_out:
            whole = ["git", f"--git-dir={self._git.git_dir}", "diff", self.old, self.head]
            parts.append(f"\nTo see it whole: {shlex.join(whole)}\n")
        return "".join(parts)

    def _diff(self, *options: str, paths: tuple[str, ...] = ()) -> Output:
        try:
            return self._git(
                *SPARE_MEMORY,
                "--literal-pathspecs",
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


class Diff(CommitDiff):
    def __init__(self, pull: PullRequest) -> None:
        super().__init__(pull.project, pull.start, pull.head_sha)
        self._load_marks(pull.run and pull.run.proof, pull.proof)


class DiffSince(Diff):
    """The changes to a PR since an earlier head, without those merged in from its target."""

    def __init__(self, pull: PullRequest, since: str) -> None:
        super().__init__(pull)
        self._earlier = as_of(pull, since)

    @cached_property
    def old(self) -> str:
        """Return the earlier head, rebased onto the present head's fork point if that moved."""
        head, base = self._earlier.head_sha, self._earlier.start
        if not self._workspace.has_commit(head):
            raise GitError(f"The workspace no longer has the earlier head, {head[:12]}.")
        fork = self._fork(self._base, self.head)
        if fork == self._fork(base, head):
            return head
        carried = carry(self._workspace, head, [base], fork)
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
        super().__init__(push.project, push.run.start, push.sha)
        self._load_marks(push.run.proof)


class SavedWorkDiff(CommitDiff):
    """The diff of a run's saved work. It is masked, since no proof has checked it for secrets."""

    def __init__(self, run: Run) -> None:
        super().__init__(run.project, run.start, run.snapshot)
        self._mask = masker_of(run.project, run.base_commit)

    def patch(self, *paths: str) -> str:
        return self._mask(super().patch(*paths))


def diff_of(pull: PullRequest, since: str = "") -> Diff:
    return DiffSince(pull, since) if since else Diff(pull)


def diff_so_far(task: Task) -> CommitDiff | None:
    """Return the diff of a task's latest saved work, or None if it has none."""
    run = latest_work(task, workspace_of(task.project, release_connection))
    return SavedWorkDiff(run) if run else None
