"""Control runs: the base's tests on the new code, or the new tests on the base's code."""

import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath

from agents.proof.candidate import Candidate
from agents.proof.causes import TOO_LITTLE_COVERAGE, Cause, cause_in, compile_errors
from agents.proof.completeness import (
    JEST_NOT_LOADED,
    PYTEST_FOUND_NO_TESTS,
    could_not_run,
    why_incomplete,
)
from agents.proof.identity import family_of
from agents.proof.paths import is_test_file
from agents.proof.syntax.embedded import has_rust_tests
from agents.proof.verdict import WHOLE_SUITE, SuiteRun
from agents.recipe import SetupFailed
from gitops.contents import files_matching

VARIABLE = "DEVORCH_TEST_FILES"
# A file name that is safe in an unquoted shell variable, and cannot be mistaken for an option.
PLAIN_NAME = re.compile(r"\w[\w./@-]*")
MAX_FILES = 200
HANG_FACTOR, HANG_SECONDS = 5, 60  # the test of a fix for an endless loop hangs on the old code


@dataclass(frozen=True)
class ControlResult:
    failed: dict[str, Cause] = field(default_factory=dict)
    """Tests that fail in the control run, and not in the candidate's own suite."""
    passed: list[str] = field(default_factory=list)
    unknown: str = ""
    """Why `failed` may be missing some tests."""
    tail: str = ""
    not_compiled: dict[str, str] = field(default_factory=dict)
    """The compiler's message for each file in `failed` that did not compile."""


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
        # A helper or data file can affect any test.
        is_enough = not whole and all(map(candidate.is_runnable, self.files))
        env = as_test_files(candidate, self.files) if is_enough else {}
        longest = HANG_FACTOR * max(candidate.suite.seconds, self.original_run.seconds)
        seconds = min(round(longest + HANG_SECONDS), candidate.recipe.seconds)
        with candidate.runs.checkout() as checkout:
            run_with = partial(
                checkout.run_suite,
                self.tree,
                base.trusted,
                seconds=seconds,
                variant_of=candidate.tree,
            )
            if env and not self._is_imported():
                run = run_with(env=env)
                if could_not_run(run) or self._ran_as_asked(run):
                    return run
            return run_with()

    def _is_imported(self) -> bool:
        names = "|".join(PurePosixPath(path).stem.replace(".", r"\.") for path in self.files)
        statement = rf"(^|[^[:alnum:]_])(import|from|require).*[ ./]({names})([^[:alnum:]_]|$)"
        users = files_matching(self.candidate.workspace, self.tree, statement)
        return any(is_test_file(path) and path not in self.files for path in users)

    def _ran_as_asked(self, run: SuiteRun) -> bool:
        """Return whether the runner understood the file list, and no unknown test failed."""
        if compile_errors(run.output, self.files):
            return True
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
        named = run.with_outcome("failed")
        failing_anyway, in_output = set(suite.with_outcome("failed")), cause_in(run.output)
        failed = {test: run.causes.get(test, "other") for test in named}
        failed |= {t: in_output for t in named if failed[t] == "other" and self._is_file(t)}
        failed = {test: cause for test, cause in failed.items() if test not in failing_anyway}
        if not_compiled := compile_errors(run.output, self.files) if run.status else {}:
            failed = {test: cause for test, cause in failed.items() if "::" in test}
            failed |= {file: cause_in(f": {error}") for file, error in not_compiled.items()}
        elif run.status != 0 and not named:
            is_unloadable = JEST_NOT_LOADED in run.output or (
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
        passed = run.with_outcome("passed")
        return ControlResult(failed, passed, unknown, run.tail(4000), not_compiled)


def as_test_files(candidate: Candidate, files: list[str]) -> dict[str, str]:
    """Return the variable that asks for only these files, or none if the whole suite must run."""
    fits = 0 < len(files) <= MAX_FILES and all(map(PLAIN_NAME.fullmatch, files))
    return {VARIABLE: " ".join(files)} if fits and candidate.recipe.takes_test_files else {}


def with_inline_tests(candidate: Candidate) -> list[str]:
    """Return the changed Rust files that mix code and tests, which a control run cannot split."""
    paths = (c.path for c in candidate.changes if c.path.endswith(".rs"))
    files = candidate.read(path for path in paths if not is_test_file(path))
    return [file.path for file in files if any(map(has_rust_tests, (file.before, file.after)))]
