"""The checkouts in which suites run. Agents cannot write to them, and each run starts clean."""

import hashlib
import os
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count
from pathlib import Path, PurePosixPath

from agents.proof.caches import BuildCaches, is_compiled
from agents.proof.reports import with_reports
from agents.proof.reports.coverage import read_coverage
from agents.proof.reports.placeholders import Placeholders
from agents.proof.verdict import SuiteRun
from agents.recipe import (
    USUAL_SETUP_INPUTS,
    Recipe,
    SetupFailed,
    as_ci_step,
    matches,
    suite_environment,
)
from agents.sandbox import Completed, Sandbox
from agents.sandbox.proxy import Proxy
from agents.setup_hosts import SetupHosts
from gitops import lfs
from gitops.files import remove_tree
from gitops.stored import Schema
from gitops.workspace import SHA_256_DIGITS, Workspace
from gitops.worktree import Worktree

Fingerprint = list[int]
# Part of the key of each stored install and green run. Increase it to invalidate them all.
RULES_VERSION = 6


@dataclass(frozen=True)
class Install:
    """A record of the files that `setup` installed, used to detect later changes to them."""

    recipe: str
    tree: str
    trusted: bool
    """Whether it was made from a base commit. If not, it is used for its own tree only."""
    copied_sources: list[str]
    """Source paths that were copied into the install, as `pip install .` does."""
    files: dict[str, Fingerprint]
    builds: bool = False
    """Whether `setup` left build output, in which case no other tree can reuse the install."""
    rewritten: list[str] = field(default_factory=list)
    """Tracked files that `setup` changed. The suite runs on the tree's versions of them."""
    refused: list[str] = field(default_factory=list)
    """Hosts that the proxy refused during `setup`."""


INSTALL = Schema("record of an install", Install)


@contextmanager
def free_checkout(
    workspace: Workspace,
    recipe: Recipe,
    interrupt: Callable[[], None],
    on_output: Callable[[bytes], None] = lambda _: None,
) -> Iterator["ProofCheckout"]:
    """Lock and yield the first proof checkout that nobody else is using."""
    for number in count(1):
        worktree = Worktree(workspace, f"proof-{number}", folder=".proofs")
        with worktree.lock() as is_locked:
            if is_locked:
                yield ProofCheckout(Sandbox(worktree, recipe.sandbox, interrupt, on_output), recipe)
                return


def setup_hosts(workspace: Workspace, recipe: Recipe, interrupt: Callable[[], None]) -> SetupHosts:
    def install(commit: str, proxy: Proxy, interrupt: Callable[[], None]) -> None:
        lfs.fetch(workspace, commit)
        with free_checkout(workspace, recipe, interrupt) as checkout:
            checkout.install_with(workspace.tree_of(commit), commit, True, proxy)

    return SetupHosts(workspace, recipe, interrupt, install)


