"""The tree being proved, with everything that the evidence modules need to judge it."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from propcache import cached_property

from agents.masking import Masker
from agents.proof.base import Base, failures_of
from agents.proof.completeness import is_meaningful
from agents.proof.incoming import Incoming
from agents.proof.paths import RUNS_CHECKS, is_test_file, is_test_module
from agents.proof.runs import SuiteRunner
from agents.proof.verdict import SuiteRun
from agents.proof.written_tests import WrittenTests, compare, may_have_tests
from agents.recipe import Recipe
from gitops.contents import FileChange, changed_files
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

    @property
    def commands(self) -> str:
        """Return the suite's command, the acceptance commands and the checks, one after another."""
        return "\n".join([self.recipe.test, *self.acceptances, *dict(self.recipe.checks).values()])

    @cached_property
    def changes(self) -> list[Change]:
        """Return the files that the author changed, without those of a merged-in branch."""
        changes = self.workspace.changes(self.base.commit, self.tree)
        if self.incoming is None:
            return changes
        own = self.incoming.resolved_by_hand(self.tree)
        return [change for change in changes if change.path in own]

    def read(self, paths: Iterable[str], follow_renames: bool = False) -> Iterator[FileChange]:
        """Yield the old and the new content of these changed files."""
        return changed_files(self.workspace, self.base.tree, self.tree, set(paths), follow_renames)

    @cached_property
    def test_changes(self) -> list[Change]:
        return [change for change in self.changes if is_test_file(change.path)]

    @cached_property
    def written_tests(self) -> WrittenTests:
        paths = [change.path for change in self.changes if may_have_tests(change.path)]
        written = compare(self.read(paths))
        if self.incoming:
            written.excused = self.incoming.has_weakened(paths)
        return written

    def is_runnable(self, path: str) -> bool:
        """Return whether a test file can be passed to the runner, by its name or by a report."""
        return is_test_module(path) or path in self.suite.files or path in self.base.suite.files

    def with_scripts(self, command: str) -> str:
        """Return a command, and the base's package.json scripts for checks if it may run them."""
        if not re.search(r"\b(p?npm|yarn)\b", command):
            return command
        manifest = self.workspace.git("show", f"{self.base.tree}:package.json", allow=(0, 128))
        with suppress(ValueError, AttributeError, RecursionError):
            scripts = json.loads(manifest.stdout).get("scripts", {}).items()
            calls = (part for name, text in scripts if name in command for part in text.split("&&"))
            return "\n".join([command, *filter(RUNS_CHECKS.search, calls)])
        return command

    @cached_property
    def suite(self) -> SuiteRun:
        runs, command = self.runs, self.recipe.test
        run = runs.recall(command, self.tree)
        if run is None or not self._is_acceptable(run):
            run = runs.suite(
                self.tree,
                self.base.trusted,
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
