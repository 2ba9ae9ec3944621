"""Where pull requests live: in devorch alone (local), or on GitHub as well."""

from dataclasses import dataclass
from typing import Literal, Protocol

from devorch.renamed import old_names_of

__getattr__ = old_names_of(__name__)


@dataclass(frozen=True)
class Pull:
    branch: str
    target: str
    head: str
    title: str = ""
    body: str = ""
    number: int | None = None
    """Its number at the provider, once it has one."""


@dataclass(frozen=True)
class Published:
    number: int | None = None
    url: str = ""


@dataclass(frozen=True)
class PullStatus:
    """What the provider says of a pull request now."""

    state: Literal["open", "merged", "closed"]
    head: str
    target: str
    merge_commit: str = ""


class TryLater(Exception):
    """The provider cannot take this now and may later: checks are pending, or a rate limit."""

    def __init__(self, reason: str, seconds: float = 0) -> None:
        super().__init__(reason)
        self.seconds = seconds


class Provider(Protocol):
    def publish(self, pull: Pull, proof: str) -> Published:
        """Open the pull request, or update the open one for its branch. Safe to repeat."""

    def inspect(self, pull: Pull) -> PullStatus: ...

    def merge(self, pull: Pull, tested: str, onto: str = "") -> str:
        """Land `pull.head`, of which `tested` is the merge commit. Returns the target's new tip.

        `onto` is the target's tip, where merges of other PRs lie between it and `tested`.
        Raises BranchMoved, PushRejected or TryLater.
        """

    def close(self, pull: Pull) -> None: ...
