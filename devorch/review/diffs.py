"""The diff of a pull request or of a waiting push, whole or a file at a time."""

import re
import shlex
from dataclasses import dataclass

from agents.proof.verdict import read_proof
from devorch.errors import Refused
from devorch.execution.rescue import latest_work
from devorch.execution.workspaces import workspace_of
from devorch.models import Action, Project, PullRequest, Task
from devorch.runtime.database import release_connection
from gitops.errors import GitError
from gitops.runner import Output
from gitops.sizes import SPARE_MEMORY

LONGEST_FILE = 100_000  # characters of one file's diff that a terminal gets
LONGEST_DIFF = 500_000


@dataclass(frozen=True)
class ChangedFile:
    path: str
    added: int
    removed: int


class CommitDiff:
    """What the head adds since it left the base."""

    def __init__(self, project: Project, base: str, head: str) -> None:
        self.head, self._base = head, base
        self._git = workspace_of(project, release_connection).git
        self.uncovered: dict[str, list[int]] = {}
        """The added lines that no test ran, by path."""

    def _mark(self, *stored: object) -> None:
        """Only from a proof of this very head, since another's line numbers would mislead."""
        for proof in map(read_proof, stored):
            if proof and proof.uncovered:
                tree = self._git(
                    "rev-parse", "-q", "--verify", f"{self.head}^{{tree}}", allow=(0, 1)
                )
                if proof.tree == tree.text:
                    self.uncovered = proof.uncovered

    def files(self) -> list[ChangedFile]:
        rows = (row.split("\t", 2) for row in self._diff("--numstat", "-z").fields)
        # A binary file has "-" for both counts.
        return [
            ChangedFile(path, int(a.strip("-") or 0), int(r.strip("-") or 0)) for a, r, path in rows
        ]

    def patch(self, *paths: str) -> str:
        return self._diff(paths=paths).stdout.decode(errors="replace")

    def abridged(self) -> str:
        """The patch, with a note in place of each part that is too long to read in a terminal."""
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
            whole = ["git", f"--git-dir={self._git.git_dir}", "diff", f"{self._base}...{self.head}"]
            parts.append(f"\nTo see it whole: {shlex.join(whole)}\n")
        return "".join(parts)

    def _diff(self, *options: str, paths: tuple[str, ...] = ()) -> Output:
        span = f"{self._base}...{self.head}"
        try:
            return self._git(
                *SPARE_MEMORY,
                "--literal-pathspecs",
                "diff",
                "--no-renames",
                *options,
                span,
                "--",
                *paths,
            )
        except GitError as error:
            raise Refused(f"The diff of {self.head[:12]} cannot be read: {error}") from error


class Diff(CommitDiff):
    def __init__(self, pull: PullRequest) -> None:
        super().__init__(pull.project, pull.base_sha, pull.head_sha)
        self._mark(pull.run and pull.run.proof, pull.proof)


class PushDiff(CommitDiff):
    def __init__(self, push: Action) -> None:
        assert push.run
        super().__init__(push.project, push.run.base_commit, push.sha)
        self._mark(push.run.proof)


def diff_so_far(task: Task) -> CommitDiff | None:
    """Of its saved work. A run at work saves after each edit, and now and then after a command."""
    run = latest_work(task, workspace_of(task.project, release_connection))
    return CommitDiff(task.project, run.base_commit, run.snapshot) if run else None
