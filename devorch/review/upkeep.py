"""Looks at a repository now and then for merges by hand and for a moved default branch."""

import logging

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from devorch import lifecycle
from devorch.adapters.repository import workspace_of
from devorch.errors import BadInput
from devorch.execution.claims import served
from devorch.models import Project, PullRequest
from devorch.review.hand_merges import follow_merges_into_branches, notice_hand_merges
from devorch.review.integration import follow_default
from devorch.review.merged_branches import delete_merged_branches
from devorch.review.restored_base import restore_base
from devorch.runtime.database import release_connection
from devorch.runtime.locks import project_lock
from gitops.errors import GitError
from gitops.providers import TryLater

logger = logging.getLogger(__name__)


def projects_to_look_at() -> QuerySet[Project]:
    local = Q(state=PullRequest.State.OPEN, provider_number=None)
    pulls = PullRequest.objects.filter(local | Q(deletion_is_due=True), project=OuterRef("pk"))
    return Project.objects.filter(served(""), Exists(pulls) | ~Q(base=F("default_branch")))


def look_at_repository(project: Project) -> None:
    try:
        workspace = workspace_of(project, release_connection)
        if project.tasks.filter(obstacle__is_temporary=True).exists():
            with project_lock(project):
                lifecycle.forget_obstacles(project)
        restore_base(project, workspace)
        notice_hand_merges(project, workspace)
        follow_default(project, workspace)
    except (GitError, TryLater, BadInput) as error:  # the next run or merge turns it into a hold
        logger.warning("The repository of %s could not be looked at: %s", project, error)
    after_merges(project)


def after_merges(project: Project) -> None:
    """Finish the PRs that landed as part of others, and delete the branches of merged PRs."""
    try:
        follow_merges_into_branches(project)
        delete_merged_branches(project)
    except (GitError, TryLater, BadInput) as error:
        logger.warning("What follows a merge is done later: %s", error)
