"""Which provider a project's pull requests go to."""

from devorch.models import Project, PullRequest
from gitops.providers import Provider, Pull
from gitops.providers.local import LocalProvider
from gitops.workspace import Workspace


def provider_of(project: Project, workspace: Workspace) -> Provider:
    return LocalProvider(workspace)


def as_pull(row: PullRequest) -> Pull:
    return Pull(row.branch, row.target, row.head_sha, row.title, row.body, row.provider_number)
