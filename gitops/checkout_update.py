"""Move a branch that a user has checked out, and update their files atomically.

git overwrites files one by one, including ignored ones, and cannot roll back. Here the new files
and index are first built in a scratch folder. They are then renamed into place, and the old files
are kept until the branch has moved. A record in the workspace lets a later process finish or undo
an update whose process was killed.
"""

import filecmp
import os
import shlex
import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from gitops.errors import GitError, PushRejected
from gitops.files import remove_tree, try_lock
from gitops.runner import Git, nul_joined
from gitops.stored import Schema

RECORDS = ".checkout-updates"  # in a workspace
SUBMODULE = "160000"
UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
FULL_BYTES = 1024**2


@dataclass(frozen=True)
class FileChange:
    path: str
    old: str
    """The file's mode and object id before the update. Empty for a new file."""
    new: str
    written: list[int] = field(default_factory=list)
    """The fingerprint of the file that the update puts there."""


@dataclass(frozen=True)
class Update:
    folder: str
    git_dir: str
    scratch: str
    branch: str
    commit: str
    changes: list[FileChange] = field(default_factory=list)
    """Empty until just before the first of the user's files is touched."""


UPDATE = Schema("record of an update of a checkout", Update)


def update_checkout(
    workspace: Git, folder: Path, branch: str, old: str, new: str, move_branch: Callable[[], None]
) -> None:
    """Update the files in `folder` from the commit `old` to `new`, then call `move_branch`."""
    assert workspace.git_dir
    root, name = workspace.git_dir.parent, f"devorch-update-{uuid.uuid4().hex[:12]}"
    recover_updates(root)
    git_dir = Path(Git(folder / ".git")("rev-parse", "--absolute-git-dir").text)
    # A rename cannot cross filesystems, and a linked git directory may be on another.
    scratch = git_dir / name if git_dir.parent == folder else folder / f".{name}"
    update = Update(str(folder), str(git_dir), str(scratch), branch, new)
    record = root / RECORDS / f"{name}.json"
    with try_lock(record.with_suffix(".lock")):
        UPDATE.to_file(update, record)
        checkout = _Checkout(update, workspace.git_dir)
        try:
            changes = checkout.prepare(old)
            workspace.before_call()
            UPDATE.to_file(update := replace(update, changes=changes), record)
            checkout.swap(changes, old)
            move_branch()
        except (GitError, OSError) as error:
            if checkout.is_out_of_space(error):
                raise PushRejected(
                    f"The disk of {folder} is full. Nothing there was changed. Make room, and "
                    "approve the merge again."
                ) from error
            if isinstance(error, OSError):
                raise PushRejected(
                    f"{folder} could not be updated, and nothing there was changed: {error}"
                ) from error
            raise
        finally:
            _settle(update, record)


def recover_updates(workspace_root: Path) -> None:
    """Finish or undo each checkout update that a killed process left half done."""
    for record in workspace_root.glob(f"{RECORDS}/*.json"):
        with try_lock(record.with_suffix(".lock")) as is_locked:
            if is_locked and record.exists():
                update = UPDATE.from_file(record)
                if Path(update.git_dir).exists():  # or it is on a disk that is not mounted now
                    _settle(update, record)


def _settle(update: Update, record: Path) -> None:
    _Checkout(update).settle()
    record.unlink()
    record.with_suffix(".lock").unlink(missing_ok=True)


