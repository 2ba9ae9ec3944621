"""Decides whether a tree is green, and whether it still runs the tests that its base ran."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Protocol

from agents.proof.checkout import RULES_VERSION, free_checkout
from agents.proof.completeness import NOT_FOUND, shortfall
from agents.proof.reports import UNREADABLE
from agents.proof.verdict import Proof, Refusal, SuiteRun
from agents.recipe import Recipe, SetupFailed, matches
from agents.sandbox import SERVICES_FAILED
from agents.text import bullets, clip, printable
from gitops import lfs
from gitops.workspace import Change, Workspace

__all__ = ["NOT_FOUND", "GreenCache", "Prover"]

RUNNER_FILES = (
    "conftest.py",
    "*pytest.ini",
    "pytest.toml",
    "pytest.py",
    "pytest",
    "unittest.py",
    "tox.ini",
    "setup.cfg",
    "pyproject.toml",
    "noxfile.py",
    "sitecustomize.py",
    "Makefile",
    "package.json",
    "jest.*",
    "vitest.*",
    "vite.config.*",
    ".mocharc*",
    ".npmrc",
    ".cargo",
    "nextest.toml",
)
CI_FILES = (".github", ".gitlab-ci.yml", ".circleci", ".ci", "Jenkinsfile", "devorch.yaml")
TEST_FILES = ("test_*", "*_test.*", "*.test.*", "*.spec.*", "test.*", "tests.py")
TEST_FOLDERS = ("test", "tests", "__tests__", "spec")
# A file that the test command runs, by itself or through an interpreter.
SCRIPT_RUN = re.compile(
    r"(?:^|[;&|(\n]|\b(?:sh|bash|source|python[\d.]*|node|ruby|perl)(?: +-[a-ln-zA-Z]+)* ) *"
    r"(?:\./)?(?=([\w./-]+))"
)
WHOLE_SUITE = "(the whole suite)"


class GreenCache(Protocol):
    def get(self, key: str) -> SuiteRun | None: ...

    def put(self, key: str, run: SuiteRun) -> None: ...


@dataclass(frozen=True)
class Comparison:
    lost: dict[str, str] = field(default_factory=dict)
    unknown: str = ""
    """Why the comparison is incomplete, so that `lost` may be missing some tests."""


@dataclass
class Prover:
    workspace: Workspace
    recipe: Recipe
    cache: GreenCache
    suite_slot: Callable[[], AbstractContextManager[None]]
    interrupt: Callable[[], None]
    _baselines: dict[str, SuiteRun] = field(default_factory=dict)
    _not_installable: set[str] = field(default_factory=set)

    def prove(self, tree: str, base: str, reason: str = "") -> Proof | Refusal:
        """`base` is the commit to compare with. Tests may be lost only with a `reason`."""
        changes = self.workspace.changes(base, tree)
        if files := self.workspace.files_with_markers(base, tree):
            return Refusal("conflict_markers", f"Conflict markers are left in:\n{bullets(files)}")
        lfs.fetch(self.workspace, base)
        try:
            run = self._cached_run(tree, base)
            if not run.green:
                return self._explain_failure(run, base)
            runner_files = [change.path for change in changes if self._is_runner_file(change.path)]
            control = self._compare_under_base_runner(tree, base, runner_files)
            comparison = self._compare(run, base)
        except SetupFailed as error:
            return Refusal("setup_failed", f"On a clean checkout: {error}\n{error.output}")
        if outdated := self._out_of_date(run, base):
            return Refusal(
                "out_of_date",
                f"On a clean checkout, `setup` changes these tracked files:\n{bullets(outdated)}\n"
                "They are out of date with your change. Call run_setup, and keep what it writes.",
            )
        lost = control.lost | comparison.lost
        if lost and not reason:
            listing = bullets(f"{test}: {how}" for test, how in lost.items())
            return Refusal(
                "lost_tests",
                f"These tests ran on the base and no longer really run:\n{listing}\nRestore them. "
                "If the task requires this, say why in removed_tests_reason, for a person to read.",
            )
        before = self._baseline(base).tests or {}
        added = [test for test in run.having("passed") if test not in before]
        return Proof(
            tree=tree,
            command=self.recipe.test,
            seconds=run.seconds,
            counts=run.counts,
            added=[] if comparison.unknown else added,
            lost=lost,
            reason=reason if lost else "",
            flaky=run.flaky,
            changed_configuration=[
                c.path for c in changes if c.path in runner_files or matches(c.path, CI_FILES)
            ],
            changed_tests=[change.path for change in changes if _alters_test(change)],
            unknown=comparison.unknown or control.unknown,
        )

    def is_proven(self, tree: str) -> bool:
        return self.cache.get(self._key(tree)) is not None

    def _key(self, tree: str) -> str:
        return self.recipe.digest(tree, self.recipe.test, self.recipe.services, RULES_VERSION)

    def _run(self, tree: str, base: str, installed_for: str | None = None) -> SuiteRun:
        with self.suite_slot(), free_checkout(self.workspace, self.recipe, self.interrupt) as place:
            return place.run_suite(tree, base, installed_for)

    def _run_twice_if_red(self, tree: str, base: str, installed_for: str | None = None) -> SuiteRun:
        first = self._run(tree, base, installed_for)
        if first.green or first.killed_for or first.status in NOT_FOUND:
            return first
        second = self._run(tree, base, installed_for)
        return replace(second, flaky=first.having("failed") or [WHOLE_SUITE])

    def _cached_run(self, tree: str, base: str) -> SuiteRun:
        if cached := self.cache.get(self._key(tree)):
            return cached
        if (run := self._run_twice_if_red(tree, base)).green:
            self.cache.put(self._key(tree), run)
        return run

    def _baseline(self, base: str) -> SuiteRun:
        if base not in self._baselines:
            try:
                self._baselines[base] = self._cached_run(self.workspace.tree_of(base), base)
            except SetupFailed as error:
                self._baselines[base] = SuiteRun(1, error.output, 0, None)
                self._not_installable.add(base)
        return self._baselines[base]

    def _base_shortfall(self, run: SuiteRun, base: str) -> str:
        baseline = self._baseline(base)
        if base in self._not_installable:
            return "`setup` failed"
        return shortfall(baseline, self.recipe, needs_report=run.tests is not None)

    def _out_of_date(self, run: SuiteRun, base: str) -> list[str]:
        """Tracked files, such as lock files, that `setup` rewrites here but not on the base."""
        usual = self._baseline(base).rewritten
        if base in self._not_installable:
            return []
        return [printable(path) for path in run.rewritten if path not in usual]

    def _explain_failure(self, run: SuiteRun, base: str) -> Refusal:
        command, tail = self.recipe.test, f"\n\nThe output ends:\n{clip(run.output, 6000, head=0)}"
        if run.killed_for:
            return Refusal("killed", f"The suite was killed: {run.killed_for}.{tail}")
        if run.status in NOT_FOUND:
            return Refusal(
                "not_run",
                f"The test command was not found, or cannot be executed: {command}\nIt runs on a "
                f"clean checkout that has only tracked files and what `setup` installs.{tail}",
            )
        if run.status == SERVICES_FAILED and self.recipe.services and run.tests is None:
            return Refusal("not_run", f"The project's services did not start.{tail}")
        failed = run.having("failed")
        if run.tests is not None and not failed and not run.having("passed"):
            return Refusal("no_tests", f"No test ran: the report of `{command}` has none.{tail}")

        baseline = self._baseline(base)
        old = set(baseline.having("failed"))
        lines = [f"The suite is red on a clean checkout of your files (exit status {run.status})."]
        cause = self._base_shortfall(run, base)
        if new_failures := [test for test in failed if test not in old]:
            on_base = "and perhaps on the base" if cause else "not on the base"
            lines.append(f"Failing with your change, {on_base}:\n{bullets(new_failures)}")
        if old_failures := [test for test in failed if test in old]:
            lines.append(f"Already failing on the base:\n{bullets(old_failures)}")
        elif cause:
            lines.append(f"On the base, {cause}.")
        elif not baseline.green:
            lines.append("The suite was already red on the base.")
        return Refusal("red", "\n".join(lines) + tail)

    def _compare(self, run: SuiteRun, base: str) -> Comparison:
        baseline, cause = self._baseline(base), self._base_shortfall(run, base)
        if run.tests is None:
            expected = baseline.tests is not None or "DEVORCH_JUNIT" in self.recipe.test
            lost = {WHOLE_SUITE: "its test report is not written"} if expected else {}
            return Comparison(lost, cause and f"On the base, {cause}.")
        lost = {
            test: "skipped now" if test in run.tests else "gone"
            for test in baseline.having("passed", "failed")
            if run.tests.get(test) != "passed" and not test.startswith(UNREADABLE)
        }
        added = [test for test in run.having("passed") if test not in (baseline.tests or {})]
        # A file that the base could not import is reported as one failed test, named after it.
        for file in baseline.having("failed"):
            if file in lost and any(test.startswith((f"{file}::", f"{file}.")) for test in added):
                del lost[file]
                cause = cause or f"the tests of {file} could not be loaded"
        gone = [test for test, how in lost.items() if how == "gone"]
        if gone and added and len(unstable := self._unstable_ids(gone, base)) <= len(added):
            lost = {test: how for test, how in lost.items() if test not in unstable}
        return Comparison(lost, cause and f"On the base, {cause}.")

    def _unstable_ids(self, tests: list[str], base: str) -> list[str]:
        """Those of `tests` whose ids differ between two runs of the base, as with a timestamp."""
        again = self._run(self.workspace.tree_of(base), base)
        if not again.tests or shortfall(again, self.recipe, needs_report=True):
            return []
        return [test for test in tests if test not in again.tests]

    def _compare_under_base_runner(
        self, tree: str, base: str, runner_files: list[str]
    ) -> Comparison:
        """Find tests that pass only with the task's changes to the test runner's files.

        A changed runner can report anything, so the new code is also run under the base's runner.
        """
        if not runner_files:
            return Comparison()
        control_tree = self.workspace.with_paths_from(tree, base, runner_files)
        control = self._run_twice_if_red(control_tree, base, installed_for=tree)
        before, names = self._baseline(base).tests, ", ".join(runner_files)
        if before is None:
            failing = [] if control.green or control.status in NOT_FOUND else [WHOLE_SUITE]
        else:
            failing = [test for test in control.having("failed") if test in before]
        cause = shortfall(control, self.recipe, needs_report=before is not None)
        return Comparison(
            dict.fromkeys(failing, f"passes only with your {names}"),
            cause and f"With {printable(names)} as on the base, {cause}.",
        )

    def _is_runner_file(self, path: str) -> bool:
        scripts = SCRIPT_RUN.findall(self.recipe.test)
        is_script = path in scripts and not matches(path, TEST_FILES)
        return is_script or matches(path, RUNNER_FILES)


def _alters_test(change: Change) -> bool:
    return change.status != "A" and matches(change.path, TEST_FILES + TEST_FOLDERS)
