"""The base commit that a change is compared with, and the checks and tests that fail on it."""

from collections.abc import Callable
from dataclasses import replace

from propcache import cached_property

from agents.proof.completeness import is_meaningful, report_problem, why_incomplete
from agents.proof.known_failures import is_known
from agents.proof.runs import SuiteRunner
from agents.proof.verdict import WHOLE_SUITE, SuiteRun
from agents.recipe import SetupFailed


class Base:
    def __init__(self, runs: SuiteRunner, commit: str, trusted: str = "") -> None:
        self.runs, self.recipe, self.commit = runs, runs.recipe, commit
        self.trusted = trusted or commit
        """The commit that installs, caches and attributes come from. In a stack, `commit` is
        unreviewed work, and this is the base branch's commit."""
        self.tree = runs.workspace.tree_of(commit)
        self.setup_failure: SuiteRun | None = None
        self._results: dict[str, SuiteRun] = {}
        self._tested_again: set[str] = set()

    @property
    def suite(self) -> SuiteRun:
        return self._result(self.recipe.test, self._run_suite)

    def fails_check(self, name: str) -> bool:
        command = dict(self.recipe.checks)[name]
        run = self._result(command, lambda runs: self._run_check(runs, command))
        return run.status != 0 and not self.setup_failure

    @cached_property
    def failing_tests(self) -> list[str]:
        run = self.suite
        if run.green or self.setup_failure or not is_meaningful(run, self.recipe):
            return []
        return failures_of(run)

    def failures(self) -> list[str]:
        """Return the names of the checks, then the ids of the tests, that fail on the base."""
        checks = [name for name, _ in self.recipe.checks if self.fails_check(name)]
        return checks + self.failing_tests

    def why_incomplete(self, needs_report: bool) -> str:
        """Return why the base's test results may be incomplete, or "" if they are complete."""
        run = self.suite
        return (
            "`setup` failed"
            if self.setup_failure
            else why_incomplete(run, self.recipe, needs_report)
        )

    def check_report(self) -> None:
        """Raise SetupFailed if the suite's report cannot be used, as no tree could be proved."""
        if problem := report_problem(self.suite):
            raise SetupFailed(problem)

    def is_known(self, failure: str) -> bool:
        return is_known(self.recipe, failure)

    def blocking_failures(self) -> list[str]:
        return [failure for failure in self.failures() if not self.is_known(failure)]

    def test_again(self) -> bool:
        """Rerun each failed command once, in case it is flaky. Return whether any improved."""
        has_improved = False
        for command, earlier in list(self._results.items()):
            is_suite = command == self.recipe.test
            if command in self._tested_again or (earlier.green if is_suite else not earlier.status):
                continue
            self._tested_again.add(command)
            run = self.runs.run(command, self.tree, self.trusted)
            if self._fails_less(run, earlier) if is_suite else run.status == 0:
                self.runs.remember(command, self.tree, run)
                self._results[command], has_improved = run, True
        vars(self).pop("failing_tests", None)
        return has_improved

    def _fails_less(self, run: SuiteRun, earlier: SuiteRun) -> bool:
        fewer = set(failures_of(run)) < set(failures_of(earlier))
        return run.green or (fewer and not why_incomplete(run, self.recipe, needs_report=True))

    def _result(self, command: str, run_with: Callable[[SuiteRunner], SuiteRun]) -> SuiteRun:
        if command not in self._results:
            self._results[command] = (
                self.setup_failure
                or self.runs.recall(command, self.tree)
                or self._run_once(command, run_with)
            )
        return self._results[command]

    def _run_once(self, command: str, run_with: Callable[[SuiteRunner], SuiteRun]) -> SuiteRun:
        with self.runs.exclusive(self.tree) as runs:
            try:
                return runs.recall(command, self.tree) or run_with(runs)
            except SetupFailed as error:
                self.setup_failure = SuiteRun(1, error.output, 0, None)
                return self.setup_failure

    def _run_check(self, runs: SuiteRunner, command: str) -> SuiteRun:
        run = runs.check(command, self.tree, self.trusted)
        if is_meaningful(run, self.recipe, needs_report=False):
            runs.remember(command, self.tree, run)
        return run

    def _run_suite(self, runs: SuiteRunner) -> SuiteRun:
        run = runs.suite(self.tree, self.trusted)
        # Do not cache a failure that only the last attempt had, since it may be flaky.
        is_confirmed = set(run.with_outcome("failed")) <= set(run.failed_before)
        if run.green or (is_confirmed and is_meaningful(run, self.recipe)):
            runs.remember(self.recipe.test, self.tree, replace(run, failed_before=[]))
        return run


def failures_of(run: SuiteRun) -> list[str]:
    """Return the failed tests of a red run, or WHOLE_SUITE if it wrote no report."""
    return run.with_outcome("failed") or ([WHOLE_SUITE] if run.tests is None else [])
