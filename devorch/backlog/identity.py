"""Matching projects to repositories. A repository is identified by its git directory or its URL."""

import re
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from django.conf import settings
from slugify import slugify

from devorch.backlog.keys import first_free
from devorch.backlog.repository import Repository
from devorch.errors import Refused
from devorch.models import Hold, Project
from devorch.models.project import ForgeSettings
from devorch.runtime.forges import token_for
from gitops.errors import GitError
from gitops.files import remove_tree
from gitops.remote import Remote
from gitops.runner import Git
from gitops.workspace import CLONE, Workspace

# A file in a workspace that has no project yet. It names the repository that the workspace is for.
MARKER = "reserved-for"
URL = re.compile(r"(?:[\w+]+://)?(?:[^/@]*@)?(?P<host>[^/:]+)[:/]+(?P<path>.*?)(?:\.git)?/*")


def identity_of(location: str) -> str:
    """Return an id that a repository's worktrees, or its URLs, share. Return "" if it is gone."""
    if url := not location.startswith("/") and URL.fullmatch(location):
        return f"{url['host']}/{url['path']}".lower()
    local = Remote(location, Git()).local
    if local and Path(location).exists():
        with suppress(GitError):
            common = local("rev-parse", "--path-format=absolute", "--git-common-dir").text
            return str(Path(common).resolve())
    return ""


def is_at(project: Project, *locations: str) -> bool:
    """Return whether any of `locations` is the project's repository or its user's checkout."""
    own = {project.repo, project.checkout} - {""}
    return bool(
        own & set(locations)
        or set(map(identity_of, own)) & (set(map(identity_of, locations)) - {""})
    )


def projects_at(location: str) -> list[Project]:
    projects = Project.objects.filter(evaluations=None).order_by("slug")
    return [project for project in projects if is_at(project, location)]


def is_gone(project: Project) -> bool:
    if project.repo.startswith("/"):
        return not identity_of(project.repo)
    return project.holds.filter(cause=Hold.Cause.REPOSITORY).exists()


def name_is_taken(project: Project, file: Path) -> Refused:
    return Refused(
        f"The project {project} is the repository {project.repo}, and {file} is for another. Give "
        f"this one its own name there, such as `project: {free_name(project.slug)}`. To work on "
        f"{project}, go to {project.checkout or project.source_dir or 'its page'}. If it has "
        "really moved here, confirm that with: devorch load --moved"
    )


def place_of(
    project: Project, repository: Repository, file: Path, forge: ForgeSettings | None
) -> Repository:
    """Return the repository to store for the project on loading `file`. Refuse an unrelated one."""
    is_same_file = str(file.absolute().parent) == project.source_dir
    if not is_at(project, repository.location, repository.checkout):
        if (is_same_file or is_gone(project)) and shares_a_commit(project, repository, forge):
            return repository
        raise name_is_taken(project, file)
    # A file in a second worktree or clone also says `repo: .`, which does not mean a move.
    is_beside_file = repository.checkout and file.absolute().is_relative_to(repository.checkout)
    is_second_folder = (
        repository.checkout != project.checkout
        and identity_of(repository.location) == identity_of(project.repo)
        and (is_beside_file or not is_same_file)
    )
    if is_second_folder and project.checkout and Path(project.checkout).exists():
        return replace(repository, location=project.repo, checkout=project.checkout)
    return repository


def shares_a_commit(project: Project, repository: Repository, forge: ForgeSettings | None) -> bool:
    known = {project.known_commit}
    for place in (project.repo, str(project.workspace_root / CLONE)):
        known |= _local_commits(place)
    if known & {*repository.branches.heads.values(), *_local_commits(repository.location)}:
        return True
    if repository.location.startswith("/"):
        return False
    with tempfile.TemporaryDirectory(dir=settings.HOME) as folder, suppress(GitError):
        token = token_for(repository.location, forge)
        copy = Workspace(Path(folder), repository.location, token=token)
        copy.remote.fetch("+refs/heads/*:refs/heads/*")
        return bool(known & _local_commits(str(copy.git_dir)))
    return False


def _local_commits(location: str) -> set[str]:
    local = Remote(location, Git()).local
    return (
        set(local("rev-list", "--all").text.split()) if local and identity_of(location) else set()
    )


def free_name(stem: str) -> str:
    in_use = (name for name, identity in _claimed_names().items() if identity)
    return first_free(stem, {*Project.objects.values_list("slug", flat=True), *in_use})


def name_for(checkout: Path) -> str:
    """Return the name of this repository's project, or else a free name based on its folder."""
    if projects := projects_at(str(checkout)):
        return projects[0].slug
    own = identity_of(str(checkout))
    for name, identity in _claimed_names().items():
        if identity == own:
            return name
    return free_name(slugify(checkout.name, max_length=60) or "project")


def reserve_workspace(name: str, location: str) -> bool:
    """Reserve a project name's workspace for the repository at `location`.

    Return False if a different repository has it. A workspace that is reserved for a repository
    that no longer exists is deleted first.
    """
    if stored := Project.objects.filter(slug=name).first():
        return is_at(stored, location)
    file = _marker_file(name)
    if file.exists() and not identity_of(file.read_text()):
        remove_tree(file.parent)
    if not file.parent.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(location)
    return not file.exists() or identity_of(file.read_text()) == identity_of(location)


def take_workspace(project: Project) -> None:
    """End the reservation of a new project's workspace. Delete another repository's files in it."""
    file = _marker_file(project.slug)
    if file.exists() and (location := file.read_text()) and not is_at(project, location):
        remove_tree(project.workspace_root)
    file.unlink(missing_ok=True)


def _marker_file(name: str) -> Path:
    return Project(slug=name).workspace_root / MARKER


def _claimed_names() -> dict[str, str]:
    """Map each project name whose workspace is reserved to the identity of its repository."""
    files = settings.HOME.glob(f"workspaces/*/{MARKER}")
    return {file.parent.name: identity_of(file.read_text()) for file in files}
