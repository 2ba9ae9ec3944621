"""Install a project in an agent's worktree, and reuse the install from one task to the next."""

import os
from pathlib import Path

from agents.proof.caches import GO_CACHE
from agents.proof.checkout import setup_hosts
from agents.recipe import NOT_BUILT, Recipe, matches
from agents.sandbox import Completed, Sandbox
from gitops.files import remove_tree
from gitops.worktree import Worktree


def try_setup(recipe: Recipe, sandbox: Sandbox) -> Completed:
    hosts = setup_hosts(sandbox.worktree.workspace, recipe, sandbox.interrupt)
    return hosts.run(lambda proxy: recipe.try_setup(sandbox, proxy), sandbox.worktree.base)


def install(recipe: Recipe, sandbox: Sandbox, tree: str) -> None:
    """Run `setup` in a freshly reset worktree, unless its install is up to date."""
    worktree = sandbox.worktree
    private = worktree.notes.private
    is_intact = _clean_home(worktree) and all((worktree.path / path).exists() for path in private)
    if is_intact and worktree.notes.setup_key == _setup_key(recipe, worktree, tree):
        recipe.copy_into(worktree)
        return
    # Remove build output, and copied files too, since `copy` may no longer name them.
    worktree.save_notes(
        setup_key="", private=[path for path in private if matches(path, NOT_BUILT)]
    )
    if worktree.notes.private != private:
        worktree.clean()
    try:
        recipe.copy_into(worktree)
        if recipe.setup:
            recipe.check(try_setup(recipe, sandbox))
    finally:
        worktree.save_notes(private=worktree.untracked())
        worktree.check_out(tree)  # setup may have rewritten a lock file
    if tree == worktree.workspace.tree_of(worktree.base):  # never reuse an install of agent code
        changed = list(map(_changed, _walk(worktree.home)))
        worktree.save_notes(
            setup_key=_setup_key(recipe, worktree, tree),
            home_entries=len(changed),
            home_changed_ns=max(changed, default=0),
        )


def _setup_key(recipe: Recipe, worktree: Worktree, tree: str) -> str:
    if any(map(recipe.is_built, worktree.notes.private)):
        return recipe.digest(tree)
    blobs = worktree.workspace.blobs(tree)
    return recipe.digest({path: id_ for path, id_ in blobs.items() if recipe.is_setup_input(path)})


def _clean_home(worktree: Worktree) -> bool:
    """Delete the home's files that changed since `setup`. Return whether the install is intact.

    Engines, shells, git and installers load code from the home, and would run it without approval.
    """
    notes = worktree.notes
    try:
        entries = _walk(worktree.home)
    except OSError:  # a command has locked us out of a folder
        remove_tree(worktree.home)
        worktree.home.mkdir()
        return False
    old = {entry.path for entry in entries if _changed(entry) <= notes.home_changed_ns}
    folders = {str(worktree.home)}  # those with something to keep
    cache = worktree.home / GO_CACHE
    for path in [*old, str(cache)] if cache.resolve() == cache and cache.is_dir() else old:
        while (path := path.rpartition("/")[0]) not in folders:
            folders.add(path)
    kept = old | folders
    for entry in entries:
        if entry.path not in kept and entry.path.rpartition("/")[0] in kept:
            remove_tree(Path(entry.path))
    return sum(entry.path in kept for entry in entries) >= notes.home_entries


def _changed(entry: os.DirEntry[str]) -> int:
    """Return a file's change time, which a process cannot forge."""
    return entry.stat(follow_symlinks=False).st_ctime_ns


def _walk(home: Path) -> list[os.DirEntry[str]]:
    """List everything in the home except Go's build cache, which is kept to save compiling."""
    found: list[os.DirEntry[str]] = []
    pending = [str(home)]
    while pending:
        for entry in os.scandir(pending.pop()):
            if not entry.is_dir(follow_symlinks=False):
                found.append(entry)
            elif entry.path != f"{home}/{GO_CACHE}":
                found.append(entry)
                pending.append(entry.path)
    return found
