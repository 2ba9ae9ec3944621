"""Run a project's commands on any tree, and cache the results for all of its agents."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

from agents.proof.checkout import RULES_VERSION, ProofCheckout, free_checkout
from agents.proof.completeness import could_not_run
from agents.proof.verdict import WHOLE_SUITE, SuiteRun
from agents.recipe import Recipe
from gitops.files import heartbeat_lock
from gitops.workspace import Workspace

MAX_TRIES = 4  # for a suite that fails in different tests each time


class GreenCache(Protocol):
    """A cache of green runs, and of red runs whose failures come from the base."""

    def get(self, key: str) -> SuiteRun | None: ...

    def put(self, key: str, run: SuiteRun) -> None: ...


@dataclass(frozen=True)
class SuiteRunner:
    workspace: Workspace
    recipe: Recipe
    cache: GreenCache
    suite_slot: Callable[[], AbstractContextManager[None]]
    interrupt: Callable[[], None]

    def run(
        self,
        command: str,
        tree: str,
        base: str,
        *,
        installed_for: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> SuiteRun:
        """Run a command once on a clean `tree`, with `installed_for`'s dependencies if given."""
        with self.checkout() as place:
            return place.run_suite(tree, base, installed_for, command=command, env=env)

    @contextmanager
    def checkout(self) -> Iterator[ProofCheckout]:
        """Wait for a slot for running suites, and yield a checkout that nobody else is using."""
        with self.suite_slot(), free_checkout(self.workspace, self.recipe, self.interrupt) as place:
            yield place

    def suite(
        self,
        tree: str,
        base: str,
        *,
        installed_for: str | None = None,
        env: Mapping[str, str] | None = None,
        expected: Callable[[SuiteRun], bool] = lambda _: False,
        fails_anyway: Callable[[str], bool] = lambda _: False,
    ) -> SuiteRun:
        """Run the suite, and retry until it is green or `expected`, or a test has failed twice.

        If only tests that match `fails_anyway` failed twice, any new failure still gets a retry.
        """
        before: list[str] = []
        for tries_left in reversed(range(MAX_TRIES)):
            run = self.run(self.recipe.test, tree, base, installed_for=installed_for, env=env)
            if run.green or could_not_run(run) or expected(run):
                break
            failed = run.with_outcome("failed") or [WHOLE_SUITE]
            again = [test for test in failed if test in before]
            if again == failed or not all(map(fails_anyway, again)) or not tries_left:
                break
            before += [test for test in failed if test not in again]
        failing = run.with_outcome("failed") or ([] if run.green else [WHOLE_SUITE])
        flaky = [test for test in before if test not in failing]
        return replace(run, flaky=[*flaky, *run.flaky], failed_before=before)

    def check(
        self, command: str, tree: str, base: str, installed_for: str | None = None
    ) -> SuiteRun:
        """Run a check, and once more if it fails."""
        first = self.run(command, tree, base, installed_for=installed_for)
        if first.status == 0 or could_not_run(first):
            return first
        second = self.run(command, tree, base, installed_for=installed_for)
        return replace(second, flaky=[command]) if second.status == 0 else second

    def recall(self, command: str, tree: str) -> SuiteRun | None:
        return self.cache.get(self._key(command, tree))

    def remember(self, command: str, tree: str, run: SuiteRun) -> None:
        self.cache.put(self._key(command, tree), run)

    @contextmanager
    def exclusive(self, tree: str) -> Iterator["SuiteRunner"]:
        """Lock a tree, so that one agent tests it while the others wait for the cached result."""
        with heartbeat_lock(
            self.workspace.root / ".base-locks" / tree[:2], self.interrupt
        ) as interrupt:
            yield replace(self, interrupt=interrupt)

    def _key(self, command: str, tree: str) -> str:
        return self.recipe.digest(tree, command, self.recipe.services, RULES_VERSION)
