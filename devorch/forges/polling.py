"""Bringing in what happened on the forge: merges, closes, issues, checks and reviews."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from django.conf import settings
from django.utils import timezone

from devorch import holds, lifecycle
from devorch.adapters.repository import as_pull, forge_of, workspace_of
from devorch.errors import BadInput, Refused
from devorch.forges import checks, replies
from devorch.forges.approvals import follow_approvals
from devorch.forges.issues import follow_issues
from devorch.forges.notices import tell_issues, tell_pull
from devorch.holds.causes import rate_limit, repository_trouble
from devorch.lifecycle.events import emit
from devorch.models import ForgePoll, Project, PullRequest
from devorch.review.hand_merges import follow_merges_into_branches
from devorch.review.outside_changes import examine, if_unchanged, sync_pull
from devorch.review.pulls import send_feedback
from devorch.review.restored_base import restore_base
from devorch.runtime import dispatch, logs
from devorch.runtime.database import release_connection
from devorch.runtime.leases import Lease, LeaseLost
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


def poll(project: Project, wait: bool = True) -> None:
    """Poll the forge. If a poll is under way, `wait` for it, or else have it send another."""
    if not project.forge or ((rest := project.repository_retry_at) and rest > timezone.now()):
        return
    with logs.about(project=project, step=Step.POLL):
        try:
            if lease := _take_turn(project, wait):
                _poll_under(lease, project)
        except LeaseLost:
            logger.info("Another worker has taken over the poll.")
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


def _take_turn(project: Project, wait: bool) -> Lease[ForgePoll] | None:
    row, _ = ForgePoll.objects.update_or_create(project=project, defaults={"is_due": True})
    deadline = time.monotonic() + wait * 4 * settings.ENV.lease_seconds
    while not (lease := Lease.acquire(ForgePoll.objects.filter(pk=row.pk))):
        if time.monotonic() >= deadline:
            return None
        release_connection()
        time.sleep(0.1)
    return lease


def _poll_under(lease: Lease[ForgePoll], project: Project) -> None:
    with lease:
        lease.write(is_due=False)
        try:
            _poll(project, workspace_of(project, lease.check))
        finally:
            lease.release(attempts=0)
    if ForgePoll.objects.filter(pk=lease.row.pk, is_due=True).exists():
        dispatch.send(Step.POLL_PROJECT, project.pk)


def _poll(project: Project, workspace: Workspace) -> None:
    """Read merges first, which close issues, and approvals last, which an issue's news can void."""
    forge, label = forge_of(project, workspace), project.forge_label
    restore_base(project, workspace)
    _close_withdrawn(project, forge)
    still_open = _follow_pulls(project, forge, workspace)
    follow_merges_into_branches(project)
    failure = None
    try:
        if label:
            follow_issues(project, forge, label)
    except GitError as error:
        failure = error
    pulls = project.pulls.filter(pk__in=still_open, state=PullRequest.State.OPEN)
    for pull in pulls.select_related("task").order_by("pk"):
        with _noting_failure(pull):
            _look_after(pull, forge)
    if label:
        tell_issues(project, forge)
    if failure:
        raise failure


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


def _follow_pulls(project: Project, forge: "Forge", workspace: Workspace) -> list[int]:
    """Store each PR's state, head and target. Return the ids of those that the forge has open."""
    on_forge = project.pulls.filter(state=PullRequest.State.OPEN).exclude(provider_number=None)
    pulls = list(on_forge.filter(task__merged_into=None).select_related("task").order_by("pk"))
    listed, still_open = forge.open_pulls() if pulls else {}, []
    for pull in pulls:
        status = PullStatus("open", pull.head_sha, pull.opened_against or pull.target)
        if listed.get(pull.provider_number or 0) == status:
            still_open.append(pull.pk)
            continue
        with _noting_failure(pull):
            status = forge.inspect(as_pull(pull))
            outside = examine(pull, status, workspace)
            with project_lock(project):
                if current := if_unchanged(pull):
                    sync_pull(current, outside)
            if status.state == "open":
                still_open.append(pull.pk)
    return still_open


def _look_after(pull: PullRequest, forge: "Forge") -> None:
    published = as_pull(pull)
    reviews = forge.change_requests(published, pull.seen_reviews)
    trusted = [review for review in reviews if review.is_by_writer]
    thread = forge.whole_thread(published)
    mentions = replies.unseen(forge, thread, pull.seen_comments, only_mentions=True)
    report = checks.failed_checks(pull, forge)
    if reviews or mentions or report.failing or pull.failed_checks:
        with project_lock(pull.project):
            current = if_unchanged(pull)
            if current is None:
                return  # the next poll will see
            checks.apply(current, report)  # first, since a person's review lifts a block
            for mention in mentions:
                replies.act_on_mention(current, mention)
            for review in trusted:
                _send(current, review, forge.name)
            current.seen_reviews += [r.id for r in reviews if r.id not in current.seen_reviews]
            current.save(update_fields=["seen_reviews", "seen_comments"])
        pull.refresh_from_db()
    try:
        follow_approvals(pull, forge, thread)
    finally:  # even if its comment was refused
        if pull.enqueued_sha and not pull.actions.cleared().exists():
            forge.dequeue(published)
            PullRequest.objects.filter(pk=pull.pk).update(enqueued_sha="")
    tell_pull(pull, forge, thread)


def _send(pull: PullRequest, review: ForgeReview, where: str) -> None:
    if review.id not in pull.seen_reviews:
        replaces = " in place of their earlier review," if review.replaces else ""
        with suppress(Refused):  # a promotion of a branch that no agent works on any more
            send_feedback(pull, f"{review.author}, on {where},{replaces}", review.text)
