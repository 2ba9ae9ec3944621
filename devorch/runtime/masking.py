"""Keeps secrets out of everything that the service stores, shows or logs.

Service code passes text through `sanitize`, and never chooses a masker. That masks devorch's own
secrets, and inside `masking_for` a project's too. Each step of a run or a merge is inside it.
"""

import functools
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.conf import settings

from agents.masking import SECRET_NAME, Masker, Setting, credentials_in, is_distinctive, masker_for
from agents.recipe import Recipe, SetupFailed
from agents.sandbox.variables import PROXY, passed
from agents.settings_files import settings_in
from agents.text import printable
from gitops.contents import lines_containing
from gitops.errors import GitError
from gitops.runner import SECRET, Git
from gitops.workspace import CLONE, TRACKING

if TYPE_CHECKING:  # the log's formatter loads this module before Django loads the models
    from devorch.models import Project

_project_masker: ContextVar[Masker | None] = ContextVar("project_masker", default=None)


def sanitize(text: str) -> str:
    """Mask secrets and replace control characters, so that the text can be stored and shown."""
    return printable(masked(text))


def masked(data: Any) -> Any:
    """Mask secrets in each string of nested lists and dicts. Call before encoding or clipping."""
    return (_project_masker.get() or Masker(_own_secrets())).within(data)


@contextmanager
def masking_for(project: "Project", base: str = "") -> Iterator[None]:
    """Mask the project's secrets too in this block. Runs git, so enter it outside a transaction."""
    token = _project_masker.set(masker_of(project, base))
    try:
        yield
    finally:
        _project_masker.reset(token)


def masker_of(project: "Project", base: str = "") -> Masker:
    """Build the masker to hand to `agents/`, which cannot call `sanitize`.

    It covers devorch's own secrets, and those that the project passes or copies into the sandbox.
    What the commit `base` contains is no secret. By default that is the base as last fetched.
    """
    found = [Setting(*variable) for variable in passed(project.sandbox_env).items()]
    recipe = Recipe(project.test, copy_from=Path(project.checkout or project.source_dir))
    for name in project.copy:
        with suppress(SetupFailed, OSError):  # the install reports these
            found += settings_in(recipe.copy_from, recipe.files_of([name]))
    git_dir = project.workspace_root / CLONE
    if found and not base and git_dir.exists():
        with suppress(GitError):  # then nothing counts as public
            base = Git(git_dir)("rev-parse", "--verify", f"{TRACKING}/{project.base}").text
    return _masker(frozenset(found), recipe.copy_from, git_dir, base)


@lru_cache(maxsize=64)
def _masker(found: frozenset[Setting], root: Path, git_dir: Path, base: str) -> Masker:
    def public_lines(texts: Collection[str]) -> str:
        with suppress(GitError):  # then nothing counts as public
            return lines_containing(Git(git_dir), base, texts) if base and git_dir.exists() else ""
        return ""

    return masker_for(_own_secrets(), found, root, public_lines)


@functools.cache
def _own_secrets() -> list[str]:
    variables = [Setting(name, value.strip()) for name, value in os.environ.items()]
    ours = [each for each in variables if each.name.startswith(SECRET)]
    proxies = [each for each in variables if PROXY.fullmatch(each.name)]
    in_urls = [found for each in ours + proxies for found in credentials_in(each)]
    secrets = [
        settings.SECRET_KEY,
        str(settings.ENV.webhook_url or ""),
        *(each.value for each in ours + in_urls if SECRET_NAME.search(each.name)),
    ]
    return list(filter(is_distinctive, secrets))
