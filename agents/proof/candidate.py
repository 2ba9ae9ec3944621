"""The tree under proof, with all that a kind of evidence may need to judge it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from agents.masking import Masker
from agents.proof.base import Base, failures_of
from agents.proof.completeness import was_made
from agents.proof.incoming import Incoming
from agents.proof.paths import is_test_file
from agents.proof.runs import Runs
from agents.proof.verdict import SuiteRun
from agents.recipe import Recipe
from gitops.contents import added_lines
from gitops.workspace import Change, Workspace


@dataclass
class Candidate:
    runs: Runs
    tree: str
    base: Base
    reason: str = ""
    """The author's, for tests that were lost and expectations that were changed."""
    acceptances: Sequence[str] = ()
    """The commands of the tasks whose work it holds."""
    obstacles: dict[str, str] = field(default_factory=dict)
    """What fails here as on the base and is not tolerated, each with its report.

    These refuse the tree last, so that it is known whether they are all that is wrong with it.
    """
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
        """The author's own."""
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
        """Whether a red run of the suite has no failure of its own."""
        failures = set(failures_of(run))
        return (
            bool(failures)
            and was_made(run, self.recipe)
            and failures <= set(self.base.failing_tests)
            and run.status == self.base.suite.status
        )

    def _is_acceptable(self, run: SuiteRun) -> bool:
        if run.green:
            return True
        return all(map(self.base.is_known, failures_of(run))) and self.fails_as_the_base(run)
