"""A project's recipe, and the secrets that it brings into the sandbox."""

from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

from django.conf import settings

from agents.masking import Masker, Setting, masker_for
from agents.recipe import Recipe, SetupFailed
from agents.sandbox import Limits, SandboxOptions
from agents.sandbox.variables import passed
from agents.settings_files import settings_in
from devorch.execution.accepted import accepted_commits
from devorch.models import Project
from devorch.runtime.masking import own_secrets
from devorch.runtime.own_services import is_own_service
from gitops.contents import lines_holding
from gitops.errors import GitError
from gitops.runner import Git
from gitops.workspace import CLONE, TRACKING


def recipe_of(project: Project) -> Recipe:
    return Recipe(
        test=project.test,
        setup=project.setup,
        services=project.services,
        checks=tuple(sorted(project.checks.items())),
        format=project.format,
        known_failures=tuple(project.known_failures),
        require_test=project.require_test,
        setup_inputs=tuple(project.setup_inputs),
        copy=tuple(project.copy),
        copy_from=Path(project.checkout or project.source_dir),
        seconds=project.test_seconds,
        accepted=partial(accepted_commits, project),
        is_own_service=is_own_service,
        sandbox=SandboxOptions(
            enabled=settings.ENV.sandbox != "none",
            network=project.sandbox_network,
            hosts=tuple(project.sandbox_hosts),
            read=tuple(project.sandbox_read),
            env=tuple(project.sandbox_env),
            hidden=(settings.HOME,),
            checkout=Path(project.checkout) if project.checkout else None,
            # Half of the floor for claims, so that a task that starts has room to work.
            limits=Limits(project.memory_mb, project.processes, settings.ENV.min_free_mb // 2),
        ),
    )


def masker_of(project: Project, base: str = "") -> Masker:
    """devorch's own secrets, and those that the project passes or copies into the sandbox.

    What the commit `base` holds is no secret. By default that is the base as last fetched.
    """
    recipe = recipe_of(project)
    found = [Setting(*variable) for variable in passed(recipe.sandbox.env).items()]
    for name in recipe.copy:
        with suppress(SetupFailed, OSError):  # an install says so
            found += settings_in(recipe.copy_from, recipe.files_of([name]))
    git_dir = project.workspace_root / CLONE
    if found and not base and git_dir.exists():
        tip = f"{TRACKING}/{project.base}"
        base = Git(git_dir)("rev-parse", "-q", "--verify", tip, allow=(0, 1)).text
    return _masker(frozenset(found), recipe.copy_from, git_dir, base)


@lru_cache(maxsize=64)
def _masker(found: frozenset[Setting], root: Path, git_dir: Path, base: str) -> Masker:
    def public_lines(texts: Collection[str]) -> str:
        with suppress(GitError):  # then nothing counts as public
            return lines_holding(Git(git_dir), base, texts) if base and git_dir.exists() else ""
        return ""

    return masker_for(own_secrets(), found, root, public_lines)