class ProofCheckout:
    def __init__(self, sandbox: Sandbox, recipe: Recipe) -> None:
        self.sandbox = sandbox
        self.recipe = recipe
        self.worktree = sandbox.worktree
        self.workspace = sandbox.worktree.workspace
        self._record = self.worktree.git_dir / "install.json"
        self._caches = BuildCaches(self.worktree)
        self.hosts = setup_hosts(self.workspace, recipe, sandbox.interrupt)

    def run_suite(
        self,
        tree: str,
        base: str,
        installed_for: str | None = None,
        *,
        command: str = "",
        env: Mapping[str, str] | None = None,
        seconds: float = 0,
        variant_of: str = "",
    ) -> SuiteRun:
        """Test `tree`, using the dependencies of the tree `installed_for` if that is given.

        `base` is a commit. `command` and `seconds` replace the recipe's, and `env` adds variables.
        `variant_of` is a tree of the same task, whose install is used if it fits `tree` too.
        """
        command = command or self.recipe.test
        if self.sandbox.editable_checkout and not (
            self.recipe.sandbox.enabled or self.recipe.setup
        ):
            raise SetupFailed(
                f"The Python on PATH imports this project from {self.sandbox.editable_checkout}, "
                "so without the sandbox the suite would test that code and not the branch's. Give "
                "the project a `setup` that installs it in a virtual environment of its own."
            )
        install = self._install(installed_for or tree, base, variant_of)
        base_tree = self.workspace.tree_of(base)
        if tree != base_tree and self._is_worth_warming(install, base_tree):
            self.run_suite(base_tree, base)
            install = self._install(installed_for or tree, base, variant_of)
        self._restore(tree, base, install)
        tracked = self.workspace.blobs(tree)
        reports, variables = self._empty_reports(tracked)
        started = time.monotonic()
        ran = self.sandbox.run(
            as_ci_step(command),
            seconds or self.recipe.seconds,
            services=self.recipe.services,
            env={**variables, **(env or {})},
            writable=(reports,),
        )
        took = round(time.monotonic() - started, 2)
        if tree == base_tree and install.trusted and command == self.recipe.test and not env:
            self._caches.save(warm=True)
        run = SuiteRun(
            ran.status,
            ran.output,
            took,
            None,
            ran.killed_for,
            rewritten=install.rewritten,
            refused=install.refused,
            coverage=read_coverage(reports, self.worktree.path, tracked),
        )
        placeholders = Placeholders.in_tree(self.workspace, tree)
        return with_reports(run, reports, self.worktree.path, tracked, placeholders)

    def attach(self, command: str, base: str) -> Completed:
        """Run a user's command interactively on `base`, where the suite would run."""
        tree = self.workspace.tree_of(base)
        self._restore(tree, base, self._install(tree, base))
        reports, env = self._empty_reports(self.workspace.blobs(tree))
        return self.sandbox.attach(
            command, services=self.recipe.services, env=env, writable=(reports,)
        )

    def _empty_reports(self, tracked: Collection[str]) -> tuple[Path, dict[str, str]]:
        """Empty the reports folder, and return it with the suite's environment variables."""
        reports = self.workspace.root / ".reports" / self.worktree.name
        remove_tree(reports)
        reports.mkdir(parents=True)
        return reports, suite_environment(self.sandbox, reports, tracked)

    def _is_worth_warming(self, install: Install, base_tree: str) -> bool:
        """Return whether to run the base's suite first, to fill the compiler caches."""
        return (
            install.trusted
            and not self._caches.is_warm
            and is_compiled(self.workspace.blobs(base_tree))
            and self._can_reuse(install, base_tree)
        )

    def _install(self, tree: str, base: str, variant_of: str = "") -> Install:
        builds = False
        if self.worktree.exists and self._record.exists():
            install = INSTALL.from_file(self._record)
            if self._can_reuse(install, tree, variant_of) and self._is_intact(install):
                return install
            builds = install.builds
        base_tree = self.workspace.tree_of(base)
        if tree == base_tree or not (builds or self._inputs_differ(base_tree, tree, [])):
            try:
                install = self._reinstall(base_tree, base, trusted=True)
                if self._can_reuse(install, tree):
                    return install
            except SetupFailed:
                if tree == base_tree:  # otherwise try the task's tree, which may fix `setup`
                    raise
        return self._reinstall(tree, base, trusted=False)

    def _can_reuse(self, install: Install, tree: str, variant_of: str = "") -> bool:
        if install.recipe != self.recipe.digest(RULES_VERSION):
            return False
        if install.tree == tree:
            return True
        if install.builds or not (install.trusted or install.tree == variant_of):
            return False
        if not self.workspace.resolve(f"{install.tree}^{{tree}}"):
            return False
        return not self._inputs_differ(install.tree, tree, install.copied_sources)

    def _inputs_differ(self, old: str, new: str, copied_sources: list[str]) -> bool:
        return bool(self.recipe.setup) and any(
            self.recipe.is_setup_input(change.path) or change.path.startswith(tuple(copied_sources))
            for change in self.workspace.changes(old, new)
        )

    def _reinstall(self, tree: str, base: str, trusted: bool) -> Install:
        attempt = partial(self.install_with, tree, base, trusted)
        return self.hosts.run(attempt, base, is_fresh_base=trusted)

    def install_with(self, tree: str, base: str, trusted: bool, proxy: Proxy | None) -> Install:
        """Run `setup` in a fresh checkout with a fresh home, and record what it installed."""
        self.worktree.remove()
        self.worktree.reset(base, tree)
        self.recipe.copy_into(self.worktree)
        blobs = self.workspace.blobs(tree)
        written = self._run_setup(blobs, proxy) if self.recipe.setup else []
        tracked = self._with_folders(blobs)
        files = {
            e.path: _fingerprint(e.path)
            for e in self._walk(lambda _: True)
            if e.path not in tracked
        }
        install = Install(
            recipe=self.recipe.digest(RULES_VERSION),
            tree=tree,
            trusted=trusted,
            copied_sources=_copied_sources(blobs, files),
            files={path: mark for path, mark in files.items() if not self._caches.contains(path)},
            builds=self._has_build_output(written, files),
            rewritten=self.worktree.edited() if written else [],
            refused=sorted(proxy.refused) if proxy else [],
        )
        self._caches.save(warm=False)
        INSTALL.to_file(install, self._record)
        return install

    def _run_setup(self, blobs: dict[str, str], proxy: Proxy | None) -> list[str]:
        """Run `setup`, and return the tracked files that it wrote, even with the same content."""
        before = {path: _fingerprint(f"{self.worktree.path}/{path}") for path in blobs}
        self.recipe.check(self.recipe.try_setup(self.sandbox, proxy))
        return [
            path for path in blobs if _fingerprint(f"{self.worktree.path}/{path}") != before[path]
        ]

    def _has_build_output(self, written: list[str], installed: dict[str, Fingerprint]) -> bool:
        root = f"{self.worktree.path}/"
        # Folders are left out, since they say nothing that their files do not.
        new = (
            path.removeprefix(root)
            for path, fingerprint in installed.items()
            if path.startswith(root) and fingerprint and not stat.S_ISDIR(fingerprint[0])
        )
        generated = [path for path in written if not matches(path, USUAL_SETUP_INPUTS)]
        return any(map(self.recipe.is_built, chain(generated, new)))

    def _is_intact(self, install: Install) -> bool:
        return all(_fingerprint(path) == fingerprint for path, fingerprint in install.files.items())

    def _restore(self, tree: str, base: str, install: Install) -> None:
        """Reset the checkout to exactly the tree and the install, removing all else."""
        keep = self._with_folders(self.workspace.blobs(tree))
        keep.update(install.files, (os.path.dirname(path) for path in install.files))  # noqa: PTH120
        for entry in self._walk(keep.__contains__):
            if entry.path not in keep:
                remove_tree(Path(entry.path))
        self.worktree.check_out(tree, base)
        self.worktree.point_at(base, "")
        self._caches.restore()

    def _with_folders(self, paths: dict[str, str]) -> set[str]:
        places = set(paths)
        places.update(str(folder) for path in paths for folder in PurePosixPath(path).parents)
        return {f"{self.worktree.path}/{place}" for place in places}

    def _walk(self, enter: Callable[[str], bool]) -> Iterator[os.DirEntry[str]]:
        dot_git = str(self.worktree.pointer)
        pending = [str(self.worktree.path), str(self.worktree.home)]
        while pending:
            for entry in list(os.scandir(pending.pop())):
                if entry.path == dot_git:  # it is rebuilt for each run
                    continue
                if entry.is_dir(follow_symlinks=False) and enter(entry.path):
                    pending.append(entry.path)
                yield entry


