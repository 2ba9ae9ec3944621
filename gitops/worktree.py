"""A reusable checkout of the workspace. Commands can write its files, but not its git directory."""

import shutil
import uuid
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gitops import attributes, dot_git, lfs, sizes, submodules
from gitops.errors import ChangeTooLarge, ContentUnavailable, GitError
from gitops.files import remove_tree, try_lock
from gitops.runner import Git, nul_joined
from gitops.stored import Schema
from gitops.submodules import Submodule
from gitops.untouched import untouched
from gitops.workspace import Workspace

# Files that match these patterns are never added to a commit, even with no .gitignore.
LEFTOVERS = Path(__file__).with_name("leftovers.gitignore")
IGNORE_LEFTOVERS = ("-c", f"core.excludesFile={LEFTOVERS}")
DEPENDENCY_FOLDERS = (".venv", "node_modules", "/target")
MANY_FILES = 100


@dataclass
class Notes:
    """The state that a worktree keeps between uses, stored where commands cannot write."""

    owner: int | None = None
    """The id of the run whose work is in the files."""
    saved_tree: str = ""
    """The tree that was last saved. If the files still match it, a reset loses nothing."""
    setup_key: str = ""
    private: list[str] = field(default_factory=list)
    """Paths that were installed or copied in: never committed, and kept across resets."""
    home_entries: int = 0
    """How many files and folders `setup` left in the home."""
    home_changed_ns: int = 0
    """The latest change time among them."""


NOTES = Schema("record of a worktree", Notes)


