"""Finding the devorch.yaml, and the project, that a command uses by default."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from django.contrib.auth.models import User
from django.core.management import CommandParser
from git import GitCommandNotFound

from devorch.backlog.file.document import read_document
from devorch.backlog.file.loading import dry_run_load
from devorch.backlog.file.reading import read_plan
from devorch.backlog.identity import is_at, is_gone, name_is_taken, projects_at
from devorch.backlog.repository import address_of
from devorch.errors import BadInput, DevorchError
from devorch.models import Project
from devorch.runtime.masking import sanitize
from gitops.errors import GitError
from gitops.remote import Remote
from gitops.runner import Git

NAME = "devorch.yaml"


def nearest_file() -> Path:
    """Return the devorch.yaml here or in a parent folder, or else in another worktree."""
    here, root = Path.cwd(), _checkout_root()
    above = [folder for folder in here.parents if root and folder.is_relative_to(root)]
    folders = chain([Path()], above, _worktrees(root) if root else ())
    return next((folder / NAME for folder in folders if (folder / NAME).exists()), Path(NAME))


def _checkout_root() -> Path | None:
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), None)


def _worktrees(root: Path) -> Iterator[Path]:
    with suppress(GitError, GitCommandNotFound):  # which `doctor` reports
        yield from map(Path, Remote(str(root), Git()).worktrees())


def project_in_file() -> str:
    """Return the project name from the nearest devorch.yaml, or this repository's only project."""
    if not (file := nearest_file()).exists():
        root = _checkout_root()
        if len(projects := projects_at(str(root)) if root else []) == 1:
            return projects[0].slug
        raise BadInput(
            f"Name a project, since there is no {NAME} here. `devorch projects` lists them."
        )
    document = read_document(file)
    name = document.data.get("project") if isinstance(document.data, dict) else None
    if not isinstance(name, str):
        raise BadInput(document.complaint(("project",), "this field is required."))
    return name


def refuse_namesake(project: Project) -> None:
    """Refuse a project if the nearest devorch.yaml has its name but is for another repository."""
    file = nearest_file()
    folder = file.absolute().parent
    if not file.exists() or str(folder) == project.source_dir:
        return
    try:
        data = read_document(file).data
        if not isinstance(data, dict) or data.get("project") != project.slug:
            return
        location = address_of(str(data.get("repo")), folder, project.forge)[0]
    except BadInput:  # an unreadable file names no project
        return
    if not is_at(project, location) and not is_gone(project):
        raise name_is_taken(project, file)


def add_file(parser: CommandParser) -> None:
    about = f"Default: {NAME}."
    parser.add_argument("file", nargs="?", type=Path, default=nearest_file(), help=about)


def warn_if_not_loaded(user: User) -> None:
    """Print a warning if the nearest devorch.yaml has changes that have not been loaded."""
    if not (file := nearest_file()).exists():
        return
    try:
        with dry_run_load(user, read_plan(file)) as changes:
            waiting = "; ".join(changes.lines)
        warning = waiting and f"`devorch load` has yet to apply {file}. {waiting}."
    except DevorchError as error:
        warning = f"{file} cannot be loaded as it stands. {error}"
    if warning:
        print(sanitize(warning), file=sys.stderr)