def _fingerprint(path: str) -> Fingerprint:
    """Return a file's stat values, including the change time, which a process cannot forge."""
    try:
        details = os.lstat(path)
    except OSError:
        return []
    if stat.S_ISDIR(details.st_mode):
        return [details.st_mode]
    return [details.st_mode, details.st_size, details.st_ino, details.st_ctime_ns]


def _copied_sources(blobs: dict[str, str], installed: dict[str, Fingerprint]) -> list[str]:
    by_name: dict[str, dict[str, str]] = defaultdict(dict)
    for path, blob in blobs.items():
        by_name[path.rpartition("/")[2]][blob] = path
    by_name.pop("py.typed", None)  # many packages have the very same one
    copied = set()
    for file, fingerprint in installed.items():
        originals = by_name.get(file.rpartition("/")[2])
        if originals and stat.S_ISREG(fingerprint[0]) and fingerprint[1]:
            content = Path(file).read_bytes()
            algorithm = "sha256" if len(next(iter(originals))) == SHA_256_DIGITS else "sha1"
            blob = hashlib.new(algorithm, b"blob %d\0%s" % (len(content), content)).hexdigest()
            if original := originals.get(blob):
                folder, slash, _ = original.rpartition("/")
                copied.add(folder + slash or original)
    return sorted(copied)
