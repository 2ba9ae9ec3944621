"""A pull request's diff, whole or a file at a time."""

from dataclasses import dataclass

from devorch.database import release_connection
from devorch.errors import Refused
from devorch.execution.equipment import workspace_of
from devorch.models import PullRequest
from gitops.errors import GitError
from gitops.runner import Output


@dataclass(frozen=True)
class ChangedFile:
    path: str
    added: int
    removed: int


class Diff:
    """What the head adds since it left the base."""

    def __init__(self, pull: PullRequest) -> None:
        self._pull = pull
        self._git = workspace_of(pull.project, release_connection).git

    def files(self) -> list[ChangedFile]:
        rows = (row.split("\t", 2) for row in self._diff("--numstat", "-z").fields)
        # A binary file has "-" for both counts.
        return [
            ChangedFile(path, int(a.strip("-") or 0), int(r.strip("-") or 0)) for a, r, path in rows
        ]

    def patch(self, *paths: str) -> str:
        return self._diff(paths=paths).stdout.decode(errors="replace")

    def _diff(self, *options: str, paths: tuple[str, ...] = ()) -> Output:
        span = f"{self._pull.base_sha}...{self._pull.head_sha}"
        try:
            return self._git(
                "--literal-pathspecs", "diff", "--no-renames", *options, span, "--", *paths
            )
        except GitError as error:
            raise Refused(f"The diff of {self._pull} cannot be read: {error}") from error
