"""Backing up all that open work needs, also while agents run, and restoring it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from subprocess import CalledProcessError
from zipfile import ZipFile

from django.conf import settings
from django.db import DatabaseError, transaction
from django.utils import timezone

from devorch.adapters.repository import workspace_of
from devorch.errors import BadInput, Refused
from devorch.execution.rescue import ref_of
from devorch.lifecycle.events import emit
from devorch.models import Project, Run
from devorch.operations import backup_file, database_copy
from devorch.operations.base_checkout import scratch_folder
from devorch.operations.database_copy import FILE
from devorch.runtime.database import OUTDATED, is_outdated, release_connection
from gitops.errors import GitError
from gitops.files import try_lock
from gitops.runner import Git
from gitops.stored import Schema
from gitops.workspace import CLONE, Workspace
from gitops.worktree import Worktree

DATABASE, MANIFEST = "devorch.sqlite3", "manifest.json"


@dataclass
class Manifest:
    taken_at: str
    home: str
    folders: list[str]
    """The folders of the data directory that the backup has, each whole or in part."""


STORED = Schema("manifest of a backup", Manifest)


def back_up(file: Path) -> int:
    """Write a backup, and return how many projects it has."""
    if is_outdated():
        raise BadInput(OUTDATED)
    taken_at = timezone.now()
    with (
        _plain_errors(),
        backup_file.writing(file.resolve()) as archive,
        scratch_folder() as scratch,
    ):
        # A session may be older than its journal, as after a crash, but must not be newer.
        for project in Project.objects.all():
            _add(archive, project.sessions_root)
        database_copy.write_rows(scratch / DATABASE)
        # git comes after the rows, so that it has every commit which they name.
        with database_copy.opened(scratch / DATABASE):
            projects = list(Project.objects.using(FILE))
            folders = [name for project in projects for name in _add_files_of(project, archive)]
        STORED.to_file(
            Manifest(taken_at.isoformat(), str(settings.HOME), folders), scratch / MANIFEST
        )
        for name in (DATABASE, MANIFEST):
            archive.write(scratch / name, name)
    return len(projects)


def _add(archive: ZipFile, folder: Path) -> None:
    backup_file.add_folder(archive, folder, _name_of(folder))


def _name_of(folder: Path) -> str:
    return str(folder.relative_to(settings.HOME))


def _add_files_of(project: Project, archive: ZipFile) -> list[str]:
    """Add a project's clone and the like, but no worktree or cache. Return the folders' names."""
    root, repository = project.workspace_root, Path(project.repo)
    if (root / CLONE).exists():
        workspace = workspace_of(project, release_connection)
        refs = _save_worktrees(project, workspace)
        with workspace.linked_copy() as clone:
            for ref, commit in refs.items():
                Git(clone)("update-ref", ref, commit)
            backup_file.add_folder(archive, clone, _name_of(root / CLONE))
    for folder in (root / ".setup-hosts", project.files_to_copy):
        _add(archive, folder)
    if not repository.is_relative_to(settings.HOME):
        return [_name_of(root)]
    _add(archive, repository)  # that of a demo, or of an evaluation
    return [_name_of(root), _name_of(repository)]


def _save_worktrees(project: Project, workspace: Workspace) -> dict[str, str]:
    """Give the backup's runs their files as they are now. Return the refs that keep those."""
    refs = {}
    for run in project.runs.live().filter(step=Run.Step.WORK):
        worktree = Worktree(workspace, run.worktree)
        with suppress(GitError, OSError):  # the run's own last snapshot then serves
            tree = worktree.snapshot() if worktree.notes.owner == run.pk else ""
            is_new = tree not in ("", workspace.tree_of(run.snapshot or run.start))
            if is_new and Run.objects.live().filter(pk=run.pk).exists():  # or it may be another's
                commit = workspace.commit(tree, run.parents, f"Work in progress on {run.task}")
                project.runs.filter(pk=run.pk).update(snapshot=commit)
                project.rescues.get_or_create(ref=ref_of(run), defaults={"run": run})
                refs[ref_of(run)] = commit
    return refs


def restore(file: Path) -> list[str]:
    """Restore a backup into a database with no project. Return what to tell the person."""
    with (
        _plain_errors(),
        try_lock(settings.HOME / "restore.lock", patience=3600),
        scratch_folder() as scratch,
    ):
        _require_no_projects()
        backup_file.unpack(file, scratch)
        database_copy.bring_up_to_date(scratch / DATABASE)
        manifest = STORED.from_file(scratch / MANIFEST)
        os.sync()
        # The files go first: running workers begin as soon as the rows are there.
        with _folders_in_place(manifest.folders, scratch) as set_aside, transaction.atomic():
            _require_no_projects()
            database_copy.read_rows(scratch / DATABASE)
            for project in (projects := Project.objects.order_by("slug")):
                _adapt(project, manifest)
    names = ", ".join(map(str, projects)) or "no project"
    when = f"{datetime.fromisoformat(manifest.taken_at):%Y-%m-%d %H:%M %Z}"
    return [
        f"Restored {names}, as of {when}. What was spent after that counts against no budget.",
        *(f"A folder that was in the way is now {path}, for you to delete." for path in set_aside),
    ]


def _require_no_projects() -> None:
    if Project.objects.exists():
        raise Refused(
            "This database has projects, so nothing was restored. Restore into a new one, with "
            "another DEVORCH_HOME or DEVORCH_DATABASE_URL."
        )


@contextmanager
def _folders_in_place(names: list[str], unpacked: Path) -> Iterator[list[Path]]:
    """Move the folders into the data directory, and back on an error. Yield those set aside."""
    set_aside, now = [], timezone.now()
    with ExitStack() as undo:

        def move(source: Path, target: Path) -> None:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, target)
            undo.callback(shutil.move, target, source)

        for name in sorted(set(names)):
            if (place := settings.HOME / name).exists():  # it may have newer work
                set_aside.append(place.with_name(f"{place.name}.before-{now:%Y%m%d-%H%M%S}"))
                move(place, set_aside[-1])
            if (unpacked / name).exists():
                move(unpacked / name, place)
        yield set_aside
        undo.pop_all()


def _adapt(project: Project, manifest: Manifest) -> None:
    for name in ("repo", "checkout", "source_dir"):
        with suppress(ValueError):  # it is not inside the old data directory
            inner = Path(getattr(project, name)).relative_to(manifest.home)
            setattr(project, name, str(settings.HOME / inner))
    taken_at = datetime.fromisoformat(manifest.taken_at)
    project.gap_from, project.gap_until = project.gap_from or taken_at, timezone.now()
    project.save()
    emit(project, "project.restored", f"Restored from a backup of {taken_at:%Y-%m-%d %H:%M %Z}.")


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"Nothing was changed. {error.strerror}: {error.filename or ''}") from None
    except (DatabaseError, GitError, CalledProcessError) as error:
        raise BadInput(f"Nothing was changed. {error}") from None
