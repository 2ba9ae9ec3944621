"""Projects that have no devorch.yaml: creating one from its repository, and moving it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from slugify import slugify

from agents.engines import BUILTIN
from devorch import holds
from devorch.accounts.roles import require_superuser
from devorch.backlog.detection import guess_commands
from devorch.backlog.detection.commands import ProjectCommands
from devorch.backlog.detection.model import guess_model
from devorch.backlog.file import starter
from devorch.backlog.file.reading import WHOLE_REPOSITORY, hint
from devorch.backlog.identity import free_name, is_at, shares_a_commit, take_workspace
from devorch.backlog.repository import IS_URL, Repository, find_repository
from devorch.backlog.schema import ProjectSpec, parse_dollars, validated
from devorch.errors import BadInput, Refused
from devorch.lifecycle.events import emit
from devorch.models import Project
from devorch.models.project import ForgeSettings
from devorch.runtime.database import release_connection
from devorch.runtime.forges import forge_at, token_for
from devorch.runtime.locks import project_lock
from gitops.errors import GitError
from gitops.runner import Git

GUESSED = "devorch, as `init` would"


def create_project(
    user: User, repo: str, project: str = "", base: str = "", setup: str = "", test: str = ""
) -> Project:
    """Create a project with one module. What is left empty is guessed from the repository."""
    require_superuser(user)
    name = project or free_name(_name_from(repo))
    spec = validated(
        ProjectSpec, project=name, repo=repo, base=base or None, setup=setup, test=test
    )
    taken = Refused(f"project: There is a project {spec.project} already. Choose another name.")
    if Project.objects.filter(slug=spec.project).exists():
        raise taken
    release_connection()
    repository = _find(spec.repo, forge := forge_at(spec.repo))
    branches = repository.branches
    base = spec.base or branches.default
    try:
        tip = branches.tip(base)
    except GitError as error:
        raise BadInput(
            f"{'base' if branches.heads else 'repo'}: {error}{hint(base, branches.heads)}"
        ) from None
    with _checkout(repository, base, forge) as root:
        guessed, has_file = _guessed_settings(root, spec), (root / "devorch.yaml").exists()
    if forge:
        guessed |= {"forge_kind": forge.kind, "forge_repo": forge.repo}
    given = {name: value for name in ("base", "setup", "test") if (value := getattr(spec, name))}
    facts = {
        "repo": repository.location,
        "checkout": repository.checkout,
        "default_branch": branches.default,
        "base": base,
        "known_commit": tip,
        "set_by": dict.fromkeys(guessed, GUESSED) | dict.fromkeys(given, str(user)),
    }
    with transaction.atomic():
        row, is_new = Project.objects.get_or_create(facts | guessed | given, slug=spec.project)
        if not is_new:
            raise taken
        row.modules.create(
            name=WHOLE_REPOSITORY.name, responsibility=WHOLE_REPOSITORY.responsibility
        )
        unread = " The repository's own settings file was not read." * has_file
        emit(row, "project.created", f"{user} created {row}.{unread}", actor=user)
    take_workspace(row)
    return row


def _name_from(repo: str) -> str:
    last = repo.strip().rstrip("/").removesuffix("/.git").replace(":", "/").rpartition("/")[2]
    return slugify(last.removesuffix(".git"), max_length=60) or "project"


def _find(written: str, forge: ForgeSettings | None) -> Repository:
    if not (IS_URL.match(written) or written.startswith(("/", "~"))):
        raise BadInput(
            "repo: Give the URL to clone, such as https://github.com/acme/shop.git, or an absolute "
            "path on the server."
        )
    try:
        return find_repository(written, Path("/"), forge)
    except (GitError, BadInput) as error:
        raise BadInput(f"repo: {error}") from None


@contextmanager
def _checkout(repository: Repository, base: str, forge: ForgeSettings | None) -> Iterator[Path]:
    token = token_for(repository.location, forge)
    options = (
        "--quiet",
        "--no-local",
        "--depth=1",
        "--no-checkout",
        "--template=",
        f"--branch={base}",
    )
    with tempfile.TemporaryDirectory(dir=settings.HOME) as folder:
        git, root = token.authenticate(Git()) if token else Git(), Path(folder)
        try:
            git("clone", *options, "--", repository.location, folder, as_user=True)
            # With no links, nothing outside the repository is read.
            Git(root / ".git", root)(
                "-c", "core.symlinks=false", "read-tree", "-u", "--reset", "HEAD"
            )
        except GitError as error:
            raise BadInput(f"repo: {error}") from None
        yield root


def _guessed_settings(root: Path, spec: ProjectSpec) -> dict[str, Any]:
    guess = ProjectCommands("", "", "")
    with suppress(BadInput):  # with a broken manifest, a person types the commands
        guess = guess_commands(root)
    values: dict[str, Any] = {
        "setup": guess.setup,
        "test": guess.test,
        "stack": starter.STACK,
        "project_budget_micros": parse_dollars(starter.PROJECT_BUDGET),
    }
    if spec.setup in ("", guess.setup):  # otherwise their programs may not be installed
        values |= {"checks": guess.checks, "format": guess.format}
    if guess.has_cheap_mutants and spec.test in ("", guess.test):
        values["mutants"] = starter.MUTANTS
    return {name: value for name, value in values.items() if value}


def settings_for_this_machine(project: Project) -> dict[str, Any]:
    """Return what `init` would take from this machine's environment, unless it is chosen by now."""
    values: dict[str, Any] = {}
    if project.has_file or project.runs.exists():
        return values
    if project.set_by.keys().isdisjoint({"model", "engine", "stated_models"}):
        model = guess_model(BUILTIN, "", None, "")
        if model.name != project.model or model.entry:
            entry = {name: value for name, value in model.entry.items() if value is not None}
            values = {"model": model.name, "stated_models": {model.name: entry} if entry else {}}
    if "sandbox_env" not in project.set_by and (names := starter.variables_to_pass()):
        values["sandbox_env"] = names
    return values


def move_project(user: User, project: Project, repo: str) -> str:
    """Give a project its repository's new place. Refuse one with no commit in common."""
    require_superuser(user)
    if project.has_file:
        raise Refused(f"{project} takes its repository from its devorch.yaml.")
    found = _find(repo, project.forge)
    if not (is_at(project, found.location) or shares_a_commit(project, found, project.forge)):
        raise BadInput(f"repo: it has no commit of {project}. Make it a new project.")
    with project_lock(project):
        Project.objects.filter(pk=project.pk).update(repo=found.location, checkout=found.checkout)
        sentence = f"{user} moved {project} to {found.location}."
        emit(project, "execution.edited", sentence, actor=user)
        holds.try_again_now(project)
    return sentence
