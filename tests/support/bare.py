"""A workspace, a sandbox and a prover, without the database or workers."""

from contextlib import nullcontext

from agents.proof.prover import Prover
from agents.proof.verdict import Refusal
from agents.recipe import Recipe
from agents.sandbox import Sandbox, SandboxOptions
from devorch.backlog.detection import guess_commands
from gitops.workspace import Workspace
from gitops.worktree import Worktree
from tests.support.repo import Repo


def finding(proof, name):
    assert not isinstance(proof, Refusal), proof.message
    return next((found for found in proof.findings if found.name == name), None)


class Greens(dict):
    put = dict.__setitem__


class Bare:
    def __init__(self, repo, home):
        self.repo, self.home = repo, home
        self.workspace = Workspace(home / "workspace", str(repo.path))
        self.worktree = Worktree(self.workspace, "dev-app")
        self.greens = Greens()
        self.readable = ()

    def check_out(self):
        self.base = self.workspace.fetch("main", self.repo.tip())
        self.worktree.reset(self.base, self.workspace.tree_of(self.base), "feature/a")
        return self

    def sandbox(self, **options):
        return Sandbox(
            self.worktree,
            SandboxOptions(hidden=(self.home,), checkout=self.repo.path, **options),
            lambda: None,
        )

    def change(self, command):
        ran = self.sandbox().run(command, 60)
        assert ran.status == 0, ran.output

    def edit(self, files):
        """Start again from the base, and write these files. None deletes one."""
        self.check_out()
        for name in [name for name, content in files.items() if content is None]:
            (self.worktree.path / name).unlink()
        Repo.at(self.worktree.path).write({n: c for n, c in files.items() if c is not None})
        return self

    def start(self, files):
        """Commit these files, and return the commands that `init` would write for them."""
        self.repo.commit(files)
        self.check_out()
        return guess_commands(self.repo.path)

    def suite(self, test, **recipe):
        return self.prover(test, **recipe).runs.run(test, self.worktree.snapshot(), self.base)

    def prover(self, test, confined=True, **recipe):
        options = SandboxOptions(
            confined, read=self.readable, hidden=(self.home,), checkout=self.repo.path
        )
        recipe = Recipe(test, sandbox=options, **recipe)
        return Prover(self.workspace, recipe, self.greens, nullcontext, lambda: None)

    def prove(self, test, reason="", acceptance="", **recipe):
        tree = self.worktree.snapshot()
        return self.prover(test, **recipe).prove(tree, self.base, reason, acceptance=acceptance)
