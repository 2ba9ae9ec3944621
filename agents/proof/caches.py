"""Compiler caches that save a proof from rebuilding everything.

Each suite run gets a fresh copy. They are saved only after `setup` and after a base commit's suite.
"""

import shutil
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

from agents.recipe import matches
from gitops.files import remove_tree
from gitops.worktree import Worktree

MANIFESTS = ("go.mod", "Cargo.toml", "build.gradle", "build.gradle.kts")
GO_CACHE = ".cache/go-build"
# Includes files that these tools rewrite on every run, which would look like a damaged install.
IN_HOME = (GO_CACHE, ".config/go", ".cargo/.global-cache", ".gradle")
# Maven's repository is large and only grows. If `setup` created it, it is part of the install.
MAVEN = ".m2"
# Not the rest of `target`, where old reports and Maven's classes could be mistaken for new ones.
IN_CHECKOUT = ("target/debug", "target/release", "target/.rustc_info.json")


def is_compiled(paths: Iterable[str]) -> bool:
    return any(matches(path, MANIFESTS) for path in paths if path.endswith(MANIFESTS))


class BuildCaches:
    """The saved compiler caches of one checkout. They last until its next install."""

    def __init__(self, worktree: Worktree) -> None:
        self._store = worktree.workspace.root / ".caches" / worktree.name
        self._warm_mark = self._store / "warm"
        self._maven_mark = self._store / "maven-is-installed"
        self._home = worktree.home
        self._places = [
            *((worktree.home, name) for name in IN_HOME),
            *((worktree.path, name) for name in IN_CHECKOUT),
        ]
        self._prefixes = tuple(f"{root}/{name}/" for root, name in self._places)
        self._places.append((worktree.home, MAVEN))

    def contains(self, path: str) -> bool:
        return f"{path}/".startswith(self._prefixes)

    @property
    def is_warm(self) -> bool:
        """Return whether the caches were saved after a run of the suite, not only after `setup`."""
        return self._warm_mark.exists()

    def save(self, warm: bool) -> None:
        """Save the caches. `warm` means that a base commit's suite has run, not only `setup`."""
        draft = self._store.with_suffix(".new")
        remove_tree(draft)
        draft.mkdir(parents=True)
        maven_is_installed = (self._maven_mark if warm else self._home / MAVEN).exists()
        if maven_is_installed:
            (draft / self._maven_mark.name).touch()
        for root, name in self._places:
            if name == MAVEN and maven_is_installed:
                continue
            if _has_no_link(root, name) and (root / name).exists() and _has_room(root / name):
                _copy(root / name, draft / name)
        if (draft / GO_CACHE).is_dir():
            # As `go clean -testcache` does. Go would repeat a pass without running the test.
            expiry = draft / GO_CACHE / "testexpire.txt"
            remove_tree(expiry)
            expiry.write_text(f"{time.time_ns()}\n")
        if warm:
            (draft / self._warm_mark.name).touch()
        remove_tree(self._store)
        draft.rename(self._store)

    def restore(self) -> None:
        """Copy the saved caches into a clean checkout, skipping any path that already exists."""
        for root, name in self._places:
            place = root / name
            is_free = not place.exists() and not place.parent.is_file()
            if (self._store / name).exists() and is_free and _has_no_link(root, name):
                _copy(self._store / name, place)


def _has_no_link(root: Path, name: str) -> bool:
    """Return whether the path has no symlink, which could lead the copy out of the sandbox."""
    path = Path(name)
    return not any((root / part).is_symlink() for part in (path, *path.parents[:-1]))


def _has_room(cache: Path) -> bool:
    """Return whether a copy of the cache would take less than half of the free disk space."""
    size = subprocess.run(["du", "-sk", cache], capture_output=True, check=False).stdout.split()[0]
    return int(size) * 1024 < shutil.disk_usage(cache).free // 2


def _copy(source: Path, target: Path) -> None:
    """Copy a cache with its timestamps, which Cargo uses to tell what is out of date."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if subprocess.run(["cp", "-a", source, target], capture_output=True, check=False).returncode:
        remove_tree(target)  # a cold build is slow, but half a cache could be wrong
