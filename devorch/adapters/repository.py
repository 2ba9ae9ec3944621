"""Builds a project's git workspace, and the provider of its pull requests."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from django.conf import settings
from django.core.cache.backends.filebased import FileBasedCache

from devorch.models import Project, PullRequest
from devorch.runtime.forges import access_to, token_for
from gitops.providers import Provider, Pull
from gitops.providers.local import LocalProvider, PinnedProvider
from gitops.workspace import Workspace

Interrupt = Callable[[], None]
if TYPE_CHECKING:
    from gitops.providers.forge import Forge

CACHE = {"TIMEOUT": 24 * 3600, "OPTIONS": {"MAX_ENTRIES": 5000}}


def workspace_of(project: Project, before_call: Interrupt, root: Path | None = None) -> Workspace:
    return Workspace(
        root or project.workspace_root,
        project.repo,
        before_call=before_call,
        token=token_for(project.repo, project.forge) if project.forge else None,
        lock_patience=4 * settings.ENV.lease_seconds,
        change_mb=project.change_mb,
    )


def provider_of(project: Project, workspace: Workspace) -> Provider:
    return forge_of(project, workspace) if project.forge else LocalProvider(workspace)


def provider_for(pull: PullRequest, workspace: Workspace) -> Provider:
    return PinnedProvider(workspace) if pull.is_catch_up else provider_of(pull.project, workspace)


def forge_of(project: Project, workspace: Workspace) -> "Forge":
    # Their HTTP library is slow to import, and most projects never need it.
    from gitops.providers.gitea import GiteaProvider
    from gitops.providers.github import GitHubProvider

    forge = project.forge
    assert forge
    access = access_to(forge)
    provider = {"github": GitHubProvider, "gitea": GiteaProvider}[forge.kind]
    # The cache is on disk, so that a new process can reuse what an earlier one has read.
    cache = FileBasedCache(str(settings.HOME / "forge-cache"), CACHE)
    return provider(workspace, access.url, access.token, forge.repo, forge.merge_method, cache)


def as_pull(row: PullRequest) -> Pull:
    parents = row.parents.values_list("provider_number", flat=True)
    against = row.opened_against and row.project.pulls.filter(branch=row.opened_against).last()
    return Pull(
        row.branch,
        row.target,
        row.head_sha,
        row.title,
        row.body,
        row.provider_number,
        keeps_commits=bool(row.brings_in),
        opened_against=row.opened_against,
        against_number=against.provider_number if against else None,
        parents=tuple(filter(None, parents)),
    )


def to_publish(row: PullRequest) -> Pull:
    """Like `as_pull`, with the text that is stored for its branch, which was published last."""
    same = row.project.pulls.filter(branch=row.branch, is_catch_up=False).order_by("pk")
    last = (
        same.values_list("title", "body", "provider_number").last() if row.project.forge else None
    )
    title, body, number = last or ("", "", None)
    return replace(as_pull(row), earlier_title=title, earlier_body=body, earlier_number=number)
