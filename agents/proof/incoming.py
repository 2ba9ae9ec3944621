"""A branch that the change merges in. The author is not responsible for that branch's changes."""

from propcache import cached_property

from agents.proof.base import Base
from agents.proof.identity import family_of
from agents.proof.written_tests import compare
from gitops.contents import changed_files
from gitops.history import merge_bases


class Incoming:
    def __init__(self, base: Base, commit: str) -> None:
        self._base, self.commit = base, commit
        self._workspace = base.runs.workspace

    def resolved_by_hand(self, tree: str) -> set[str]:
        """Return the paths that conflicted, or that differ from git's automatic merge."""
        merged = self._workspace.merge(self._base.commit, self.commit)
        edits = self._workspace.changes(merged.tree, tree)
        return {*merged.conflicts, *(change.path for change in edits)}

    def has_dropped(self, test: str) -> bool:
        """Return whether the merged-in branch itself stopped running this test, or a case of it."""
        return family_of(test) in self._dropped

    def has_weakened(self, paths: list[str]) -> set[str]:
        """Return the tests in these files that the merged-in branch itself removed or weakened."""
        forks = merge_bases(self._workspace, self._base.commit, [self.commit])
        theirs = compare(
            changed_files(self._workspace, forks[0], self.commit, paths) if forks else []
        )
        return {*map(str, (*theirs.removed, *theirs.newly_skipped)), *theirs.weakened()}

    @cached_property
    def _dropped(self) -> set[str]:
        runs = self._base.runs
        forks = merge_bases(self._workspace, self._base.commit, [self.commit])
        tip = Base(runs, self.commit)
        if not forks or tip.why_incomplete(needs_report=True):
            return set()
        before = Base(runs, forks[0]).suite.with_outcome("passed", "failed")
        return set(map(family_of, set(before) - set(tip.suite.with_outcome("passed", "failed"))))