class Worktree:
    def __init__(self, workspace: Workspace, name: str, folder: str = ".worktrees") -> None:
        self.workspace = workspace
        self.name = name
        self.path = workspace.root / folder / name
        self.home = workspace.root / ".homes" / name
        self.git_dir = workspace.git_dir / "worktrees" / name
        self.pointer = self.path / ".git"
        self._attributes = self.git_dir / "attributes"

    @property
    def git(self) -> Git:
        """Return a Git for this worktree. It never reads `.git`, which `setup` can write to."""
        settings = lfs.filter_settings(self.workspace)
        git = replace(
            self.workspace.git, git_dir=self.git_dir, work_tree=self.path, settings=settings
        )
        return attributes.git_using(git, self._attributes)

    @property
    def base(self) -> str:
        """Return the commit that the work in this worktree is based on."""
        return (self._attributes / "commit").read_text()

    def lock(self, patience: float = 0) -> AbstractContextManager[bool]:
        return try_lock(self.workspace.root / ".locks" / self.name, patience)

    @property
    def exists(self) -> bool:
        return self.pointer.exists() and all(
            (self.git_dir / name).is_file() for name in ("HEAD", "index")
        )

    def is_readable(self) -> bool:
        """Return whether git can still read the worktree. This is slower than `exists`."""
        try:
            self.git("diff-index", "--cached", "--quiet", "HEAD", allow=(0, 1))
        except GitError:
            return False
        return self.exists

    @property
    def notes(self) -> Notes:
        file = self.git_dir / "notes.json"
        return NOTES.from_file(file) if file.exists() else Notes()

    def save_notes(self, **changes: Any) -> None:
        NOTES.to_file(replace(self.notes, **changes), self.git_dir / "notes.json")

    def reset(self, commit: str, tree: str, branch: str = "", base: str = "") -> None:
        """Make the files exactly `tree`, with HEAD at `commit`. Installed dependencies stay.

        From now on git uses the `.gitattributes` files of `base`, which defaults to `commit`.
        """
        try:
            self._reset(commit, tree, branch, base or commit)
        except ContentUnavailable:
            raise
        except GitError:  # damaged in some way: start from nothing
            self.remove()
            self._reset(commit, tree, branch, base or commit)

    def _reset(self, commit: str, tree: str, branch: str, base: str) -> None:
        if not self.exists:
            self._create(commit)
        self.check_out(tree, base)
        self.point_at(commit, branch)
        self.save_notes(saved_tree=tree)
        self.clean()

    def clean(self) -> None:
        """Remove untracked and ignored files, except dependency folders and `notes.private`."""
        private = self.notes.private
        checkouts = {"": self.git} | {
            f"{module.path}/": module.git for module in self.submodules() if module.is_in_place
        }
        for folder, git in checkouts.items():
            inside = (path.removeprefix(folder) for path in private if path.startswith(folder))
            keep = [*DEPENDENCY_FOLDERS, *map(_literal_pattern, inside)]
            git("clean", "-ffdxq", *(f"--exclude={pattern}" for pattern in keep))

    def _create(self, commit: str) -> None:
        self.remove()
        with self.workspace.locked():
            self.workspace.git(
                "worktree", "add", "--quiet", "--detach", "--no-checkout", str(self.path), commit
            )
        self.home.mkdir(parents=True)

    def check_out(self, tree: str, base: str = "") -> None:
        """Rewrite the tracked files that differ from `tree`, and touch nothing else."""
        if base:
            self._follow_attributes(base)
        (self.git_dir / "index.lock").unlink(missing_ok=True)  # only a killed git can have left it
        self.git("read-tree", "--reset", "-u", tree)
        origin = self.workspace.remote.location
        submodules.populate(self.workspace, tree, self.path, self.git_dir, origin)

    def _follow_attributes(self, base: str) -> None:
        source = self._attributes / "commit"
        if source.exists() and source.read_text() == base:
            return
        source.unlink(missing_ok=True)
        rules = attributes.read_rules(self.workspace.git, base)
        if rules != attributes.stored(self._attributes):
            (self.git_dir / "index").unlink(missing_ok=True)  # so that every file is written anew
            attributes.store(rules, self._attributes, self.workspace.git_dir)
        source.write_text(base)

    def point_at(self, commit: str, branch: str) -> None:
        if branch:
            self.workspace.set_ref(f"refs/heads/{branch}", commit)
            self.git("symbolic-ref", "HEAD", f"refs/heads/{branch}")
        else:
            self.git("update-ref", "--no-deref", "HEAD", commit)
        self._rebuild_dot_git()

    def _rebuild_dot_git(self) -> None:
        rules = attributes.stored(self._attributes)
        dot_git.rebuild(self.pointer, self.workspace, self.git_dir, rules)

    @contextmanager
    def scratch_git(self) -> Iterator[Path]:
        """Yield the `.git` folder for a command to write to, and rebuild it afterwards."""
        try:
            yield self.pointer
        finally:
            self._rebuild_dot_git()

    def untracked(self) -> list[str]:
        """Return untracked and ignored paths. An ignored or very large folder is one entry."""
        paths = [row[3:] for row in _status(self.git, "--ignored=matching") if row[0] in "?!"]
        counts = Counter(path.partition("/")[0] for path in paths)
        new_roots = self.git("ls-files", "-z", "--others", "--directory").fields
        bulky = [root for root in new_roots if counts[root.rstrip("/")] > MANY_FILES]
        in_submodules = [
            f"{module.path}/{path}"
            for module in self.submodules()
            if module.is_in_place
            for path in module.git("ls-files", "-z", "--others", "--directory").fields
        ]
        return [*bulky, *(path for path in paths if not _is_under(path, bulky)), *in_submodules]

    def edited(self) -> list[str]:
        """Return the tracked files that have changed since they were checked out."""
        return [row[3:] for row in _changes(self.git) if row[0] != "?"]

    def leaves_out(self, path: str) -> bool:
        """Return whether a snapshot would skip this file, as ignored or in `notes.private`."""
        if _is_under(path, self.notes.private):
            return True
        check = ("check-ignore", "--quiet", "--", f"./{path}")
        return self.git(*IGNORE_LEFTOVERS, *check, allow=(0, 1, 128)).status == 0

    def submodules(self) -> list[Submodule]:
        return submodules.find_all(self.workspace, self.notes.saved_tree, self.path, self.git_dir)

    def submodule_changes(self) -> list[str]:
        """Return the paths that were changed inside submodules, which snapshots cannot include."""
        changed = set()
        for module in self.submodules():
            if not module.is_in_place:
                changed.add(module.path)
                continue
            listing = (*IGNORE_LEFTOVERS, "ls-files", "-z", "--exclude-standard")
            modified = module.git(*listing, "--modified").fields
            paths = {*modified, *module.git(*listing, "--others").fields}
            changed |= {f"{module.path}/{p}" for p in paths - untouched(module.git, modified)}
        private = self.notes.private
        return sorted(path for path in changed if not _is_under(path, private))

    def check_size(self) -> None:
        """Raise ChangeTooLarge if the new and edited files are too large for a snapshot."""
        sizes.check(self.git, self._new_and_edited(self.git), self.workspace.change_mb)

    def snapshot(self, without: Collection[str] = ()) -> str:
        """Store the files as a git tree, except ignored ones and those in `notes.private`.

        Skip changes to the paths in `without`. Delete the `.git` of any new nested repository.
        """
        index = self.workspace.git_dir / f"snapshot-{uuid.uuid4().hex}"
        if (self.git_dir / "index").exists():
            shutil.copy2(self.git_dir / "index", index)  # git needs the time stamp too
        git = self.git
        git_dir = self.git_dir if (self.git_dir / "HEAD").exists() else self.workspace.git_dir
        git = replace(git, git_dir=git_dir, env={**git.env, "GIT_INDEX_FILE": str(index)})
        try:
            if changed := [path for path in self._changed_paths(git) if path not in without]:
                sizes.check(git, changed, self.workspace.change_mb)
                update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
                git(*update, stdin=nul_joined(changed))
            return git("write-tree").text
        finally:
            index.unlink(missing_ok=True)

    def _new_and_edited(self, git: Git) -> list[str]:
        private = self.notes.private
        return [
            row[3:] for row in _changes(git) if not (row[0] == "?" and _is_under(row[3:], private))
        ]

    def _changed_paths(self, git: Git) -> list[str]:
        changed = self._new_and_edited(git)
        nested = [self.path / path / ".git" for path in changed if path.endswith("/")]
        for repository in nested:  # without its .git, a nested repository is ordinary files
            remove_tree(repository)
        return self._changed_paths(git) if nested else changed

    def unsaved_work(self) -> str | None:
        """Commit whatever a reset or removal would lose. Return the commit, or None."""
        if not self.path.is_dir():
            return None
        try:
            tree = self.snapshot()
        except ChangeTooLarge:
            raise
        except GitError:  # the git directory is damaged, but the files may be whole
            remove_tree(self.git_dir)
            tree = self.snapshot()
        if tree == self.notes.saved_tree:
            return None
        head = self.workspace.resolve(f"worktrees/{self.name}/HEAD")
        return self.workspace.commit(tree, [head] if head else [], f"Unsaved work in {self.name}")

    def set_aside(self) -> Path:
        """Move the worktree's folder to `set-aside/`, to keep files that git refuses to store."""
        place = self.workspace.root / "set-aside" / f"{self.name}-{uuid.uuid4().hex[:8]}"
        place.parent.mkdir(exist_ok=True)
        return self.path.rename(place)

    def remove(self) -> None:
        if self.git_dir.exists():
            with self.workspace.locked():
                remove_tree(self.git_dir)
        remove_tree(self.path)
        remove_tree(self.home)


def worktrees_of(workspace: Workspace) -> list[Worktree]:
    return [Worktree(workspace, path.name) for path in sorted(workspace.root.glob(".worktrees/*"))]


def _status(git: Git, *options: str) -> list[str]:
    # Not `git add -A`: that runs git inside a nested repository, under its own config.
    return git(
        *IGNORE_LEFTOVERS,
        "status",
        "--porcelain",
        "-z",
        "--untracked-files=all",
        "--ignore-submodules=all",
        "--no-renames",
        *options,
    ).fields


def _changes(git: Git) -> list[str]:
    """Return the `git status` rows of files that differ from what was checked out."""
    rows = [row for row in _status(git) if row[1] != " "]
    same = untouched(git, [row[3:] for row in rows if row[1] == "M"])
    return [row for row in rows if row[3:] not in same]


def _is_under(path: str, roots: Sequence[str]) -> bool:
    return any(path == root or path.startswith(root.rstrip("/") + "/") for root in roots)


def _literal_pattern(path: str) -> str:
    return "/" + "".join(f"\\{char}" if char in "\\*?[ " else char for char in path)
