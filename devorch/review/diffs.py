"""A pull request's diff."""

from devorch.database import release_connection
from devorch.errors import Refused
from devorch.execution.proving import workspace_of
from devorch.models import PullRequest
from gitops.errors import GitError


def patch_of(pull: PullRequest) -> str:
    workspace = workspace_of(pull.project, release_connection)
    try:
        return workspace.git("diff", "--no-ext-diff", f"{pull.base_sha}...{pull.head_sha}").text
    except GitError as error:
        raise Refused(f"The diff of {pull} cannot be read: {error}") from error
