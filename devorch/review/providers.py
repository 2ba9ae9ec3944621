"""A pull request as its provider sees it."""

from devorch.execution.providers import github_of, provider_of
from devorch.models import PullRequest
from gitops.providers import Pull

__all__ = ["as_pull", "github_of", "provider_of"]


def as_pull(row: PullRequest) -> Pull:
    return Pull(row.branch, row.target, row.head_sha, row.title, row.body, row.provider_number)
