"""The interface of a pull request provider: a forge such as GitHub, or devorch alone (local)."""

from dataclasses import dataclass
from datetime import datetime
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
    """The PR's number at the provider, once it is published."""
    keeps_commits: bool = False
    """Whether it must land as a merge commit, regardless of the project's merge method."""
    opened_against: str = ""
    """The branch that a forge compares it with, if that is not `target` but a parent's."""
    against_number: int | None = None
    """The number of that branch's own pull request."""
    parents: tuple[int, ...] = ()
    """The numbers of the open pull requests that it builds on. It is a draft while it has any."""
    earlier_title: str = ""
    earlier_body: str = ""
    """What devorch published last. Where a forge shows something else, a person has changed it."""
    earlier_number: int | None = None


@dataclass(frozen=True)
class Published:
    number: int | None = None
    url: str = ""
    warning: str = ""


@dataclass(frozen=True)
class PullStatus:
    """The current state of a pull request, according to its provider."""

    state: Literal["open", "merged", "closed"]
    head: str
    target: str
    merge_commit: str = ""
    is_update: bool = False
    """Whether the head is new, and only merges the target into the previous head."""
    merged_by: str = ""
    lost_its_base: bool = False
    """Whether the branch that it was opened against is gone, so a forge retargeted or closed it."""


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
    """The part of `name` that is the same on a PR and on a branch, if the two differ."""

    @property
    def job(self) -> str:
        return self.job_name or self.name


@dataclass(frozen=True)
class ForgeReview:
    id: int
    author: str
    text: str
    """The review's body, followed by its line comments."""
    is_by_writer: bool
    replaces: bool = False
    """Whether an earlier review by the same author has already been seen."""


@dataclass(frozen=True)
class Approval:
    id: int
    author: str
    commit: str
    """The head that it was given for. Empty if the forge calls it stale."""
    submitted_at: datetime


@dataclass(frozen=True)
class Comment:
    id: str
    author: str
    text: str
    created_at: datetime
    is_edited: bool = False
    key: str = ""
    """The hidden key at its end, if it has one as devorch's comments do."""


@dataclass(frozen=True)
class Issue:
    id: int
    """Unlike its number, this tells it from an issue of another repository."""
    number: int
    author: str
    title: str
    body: str
    labels: list[str]
    is_open: bool = True
    is_touched: bool = False
    """Whether anything has happened to it since it was opened."""
    blocker_count: int = 0
    """Only GitHub gives this."""

    def has_label(self, label: str) -> bool:
        return label.lower() in map(str.lower, self.labels)


@dataclass(frozen=True)
class Blocker:
    """An issue that another depends on."""

    number: int | None
    """None if it is in another repository."""
    is_open: bool


class AccessDenied(GitError):
    """The forge rejected the token, or the token lacks a permission. A person must fix it."""


class ChecksFailed(PushRejected):
    """A check that the target's branch protection requires has failed."""


class TryLater(Exception):
    """The provider cannot do this yet, because of pending checks or a rate limit, say."""

    def __init__(self, reason: str, seconds: float = 0) -> None:
        super().__init__(reason)
        self.seconds = seconds


class RateLimited(TryLater):
    """The forge's rate limit was reached, and it accepts no request for `seconds`."""


class Behind(TryLater):
    """The forge will not merge until the branch is up to date with its target."""


class Enqueued(TryLater):
    """The pull request is waiting in the forge's own merge queue."""


class Provider(Protocol):
    def publish(self, pull: Pull, proof: str) -> Published:
        """Open the pull request, or update the open one for its branch. Safe to repeat."""

    def inspect(self, pull: Pull) -> PullStatus: ...

    def merge(self, pull: Pull, tested: str, onto: str = "") -> str:
        """Merge `pull.head` into its target, and return the target's new tip.

        `tested` is the merge commit that was tested. `onto`, if given, is the target's tip on which
        its batch was built. Raise BranchMoved, PushRejected or TryLater on failure.
        """

    def close(self, pull: Pull) -> str | None:
        """Close the pull request. If someone has already merged it, return the merge commit."""
