"""Which provider a project's pull requests go to."""

from typing import TYPE_CHECKING

from django.conf import settings

from devorch.execution import readiness
from devorch.models import Project, PullRequest
from gitops.providers import Provider, Pull
from gitops.providers.local import LocalProvider, PinnedProvider
from gitops.workspace import Workspace

if TYPE_CHECKING:
    from gitops.providers.github import GitHubProvider


def provider_of(project: Project, workspace: Workspace) -> Provider:
    return github_of(project, workspace) if project.github_repo else LocalProvider(workspace)


def provider_for(pull: PullRequest, workspace: Workspace) -> Provider:
    return PinnedProvider(workspace) if pull.is_catch_up else provider_of(pull.project, workspace)


def github_of(project: Project, workspace: Workspace) -> "GitHubProvider":
    from gitops.providers.github import GitHubProvider  # slow to import, and most never need it

    url, token = str(settings.ENV.github_url), readiness.github_token()
    return GitHubProvider(workspace, url, token, project.github_repo, project.github_merge_method)


def as_pull(row: PullRequest) -> Pull:
    return Pull(row.branch, row.target, row.head_sha, row.title, row.body, row.provider_number)
