"""Where pull requests live: in devorch alone (local), or on a forge as well."""

from dataclasses import dataclass
from typing import Literal, Protocol

from gitops.errors import GitError, PushRejected


@dataclass(frozen=True)
class Pull:
    branch: str
    target: str
    head: str
    title: str = ""
    body: str = ""
    number: int | None = None
    """Its number at the provider, once it has one."""
    keeps_commits: bool = False
    """It must land as a merge commit, whatever the project's merge method."""


@dataclass(frozen=True)
class Published:
    number: int | None = None
    url: str = ""
    warning: str = ""


@dataclass(frozen=True)
class PullStatus:
    """What the provider says of a pull request now."""

    state: Literal["open", "merged", "closed"]
    head: str
    target: str
    merge_commit: str = ""
    is_update: bool = False
    """The head is new, and only merges the target into the one that was known."""


CheckState = Literal["passed", "pending", "failed"]


@dataclass(frozen=True)
class Check:
    """A commit status, or a job of the forge's CI."""

    name: str
    state: CheckState
    summary: str = ""
    url: str = ""
    id: int | None = None
    job_name: str = ""
    """Where `name` differs between a PR and a branch, the part that does not."""

    @property
    def job(self) -> str:
        return self.job_name or self.name


@dataclass(frozen=True)
class Review:
    id: int
    author: str
    text: str
    """With its comments on lines."""
    replaces: bool = False
    """An earlier one of this author's was seen."""


@dataclass(frozen=True)
class Issue:
    number: int
    author: str
    title: str
    body: str
    labels: list[str]


class AccessDenied(GitError):
    """A person must mend the token, or what it may do."""


class ChecksFailed(PushRejected):
    """Checks that the target's protection requires."""


class TryLater(Exception):
    """The provider cannot take this now and may later: checks are pending, or a rate limit."""

    def __init__(self, reason: str, seconds: float = 0) -> None:
        super().__init__(reason)
        self.seconds = seconds


class RateLimited(TryLater):
    """The forge takes no request of any kind for `seconds`."""


class Behind(TryLater):
    """The forge merges only a branch that holds its target's tip."""


class Enqueued(TryLater):
    """It is in the forge's own merge queue."""


class Provider(Protocol):
    def publish(self, pull: Pull, proof: str) -> Published:
        """Open the pull request, or update the open one for its branch. Safe to repeat."""

    def inspect(self, pull: Pull) -> PullStatus: ...

    def merge(self, pull: Pull, tested: str, onto: str = "") -> str:
        """Land `pull.head`, of which `tested` is the merge commit. Returns the target's new tip.

        `onto` is the target's tip, where merges of other PRs lie between it and `tested`.
        Raises BranchMoved, PushRejected or TryLater.
        """

    def close(self, pull: Pull) -> str | None:
        """If someone has merged it first, returns the merge's commit."""
