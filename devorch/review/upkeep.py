"""Looks at a repository now and then for merges by hand and for a moved default branch."""

import logging

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from devorch.adapters.repository import workspace_of
from devorch.errors import BadInput
from devorch.execution.claims import served
from devorch.models import Project, PullRequest
from devorch.review.hand_merges import notice_hand_merges
from devorch.review.integration import follow_default
from devorch.review.merged_branches import delete_merged_branches
from devorch.runtime.database import release_connection
from gitops.errors import GitError

logger = logging.getLogger(__name__)


def projects_to_look_at() -> QuerySet[Project]:
    local = Q(state=PullRequest.State.OPEN, provider_number=None)
    pulls = PullRequest.objects.filter(local | Q(deletion_is_due=True), project=OuterRef("pk"))
    return Project.objects.filter(served(""), Exists(pulls) | ~Q(base=F("default_branch")))


def look_at_repository(project: Project) -> None:
    try:
        workspace = workspace_of(project, release_connection)
        notice_hand_merges(project, workspace)
        follow_default(project, workspace)
    except (GitError, BadInput) as error:  # the next run or merge turns it into a hold
        logger.warning("The repository of %s could not be looked at: %s", project, error)
    delete_merged_branches(project)
