"""Providers that use no forge: a pull request is a pushed branch, and a merge is a push."""

from dataclasses import dataclass

from gitops.history import merge_of
from gitops.providers import Published, Pull, PullStatus
from gitops.workspace import Workspace


@dataclass(frozen=True)
class LocalProvider:
    workspace: Workspace

    def publish(self, pull: Pull, proof: str) -> Published:
        return Published()

    def inspect(self, pull: Pull) -> PullStatus:
        branches = self.workspace.remote.listing()
        head = branches.heads.get(pull.branch, "")
        if head and head != pull.head:
            head = self.workspace.fetch(pull.branch, head)
        target = self.workspace.fetch(pull.target, branches.tip(pull.target))
        if self.workspace.contains(target, pull.head):
            return merged_at(self.workspace, pull, target)
        return PullStatus("open" if head else "closed", head or pull.head, pull.target)

    def merge(self, pull: Pull, tested: str, onto: str = "") -> str:
        expected = onto or self.workspace.resolve(f"{tested}^1")
        self.workspace.remote.land(tested, pull.target, expected)
        return tested

    def close(self, pull: Pull) -> None:
        """Do nothing. The branch is kept, so that closing loses no work."""


def merged_at(workspace: Workspace, pull: Pull, tip: str) -> PullStatus:
    """Return the status of a pull request whose work is in `tip`, the target's newest commit."""
    commit = merge_of(workspace, pull.head, tip) or tip
    committer = workspace.git("log", "-1", "--format=%cn", commit).text
    return PullStatus("merged", pull.head, pull.target, commit, merged_by=committer)


class PinnedProvider(LocalProvider):
    """A provider for catch-ups, which merge one fixed commit of a branch that keeps moving.

    It uses no forge, since a forge updates a PR by merging the target into the PR's branch.
    """

    def inspect(self, pull: Pull) -> PullStatus:
        status = super().inspect(pull)
        if status.state != "open":
            return status
        was_dropped = not self.workspace.contains(status.head, pull.head)
        return PullStatus("closed" if was_dropped else "open", pull.head, pull.target)