class _Checkout:
    def __init__(self, update: Update, workspace_git_dir: Path | None = None) -> None:
        self.update = update
        self.folder, self.git_dir = Path(update.folder), Path(update.git_dir)
        self.scratch = Path(update.scratch)
        self.new_files, self.old_files = self.scratch / "new", self.scratch / "old"
        self.new_index = self.git_dir / f"{self.scratch.name.lstrip('.')}.index"
        self.lock = self.git_dir / "index.lock"
        # The new commit reaches the repository only as the branch moves.
        objects = f'"{workspace_git_dir}/objects"' if workspace_git_dir else ""
        self.git = Git(self.git_dir, self.folder, env={"GIT_ALTERNATE_OBJECT_DIRECTORIES": objects})
        self._entries_before: dict[str, str] = {}
        self._files_before: dict[str, list[int]] = {}

    def prepare(self, old: str) -> list[FileChange]:
        """Build the new files and index in a scratch folder. Refuse to lose a user's changes."""
        is_unfinished = any((self.git_dir / name).exists() for name in UNFINISHED)
        if is_unfinished or self.git("ls-files", "--unmerged").stdout:
            raise PushRejected(
                f"{self.folder} has conflicts, or is in the middle of a merge, cherry-pick or "
                "revert. Finish or abort that, and approve the merge again."
            )
        self.new_files.mkdir(parents=True)
        self.old_files.mkdir()
        (self.scratch / ".gitignore").write_text("*\n")
        entries = self._entries_before = self._entries()
        wanted = [c for c in self._changes_since(old) if entries.get(c.path, "") != c.new]
        self._refuse_for([c.path for c in wanted if entries.get(c.path, "") != c.old])
        self._files_before = {c.path: _fingerprint(self.folder / c.path) for c in wanted}

        git = replace(
            self._with_copy_of_index(self.new_index),
            work_tree=self.new_files,
            settings=self._filters_run_in_the_checkout(),
        )
        git("read-tree", "-m", "-u", old, self.update.commit, as_user=True)
        self._refuse_for(self._in_the_way(wanted))
        return [replace(c, written=_fingerprint(self.new_files / c.path)) for c in wanted]

    def swap(self, changes: list[FileChange], old: str) -> None:
        """Move the old files aside and the new ones into place, under git's index lock."""
        self._take_lock()
        head = self.git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD").text.split()
        is_as_before = head == [old, f"refs/heads/{self.update.branch}"]
        if not is_as_before or self._entries() != self._entries_before:
            raise self._in_use()
        for number, change in enumerate(changes):
            if self._has_file(change.path):
                kept = (self.folder / change.path).rename(self.old_files / str(number))
                if _fingerprint(kept) != self._files_before[change.path]:
                    raise self._in_use()
            if not change.new:
                self._remove_empty_folders(change.path)
        for change in changes:
            if change.written and not self._put(self.new_files / change.path, change.path):
                raise self._in_use()
            if change.new.startswith(SUBMODULE):
                (self.folder / change.path).mkdir(parents=True, exist_ok=True)
        # Refresh the index, which still has the files' timestamps from the scratch folder.
        self._with_index(self.new_index)("update-index", "-q", "--refresh", as_user=True)

    def settle(self) -> None:
        """Finish the update if the branch has moved, or undo it if not, and then clean up."""
        if self.update.changes:
            ref = f"refs/heads/{self.update.branch}"
            self._remove_ref_locks(ref)
            has_moved = ("merge-base", "--is-ancestor", self.update.commit, ref)
            if self.git(*has_moved, allow=(0, 1, 128)).status == 0:
                self._finish(ref)
            else:
                self._undo()
        if self._owns_lock():
            self.lock.unlink()
        remove_tree(self.new_index, Path(f"{self.new_index}.lock"), self.scratch)

    def is_out_of_space(self, error: Exception) -> bool:
        """Return whether a full disk caused the error, since git's message often omits that."""
        if "no space left" in str(error).lower():
            return True
        return not isinstance(error, PushRejected) and (
            shutil.disk_usage(self.folder).free < FULL_BYTES
        )

    def _finish(self, ref: str) -> None:
        if not self._owns_lock():  # a person removed it, and may have used the index since
            is_on_branch = self.git("symbolic-ref", "-q", "HEAD", allow=(0, 1)).text == ref
            if is_on_branch and (paths := [c.path for _, c in self._not_staged_since()]):
                reset = ("reset", "-q", "--pathspec-from-file=-", "--pathspec-file-nul")
                self.git("--literal-pathspecs", *reset, stdin=nul_joined(paths), as_user=True)
        elif self.new_index.exists():
            self.new_index.replace(self.git_dir / "index")

    def _undo(self) -> None:
        """Restore the old files, except those that the user has since edited or staged."""
        changes = self._not_staged_since()
        for _, change in changes:
            if change.written and _fingerprint(self.folder / change.path) == change.written:
                (self.folder / change.path).unlink()
            if not change.old:
                self._remove_empty_folders(change.path)
        for number, change in changes:
            if os.path.lexists(kept := self.old_files / str(number)):
                self._put(kept, change.path)

    def _not_staged_since(self) -> list[tuple[int, FileChange]]:
        entries = self._entries()
        return [
            (n, c) for n, c in enumerate(self.update.changes) if entries.get(c.path, "") == c.old
        ]

    def _changes_since(self, old: str) -> list[FileChange]:
        def entry(mode: str, id_: str) -> str:
            return f"{mode} {id_}" if int(mode) else ""

        fields = self.git("diff-tree", "-r", "-z", old, self.update.commit).fields
        rows = (row.removeprefix(":").split() for row in fields[::2])
        return [
            FileChange(path, entry(row[0], row[2]), entry(row[1], row[3]))
            for path, row in zip(fields[1::2], rows, strict=True)
        ]

    def _entries(self) -> dict[str, str]:
        rows = (row.split("\t", 1) for row in self.git("ls-files", "--stage", "-z").fields)
        return {path: details.removesuffix(" 0") for details, path in rows}

    def _in_the_way(self, changes: list[FileChange]) -> list[str]:
        """Return the edited, untracked or ignored files that these changes would overwrite."""
        tracked = {change.path for change in changes if change.old}
        found = self._edited([path for path in tracked if self._has_file(path)])
        for change in (change for change in changes if change.new):
            place = self.folder / change.path
            above = map(str, PurePosixPath(change.path).parents[:-1])
            others = [path for path in (change.path, *above) if self._has_file(path)]
            if not others and not change.new.startswith(SUBMODULE):
                below = (str(path.relative_to(self.folder)) for path in place.rglob("*"))
                others = list(filter(self._has_file, below))
            found |= set(others) - tracked
        return sorted(path for path in found if not self._is_up_to_date(path))

    def _edited(self, paths: list[str]) -> set[str]:
        """Return the edited files among `paths`, even those that git assumes to be unchanged."""
        git = self._with_copy_of_index(self.scratch / "index-for-status")
        for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
            git("update-index", flag, "-z", "--stdin", stdin=nul_joined(paths))
        options = ("--porcelain", "-z", "-uno", "--ignore-submodules", "--no-renames")
        return {row[3:] for row in git("status", *options, as_user=True).fields} & set(paths)

    def _is_up_to_date(self, path: str) -> bool:
        theirs, ours = self.folder / path, self.new_files / path
        are_files = all(file.is_file() and not file.is_symlink() for file in (theirs, ours))
        return are_files and filecmp.cmp(theirs, ours, shallow=False)

    def _refuse_for(self, paths: list[str]) -> None:
        if paths:
            more = f" and {len(paths) - 10:,} more" if paths[10:] else ""
            raise PushRejected(
                f"The merge would overwrite uncommitted changes in {self.folder}: "
                f"{', '.join(paths[:10])}{more}. Commit or stash them, or move them away if git "
                "ignores them. Then approve the merge again."
            )

    def _in_use(self) -> GitError:
        return GitError(f"{self.folder} was changed while its files were being updated.")

    def _has_file(self, path: str) -> bool:
        """Return whether anything but a folder is at the path, without following symlinks."""
        place = self.folder / path
        return place.parent.resolve() == place.parent and bool(_fingerprint(place))

    def _put(self, source: Path, path: str) -> bool:
        """Move `source` to `path`. Return False instead if a file is in the way."""
        place = self.folder / path
        if any(self._has_file(str(p)) for p in (path, *PurePosixPath(path).parents[:-1])):
            return False
        for folder in sorted((place, *place.rglob("*")), reverse=True):
            with suppress(OSError):  # only empty folders are removed
                folder.rmdir()
        if place.exists():
            return False
        place.parent.mkdir(parents=True, exist_ok=True)
        source.rename(place)
        return True

    def _remove_empty_folders(self, path: str) -> None:
        for folder in (Path(path), *Path(path).parents[:-1]):
            with suppress(OSError):
                (self.folder / folder).rmdir()

    def _take_lock(self) -> None:
        """Take git's index lock, as a symlink so that a later process can tell it is ours."""
        try:
            self.lock.symlink_to(self.scratch)
        except FileExistsError:
            raise GitError(
                f"{self.lock} exists, so another git command is running there. If none is, "
                "remove that file."
            ) from None

    def _owns_lock(self) -> bool:
        return self.lock.is_symlink() and self.lock.readlink() == self.scratch

    def _remove_ref_locks(self, ref: str) -> None:
        """Remove the lock files that git left if it was killed while this update moved `ref`."""
        common = self.git("rev-parse", "--path-format=absolute", "--git-common-dir").text
        lock = Path(common, f"{ref}.lock")
        if lock.exists() and lock.read_text().strip() == self.update.commit:
            remove_tree(lock, self.git_dir / "HEAD.lock")

    def _with_index(self, index: Path) -> Git:
        return replace(self.git, env={**self.git.env, "GIT_INDEX_FILE": str(index)})

    def _with_copy_of_index(self, copy: Path) -> Git:
        shutil.copy2(self.git_dir / "index", copy)  # git needs the time stamp too
        return self._with_index(copy)

    def _filters_run_in_the_checkout(self) -> tuple[str, ...]:
        """Return git settings that make git's smudge filters run in the user's checkout."""
        query = ("config", "-z", "--get-regexp", r"^filter\..*\.(smudge|process)$")
        rows = (row.partition("\n") for row in self.git(*query, as_user=True, allow=(0, 1)).fields)
        folder = shlex.quote(str(self.folder))
        # A filter may use relative paths, which do not exist in the scratch folder.
        enter = f"cd {folder} && export GIT_WORK_TREE={folder}"
        return tuple(f"{name}={enter} && {command}" for name, _, command in rows if command)


def _fingerprint(file: Path) -> list[int]:
    """Return a file's mode, size and mtime, to detect edits. Return [] if there is no such file."""
    if not os.path.lexists(file) or (file.is_dir() and not file.is_symlink()):
        return []
    details = file.lstat()
    return [details.st_mode, details.st_size, details.st_mtime_ns]
