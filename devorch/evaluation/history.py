"""The whole repository with its hidden tests, in a workspace that no agent can reach."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from agents.proof.paths import is_test_file
from agents.proof.runs import SuiteRunner
from agents.proof.verdict import SuiteRun
from devorch.adapters.recipe import recipe_of
from devorch.adapters.repository import workspace_of
from devorch.models import Evaluation, Project
from devorch.runtime.suite_slots import suite_slot
from gitops import lfs
from gitops.remote import Remote
from gitops.runner import Git

BRANCH = "main"


@dataclass
class _InMemory:
    runs: dict[str, SuiteRun] = field(default_factory=dict)

    def get(self, key: str) -> SuiteRun | None:
        return self.runs.get(key)

    def put(self, key: str, run: SuiteRun) -> None:
        self.runs[key] = run


class History:
    def __init__(self, evaluation: Evaluation, source: Project, tick: Callable[[], None]) -> None:
        self.workspace = workspace_of(source, lambda: None, evaluation.folder / "history")
        self.recipe = recipe = recipe_of(source)
        self._runs = SuiteRunner(
            self.workspace, recipe, _InMemory(), lambda: suite_slot(recipe.seconds, tick), tick
        )
        if not self.workspace.has_commit(evaluation.tip):
            self.workspace.fetch(source.base, evaluation.tip)

    def parent_of(self, commit: str) -> str:
        return self.workspace.resolve(f"{commit}^")

    def suite(self, code: str, tests_from: str) -> SuiteRun:
        """Run the suite on the commit `code`, with the test files of the commit `tests_from`."""
        workspace = self.workspace
        lfs.fetch(workspace, tests_from)
        paths = [c.path for c in workspace.changes(code, tests_from) if is_test_file(c.path)]
        tree = workspace.tree_of(code)
        if paths:
            tree = workspace.with_paths_from(tree, tests_from, paths)
        return self._runs.suite(tree, self.parent_of(tests_from))

    def reveal(self, commit: str, repository: str) -> None:
        """Fetch this commit and its tags into an entrant's repository, but no later commit."""
        tags = self.workspace.git(
            "for-each-ref", "--format=%(refname)", f"--merged={commit}", "refs/tags"
        )
        refspecs = [f"+{commit}:refs/heads/{BRANCH}", *(f"+{t}:{t}" for t in tags.text.split())]
        Remote(str(self.workspace.git_dir), Git(Path(repository))).fetch(*refspecs)

    def collect(self, branch: str, repository: str) -> None:
        Remote(repository, self.workspace.git).fetch(f"+refs/heads/{branch}:refs/delivered")
