"""The tree being proved, with everything that the evidence modules need to judge it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from agents.masking import Masker
from agents.proof.base import Base, failures_of
from agents.proof.completeness import is_meaningful
from agents.proof.incoming import Incoming
from agents.proof.paths import is_test_file
from agents.proof.runs import SuiteRunner
from agents.proof.verdict import SuiteRun
from agents.recipe import Recipe
from gitops.contents import added_lines
from gitops.workspace import Change, Workspace


@dataclass
class Candidate:
    runs: SuiteRunner
    tree: str
    base: Base
    reason: str = ""
    """The author's explanation for lost tests and changed expectations."""
    acceptances: Sequence[str] = ()
    """The acceptance commands of the tasks whose work is in the tree."""
    obstacles: dict[str, str] = field(default_factory=dict)
    """The report of each failure that the base has too, and that is not tolerated. The proof
    refuses these last, so that it can tell whether anything else is wrong with the tree."""
    mask: Masker = field(default_factory=Masker)
    incoming: Incoming | None = None
    allow_lost_tests: bool = False

    @property
    def recipe(self) -> Recipe:
        return self.runs.recipe

    @property
    def workspace(self) -> Workspace:
        return self.runs.workspace

    @cached_property
    def changes(self) -> list[Change]:
        """Return the files that the author changed, without those of a merged-in branch."""
        changes = self.workspace.changes(self.base.commit, self.tree)
        if self.incoming is None:
            return changes
        own = self.incoming.resolved_by_hand(self.tree)
        return [change for change in changes if change.path in own]

    @cached_property
    def added_lines(self) -> dict[str, dict[int, str]]:
        added = added_lines(self.workspace, self.base.commit, self.tree)
        own = {change.path for change in self.changes}
        return {path: lines for path, lines in added.items() if path in own}

    @cached_property
    def test_changes(self) -> list[Change]:
        return [change for change in self.changes if is_test_file(change.path)]

    @cached_property
    def suite(self) -> SuiteRun:
        runs, command = self.runs, self.recipe.test
        run = runs.recall(command, self.tree)
        if run is None or not self._is_acceptable(run):
            run = runs.suite(
                self.tree,
                self.base.commit,
                expected=self._is_acceptable,
                fails_anyway=lambda test: test in self.base.failing_tests,
            )
            if self._is_acceptable(run):
                runs.remember(command, self.tree, run)
        return run

    def fails_as_the_base(self, run: SuiteRun) -> bool:
        """Return whether every failure of a red run also fails on the base."""
        failures = set(failures_of(run))
        return (
            bool(failures)
            and is_meaningful(run, self.recipe)
            and failures <= set(self.base.failing_tests)
            and run.status == self.base.suite.status
        )

    def _is_acceptable(self, run: SuiteRun) -> bool:
        if run.green:
            return True
        return all(map(self.base.is_known, failures_of(run))) and self.fails_as_the_base(run)
