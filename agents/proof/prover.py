"""Decides whether a tree is green, and whether it still runs the tests that its base ran."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Protocol

from agents.proof.checkout import free_checkout
from agents.proof.verdict import Proof, Refusal, SuiteRun
from agents.recipe import Recipe, SetupFailed, matches
from agents.sandbox import SERVICES_FAILED
from agents.text import bullets, clip
from gitops import lfs
from gitops.workspace import Change, Workspace

RUNNER_FILES = (
    *("conftest.py", "*pytest.ini", "pytest.toml", "pytest.py", "pytest", "unittest.py", "tox.ini"),
    *("setup.cfg", "pyproject.toml", "noxfile.py", "sitecustomize.py", "Makefile", "package.json"),
    *("jest.*", "vitest.*", "vite.config.*", ".mocharc*", ".npmrc", ".cargo", "nextest.toml"),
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
NOT_FOUND = (126, 127)


class GreenCache(Protocol):
    def get(self, key: str) -> SuiteRun | None: ...

    def put(self, key: str, run: SuiteRun) -> None: ...


@dataclass
class Prover:
    workspace: Workspace
    recipe: Recipe
    cache: GreenCache
    suite_slot: Callable[[], AbstractContextManager[None]]
    interrupt: Callable[[], None]
    _baselines: dict[str, SuiteRun] = field(default_factory=dict)

    def prove(self, tree: str, base: str, reason: str = "") -> Proof | Refusal:
        """`base` is the commit to compare with. Tests may be lost only with a `reason`."""
        changes = self.workspace.changes(base, tree)
        if files := self.workspace.files_with_markers(base, tree):
            return Refusal("conflict_markers", f"Conflict markers are left in:\n{bullets(files)}")
        lfs.fetch(self.workspace, base)
        try:
            run = self._verdict(tree, base)
            if not run.green:
                return self._explain(run, base)
            runner_files = [change.path for change in changes if self._steers_runner(change.path)]
            lost = self._propped_up(tree, base, runner_files) | self._lost(run, base)
        except SetupFailed as error:
            return Refusal("setup_failed", f"On a clean checkout: {error}\n{error.output}")
        if lost and not reason:
            listing = bullets(f"{test}: {how}" for test, how in lost.items())
            return Refusal(
                "lost_tests",
                f"These tests ran on the base and no longer really run:\n{listing}\nRestore them. "
                "If the task requires this, say why in removed_tests_reason, for a person to read.",
            )
        before = self._baseline(base).tests or {}
        return Proof(
            tree=tree,
            command=self.recipe.test,
            seconds=run.seconds,
            counts=run.counts,
            added=[test for test in run.having("passed") if test not in before],
            lost=lost,
            reason=reason if lost else "",
            flaky=run.flaky,
            changed_configuration=[
                c.path for c in changes if c.path in runner_files or matches(c.path, CI_FILES)
            ],
            changed_tests=[change.path for change in changes if _alters_test(change)],
        )

    def is_proven(self, tree: str) -> bool:
        return self.cache.get(self._key(tree)) is not None

    def _key(self, tree: str) -> str:
        return self.recipe.digest(tree, self.recipe.test, self.recipe.services)

    def _run(self, tree: str, base: str, installed_for: str | None = None) -> SuiteRun:
        with self.suite_slot(), free_checkout(self.workspace, self.recipe, self.interrupt) as place:
            return place.run_suite(tree, base, installed_for)

    def _run_twice_if_red(self, tree: str, base: str, installed_for: str | None = None) -> SuiteRun:
        first = self._run(tree, base, installed_for)
        if first.green or first.killed_for or first.status in NOT_FOUND:
            return first
        second = self._run(tree, base, installed_for)
        return replace(second, flaky=first.having("failed") or [WHOLE_SUITE])

    def _verdict(self, tree: str, base: str) -> SuiteRun:
        if cached := self.cache.get(self._key(tree)):
            return cached
        if (run := self._run_twice_if_red(tree, base)).green:
            self.cache.put(self._key(tree), run)
        return run

    def _baseline(self, base: str) -> SuiteRun:
        if base not in self._baselines:
            try:
                self._baselines[base] = self._verdict(self.workspace.tree_of(base), base)
            except SetupFailed as error:
                self._baselines[base] = SuiteRun(1, error.output, 0, None)
        return self._baselines[base]

    def _explain(self, run: SuiteRun, base: str) -> Refusal:
        command, tail = self.recipe.test, f"\n\nThe output ends:\n{clip(run.output, 6000, head=0)}"
        if run.killed_for:
            return Refusal("not_run", f"The suite was killed: {run.killed_for}.{tail}")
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
        if new_failures := [test for test in failed if test not in old]:
            lines.append(f"Failing with your change, not on the base:\n{bullets(new_failures)}")
        if old_failures := [test for test in failed if test in old]:
            lines.append(f"Already failing on the base:\n{bullets(old_failures)}")
        elif not baseline.green:
            lines.append("The suite was already red on the base.")
        return Refusal("red", "\n".join(lines) + tail)

    def _lost(self, run: SuiteRun, base: str) -> dict[str, str]:
        baseline = self._baseline(base)
        if run.tests is None:
            expected = baseline.tests is not None or "DEVORCH_JUNIT" in self.recipe.test
            return {WHOLE_SUITE: "its test report is not written"} if expected else {}
        lost = {
            test: "skipped now" if test in run.tests else "gone"
            for test in baseline.having("passed", "failed")
            if run.tests.get(test) != "passed"
        }
        added = [test for test in run.having("passed") if test not in (baseline.tests or {})]
        # A file that the base could not import is reported as one failed test, named after it.
        for file in baseline.having("failed"):
            if any(test.startswith((f"{file}::", f"{file}.")) for test in added):
                lost.pop(file, None)
        gone = [test for test, how in lost.items() if how == "gone"]
        if gone and added:
            # Some ids hold a time or a random value. A second run of the base shows which.
            again = self._run(self.workspace.tree_of(base), base).tests or {}
            unstable = [test for test in gone if again and test not in again]
            if len(unstable) <= len(added):
                lost = {test: how for test, how in lost.items() if test not in unstable}
        return lost

    def _propped_up(self, tree: str, base: str, runner_files: list[str]) -> dict[str, str]:
        """A changed runner can report anything, so try the new code under the old runner too."""
        if not runner_files:
            return {}
        control_tree = self.workspace.with_paths_from(tree, base, runner_files)
        control = self._run_twice_if_red(control_tree, base, installed_for=tree)
        baseline, how = self._baseline(base), f"passes only with your {', '.join(runner_files)}"
        if baseline.tests is None:
            return {} if control.green or control.status in NOT_FOUND else {WHOLE_SUITE: how}
        return {test: how for test in control.having("failed") if test in baseline.tests}

    def _steers_runner(self, path: str) -> bool:
        scripts = SCRIPT_RUN.findall(self.recipe.test)
        is_script = path in scripts and not matches(path, TEST_FILES)
        return is_script or matches(path, RUNNER_FILES)


def _alters_test(change: Change) -> bool:
    return change.status != "A" and matches(change.path, TEST_FILES + TEST_FOLDERS)
