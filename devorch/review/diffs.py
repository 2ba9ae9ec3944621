"""The diff of a pull request or of a waiting push, whole or a file at a time."""

from dataclasses import dataclass

from devorch.errors import Refused
from devorch.execution.workspaces import workspace_of
from devorch.models import Action, Project, PullRequest
from devorch.runtime.database import release_connection
from gitops.errors import GitError
from gitops.runner import Output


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

    def files(self) -> list[ChangedFile]:
        rows = (row.split("\t", 2) for row in self._diff("--numstat", "-z").fields)
        # A binary file has "-" for both counts.
        return [
            ChangedFile(path, int(a.strip("-") or 0), int(r.strip("-") or 0)) for a, r, path in rows
        ]

    def patch(self, *paths: str) -> str:
        return self._diff(paths=paths).stdout.decode(errors="replace")

    def _diff(self, *options: str, paths: tuple[str, ...] = ()) -> Output:
        span = f"{self._base}...{self.head}"
        try:
            return self._git(
                "--literal-pathspecs", "diff", "--no-renames", *options, span, "--", *paths
            )
        except GitError as error:
            raise Refused(f"The diff of {self.head[:12]} cannot be read: {error}") from error


class Diff(CommitDiff):
    def __init__(self, pull: PullRequest) -> None:
        super().__init__(pull.project, pull.base_sha, pull.head_sha)


class PushDiff(CommitDiff):
    def __init__(self, push: Action) -> None:
        assert push.run
        super().__init__(push.project, push.run.base_commit, push.sha)
