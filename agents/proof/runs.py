"""Running a project's commands on any tree, and remembering the results for all agents."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

from agents.proof.checkout import RULES_VERSION, free_checkout
from agents.proof.completeness import could_not_run
from agents.proof.verdict import WHOLE_SUITE, SuiteRun
from agents.recipe import Recipe
from gitops.files import turn_at
from gitops.workspace import Workspace


class GreenCache(Protocol):
    """Green runs, and those red ones that are the base's doing."""

    def get(self, key: str) -> SuiteRun | None: ...

    def put(self, key: str, run: SuiteRun) -> None: ...


@dataclass(frozen=True)
class Runs:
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
        """Once, on a clean checkout of `tree`. `installed_for` names another tree to install."""
        with self.suite_slot(), free_checkout(self.workspace, self.recipe, self.interrupt) as place:
            return place.run_suite(tree, base, installed_for, command=command, env=env)

    def suite(
        self,
        tree: str,
        base: str,
        *,
        installed_for: str | None = None,
        env: Mapping[str, str] | None = None,
        expected: Callable[[SuiteRun], bool] = lambda _: False,
    ) -> SuiteRun:
        """The test command. A red run that is not `expected` gets a second try."""
        first = self.run(self.recipe.test, tree, base, installed_for=installed_for, env=env)
        if first.green or could_not_run(first) or expected(first):
            return first
        second = self.run(self.recipe.test, tree, base, installed_for=installed_for, env=env)
        failed_again = set(second.having("failed"))
        flaky = [test for test in first.having("failed") if test not in failed_again]
        if second.green and not flaky:
            flaky = [WHOLE_SUITE]
        return replace(second, flaky=[*flaky, *second.flaky], failed_before=first.having("failed"))

    def recall(self, command: str, tree: str) -> SuiteRun | None:
        return self.cache.get(self._key(command, tree))

    def remember(self, command: str, tree: str, run: SuiteRun) -> None:
        self.cache.put(self._key(command, tree), run)

    @contextmanager
    def in_turn(self, tree: str) -> Iterator["Runs"]:
        """Agents that need the same tree wait here, and then recall what the first one found."""
        with turn_at(self.workspace.root / ".turns" / tree[:2], self.interrupt) as interrupt:
            yield replace(self, interrupt=interrupt)

    def _key(self, command: str, tree: str) -> str:
        return self.recipe.digest(tree, command, self.recipe.services, RULES_VERSION)
