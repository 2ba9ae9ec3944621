"""Control runs: the base's tests on the new code, or the new tests on the base's code."""

import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from agents.proof.candidate import Candidate
from agents.proof.causes import Cause, cause_in
from agents.proof.completeness import (
    NOT_LOADED,
    PYTEST_FOUND_NO_TESTS,
    could_not_run,
    why_incomplete,
)
from agents.proof.paths import is_test_file, is_test_module
from agents.proof.reports import UNREADABLE, family_of
from agents.proof.verdict import WHOLE_SUITE, SuiteRun
from agents.recipe import SetupFailed

VARIABLE = "DEVORCH_TEST_FILES"
# A file name that is safe in an unquoted shell variable, and cannot be mistaken for an option.
PLAIN_NAME = re.compile(r"\w[\w./@-]*")
MAX_FILES = 200
TOO_LITTLE_COVERAGE = re.compile(r"coverage.*(not reached|fail-under|threshold)", re.IGNORECASE)
INLINE_TESTS = r"#\[(cfg\(test\)|([a-z_]+::)?test)\]"


@dataclass(frozen=True)
class ControlResult:
    failed: dict[str, Cause] = field(default_factory=dict)
    """Tests that fail in the control run, and not in the candidate's own suite."""
    passed: list[str] = field(default_factory=list)
    unknown: str = ""
    """Why `failed` may be missing some tests."""
    tail: str = ""


@dataclass(frozen=True)
class Control:
    candidate: Candidate
    tree: str
    files: list[str]
    """The changed test files that are in `tree`."""
    original_run: SuiteRun
    """The full suite's run on the tree that the test files come from: base or candidate."""

    def run(self, whole: bool = False) -> ControlResult:
        try:
            return self._read(self._run(whole))
        except SetupFailed:
            return ControlResult(unknown="`setup` failed")

    def _run(self, whole: bool) -> SuiteRun:
        candidate, base = self.candidate, self.candidate.base
        if self.tree == candidate.tree:  # only tests changed, so this run exists already
            return candidate.suite
        if self.tree == base.tree and not base.setup_failure:
            return base.suite
        runs, command = candidate.runs, candidate.recipe.test
        if not whole and VARIABLE in command and self._can_run_alone():
            run = runs.run(command, self.tree, base.commit, env={VARIABLE: " ".join(self.files)})
            if could_not_run(run) or self._ran_as_asked(run):
                return run
        return runs.run(command, self.tree, base.commit)

    def _can_run_alone(self) -> bool:
        """Return whether running only these files is enough, instead of the whole suite."""
        return (  # a helper or data file can affect any test
            0 < len(self.files) <= MAX_FILES
            and all(is_test_module(path) and PLAIN_NAME.fullmatch(path) for path in self.files)
            and not self._is_imported()
        )

    def _is_imported(self) -> bool:
        names = "|".join(PurePosixPath(path).stem.replace(".", r"\.") for path in self.files)
        statement = rf"(^|[^[:alnum:]_])(import|from|require).*[ ./]({names})([^[:alnum:]_]|$)"
        users = _files_with(self.candidate, self.tree, statement)
        return any(is_test_file(path) and path not in self.files for path in users)

    def _ran_as_asked(self, run: SuiteRun) -> bool:
        """Return whether the runner understood the file list, and no unknown test failed."""
        if not run.tests:
            if self.candidate.suite.tests is None:
                return run.status != PYTEST_FOUND_NO_TESTS
            return run.status != 0 and cause_in(run.output) == "missing name"
        known = set(map(family_of, self.original_run.tests or {}))
        return all(family_of(t) in known or self._is_file(t) for t in run.with_outcome("failed"))

    def _is_file(self, test: str) -> bool:
        """Return whether a test id names a file, which is how a failure to load is reported."""
        name = test.rpartition("::")[2]
        return any(name in (p, p.removesuffix(".py").replace("/", ".")) for p in self.files)

    def _read(self, run: SuiteRun) -> ControlResult:
        recipe, suite = self.candidate.recipe, self.candidate.suite
        unknown = why_incomplete(run, recipe, needs_report=suite.tests is not None)
        if could_not_run(run) or run.lacked_services(recipe.services):
            return ControlResult(unknown=unknown)
        named = [test for test in run.with_outcome("failed") if not test.startswith(UNREADABLE)]
        failing_anyway, in_output = set(suite.with_outcome("failed")), cause_in(run.output)
        failed = {test: run.causes.get(test, "other") for test in named}
        failed |= {t: in_output for t in named if failed[t] == "other" and self._is_file(t)}
        failed = {test: cause for test, cause in failed.items() if test not in failing_anyway}
        if run.status != 0 and not run.with_outcome("failed"):
            is_unloadable = NOT_LOADED in run.output or (
                not run.tests and in_output == "missing name"
            )
            if not suite.green:
                unknown = unknown or "the suite is red either way"
            elif is_unloadable or (run.tests is None and not unknown):
                failed = {WHOLE_SUITE: in_output}
            elif (
                run.status == 1
                and run.with_outcome("passed")
                and TOO_LITTLE_COVERAGE.search(run.output)
            ):
                unknown = ""  # a subset of the tests is bound to miss the coverage threshold
        return ControlResult(failed, run.with_outcome("passed"), unknown, run.tail(4000))


def with_inline_tests(candidate: Candidate) -> list[str]:
    """Return the changed Rust files that mix code and tests, which a control run cannot split."""
    sources = {c.path for c in candidate.changes if c.path.endswith(".rs")}
    sources -= {change.path for change in candidate.test_changes}
    if not sources:
        return []
    trees = (candidate.base.tree, candidate.tree)
    with_tests = {path for t in trees for path in _files_with(candidate, t, INLINE_TESTS, "*.rs")}
    return sorted(sources & with_tests)


def _files_with(candidate: Candidate, tree: str, pattern: str, *globs: str) -> list[str]:
    found = candidate.workspace.git("grep", "-lzIE", pattern, tree, "--", *globs, allow=(0, 1))
    return [name.removeprefix(f"{tree}:") for name in found.fields]
