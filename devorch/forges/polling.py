"""Bringing in what happened on the forge: merges, closes, checks, reviews and labelled issues."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from django.utils import timezone

from devorch import holds, lifecycle
from devorch.adapters.repository import as_pull, forge_of, workspace_of
from devorch.errors import BadInput, Refused
from devorch.forges import checks
from devorch.forges.issues import import_issues
from devorch.forges.replies import post_block, post_edit
from devorch.holds.causes import rate_limit, repository_trouble
from devorch.lifecycle.events import emit
from devorch.models import Project, PullRequest
from devorch.review.hand_merges import follow_merges_into_branches
from devorch.review.outside_changes import examine, if_unchanged, sync_pull
from devorch.review.pulls import send_feedback
from devorch.runtime import dispatch, logs
from devorch.runtime.database import release_connection
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import sanitize
from devorch.runtime.placement import Placement
from devorch.step_names import Step
from gitops.errors import GitError
from gitops.providers import ForgeReview, PullStatus, RateLimited
from gitops.workspace import Workspace

if TYPE_CHECKING:
    from gitops.providers.forge import Forge

logger = logging.getLogger(__name__)


def poll(project: Project) -> None:
    if not project.forge or ((rest := project.repository_retry_at) and rest > timezone.now()):
        return
    with logs.about(project=project, step=Step.POLL):
        try:
            workspace = workspace_of(project, release_connection)
            forge = forge_of(project, workspace)
            _close_withdrawn(project, forge)
            _follow_pulls(project, forge, workspace)
            follow_merges_into_branches(project)
            if label := project.forge.label:
                import_issues(project, forge, label)
        except RateLimited as limit:
            with project_lock(project):
                holds.start(project, rate_limit(limit))
        except (BadInput, GitError) as error:
            if route := Placement().decline(str(error)):  # another worker may have the token
                dispatch.send(Step.POLL_PROJECT, project.pk, route=route)
                return
            logger.warning("The forge could not be polled: %s", error)
            if isinstance(error, GitError):
                _report(project, error)


def _report(project: Project, error: GitError) -> None:
    trouble = repository_trouble(project, release_connection)
    with project_lock(project):
        if trouble:
            holds.start(project, trouble)
        elif not project.events.filter(
            kind="project.not_polled", created_at__date=timezone.now().date()
        ).exists():
            emit(project, "project.not_polled", f"The forge could not be polled. {error}")


@contextmanager
def _noting_failure(pull: PullRequest) -> Iterator[None]:
    """Store a git error on this PR and go on, so that the other PRs are still polled."""
    problem = ""
    try:
        yield
    except GitError as error:
        problem = sanitize(f"It could not be polled. {error}")
    if problem != pull.poll_error:
        PullRequest.objects.filter(pk=pull.pk).update(poll_error=problem)


def _close_withdrawn(project: Project, forge: "Forge") -> None:
    for pull in project.pulls.filter(close_is_due=True):
        # A new run on the same branch takes the PR over instead.
        later = project.pulls.filter(provider_number=pull.provider_number, pk__gt=pull.pk)
        if not (pull.task and pull.task.runs.live().exists()):
            with _noting_failure(pull):
                merge_sha = None if later.exists() else forge.close(as_pull(pull))
                with project_lock(project):
                    was_due = project.pulls.filter(pk=pull.pk, close_is_due=True)
                    is_news = merge_sha is not None and pull.state == PullRequest.State.CLOSED
                    if was_due.update(close_is_due=False) and is_news:
                        lifecycle.finish_closed_pull(pull, merge_sha or "")


def _follow_pulls(project: Project, forge: "Forge", workspace: Workspace) -> None:
    on_forge = project.pulls.filter(state=PullRequest.State.OPEN).exclude(provider_number=None)
    pulls = list(on_forge.filter(task__merged_into=None).select_related("task").order_by("pk"))
    listed = forge.open_pulls() if pulls else {}
    for pull in pulls:
        with _noting_failure(pull):
            status = PullStatus("open", pull.head_sha, pull.opened_against or pull.target)
            if listed.get(pull.provider_number or 0) != status:
                status = forge.inspect(as_pull(pull))
                outside = examine(pull, status, workspace)
                with project_lock(project):
                    if current := if_unchanged(pull):
                        sync_pull(current, outside)
                pull.refresh_from_db()
            if status.state == pull.state == PullRequest.State.OPEN:
                _look_after(pull, forge)


def _look_after(pull: PullRequest, forge: "Forge") -> None:
    reviews = forge.change_requests(as_pull(pull), pull.seen_reviews)
    trusted = [review for review in reviews if forge.can_write(review.author)]
    report = checks.failed_checks(pull, forge)
    if reviews or report.failing or pull.failed_checks:
        with project_lock(pull.project):
            current = if_unchanged(pull)
            if current is None:
                return  # the next poll will see
            checks.apply(current, report)  # first, since a person's review lifts a block
            for review in trusted:
                _send(current, review, forge.name)
            current.seen_reviews += [r.id for r in reviews if r.id not in current.seen_reviews]
            current.save(update_fields=["seen_reviews"])
        pull.refresh_from_db()
    if pull.enqueued_sha and not pull.actions.cleared().exists():
        forge.dequeue(as_pull(pull))
        PullRequest.objects.filter(pk=pull.pk).update(enqueued_sha="")
    post_block(pull, forge)
    post_edit(pull, forge)


def _send(pull: PullRequest, review: ForgeReview, where: str) -> None:
    if review.id not in pull.seen_reviews:
        replaces = " in place of their earlier review," if review.replaces else ""
        with suppress(Refused):  # a promotion of a branch that no agent works on any more
            send_feedback(pull, f"{review.author}, on {where},{replaces}", review.text)
