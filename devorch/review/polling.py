"""Bringing in what happened on GitHub: merges, closes, reviews and labelled issues."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from django.utils import timezone

from devorch.backlog.tasks import free_key
from devorch.errors import BadInput
from devorch.execution.providers import as_pull, github_of
from devorch.execution.workspaces import workspace_of
from devorch.lifecycle.events import emit
from devorch.models import Project, PullRequest
from devorch.review.outside_changes import base_of, catch_up, if_unchanged
from devorch.review.pulls import send_feedback
from devorch.runtime import dispatch, logs
from devorch.runtime.database import release_connection
from devorch.runtime.leases import from_now
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import sanitize
from devorch.step_names import Step
from gitops.errors import GitError
from gitops.providers import PullStatus, TryLater
from gitops.workspace import Workspace

if TYPE_CHECKING:
    from gitops.providers.github import GitHubProvider, Issue

logger = logging.getLogger(__name__)


def poll(project: Project) -> None:
    if project.github_rests_until and project.github_rests_until > timezone.now():
        return
    with logs.about(project=project, step=Step.POLL):
        try:
            workspace = workspace_of(project, release_connection)
            github = github_of(project, workspace)
            _close_withdrawn(project, github)
            _follow_pulls(project, github, workspace)
            if project.github_label:
                _import_issues(project, github)
        except TryLater as limit:
            Project.objects.filter(pk=project.pk).update(github_rests_until=from_now(limit.seconds))
        except (GitError, BadInput) as error:
            logger.warning("GitHub could not be polled: %s", error)


@contextmanager
def _noting_failure(pull: PullRequest) -> Iterator[None]:
    """Trouble with one PR must not keep the others from being followed."""
    try:
        yield
    except GitError as error:
        PullRequest.objects.filter(pk=pull.pk).update(
            notice=sanitize(f"It could not be polled. {error}")
        )


def _close_withdrawn(project: Project, github: "GitHubProvider") -> None:
    for pull in project.pulls.filter(close_is_due=True):
        # A new run on the same branch takes the PR over instead.
        later = project.pulls.filter(provider_number=pull.provider_number, pk__gt=pull.pk)
        if not (pull.task and pull.task.runs.live().exists()):
            with _noting_failure(pull):
                if not later.exists():
                    github.close(as_pull(pull))
                project.pulls.filter(pk=pull.pk).update(close_is_due=False)


def _follow_pulls(project: Project, github: "GitHubProvider", workspace: Workspace) -> None:
    pulls = list(project.pulls.filter(state=PullRequest.State.OPEN).exclude(provider_number=None))
    listed = github.open_pulls() if pulls else {}
    for pull in pulls:
        with _noting_failure(pull):
            status = PullStatus("open", pull.head_sha, pull.target)
            if listed.get(pull.provider_number or 0) != status:
                status = github.inspect(as_pull(pull))
            _follow(pull, status, base_of(pull, status, workspace), github)


def _follow(pull: PullRequest, status: PullStatus, base: str, github: "GitHubProvider") -> None:
    is_reviewable = status.state == "open" and pull.task_id
    reviews = github.change_requests(as_pull(pull), pull.seen_reviews) if is_reviewable else []
    trusted = [review for review in reviews if github.can_write(review.author)]
    with project_lock(pull.project):
        current = if_unchanged(pull)
        if current is None:
            return  # the next poll will see
        catch_up(current, status, base)
        for review in trusted:
            if review.id not in current.seen_reviews:
                send_feedback(current, f"{review.author}, on GitHub,", review.text)
        if reviews:
            current.seen_reviews += [review.id for review in reviews]
            current.save(update_fields=["seen_reviews"])


def _import_issues(project: Project, github: "GitHubProvider") -> None:
    issues = github.labelled_issues(project.github_label)
    known = set(project.tasks.exclude(issue=None).values_list("issue", flat=True))
    for issue in (issue for issue in issues if issue.number not in known):
        may_steer = github.can_write(issue.author)
        with project_lock(project):
            if not may_steer:
                _pass_over(project, issue)
            elif not project.tasks.filter(issue=issue.number).exists():
                _import(project, issue)


def _import(project: Project, issue: "Issue") -> None:
    modules = project.modules.filter(removed=False).order_by("pk")
    if module := modules.filter(name__in=issue.labels).first() or modules.first():
        task = project.tasks.create(
            key=free_key(project, f"issue-{issue.number}"),
            issue=issue.number,
            title=" ".join(sanitize(issue.title).split()),
            description=sanitize(issue.body),
            module=module,
        )
        sentence = f"Issue {issue.number} became a task: {task.title}"
        emit(project, "task.created", sentence, task=task)
        dispatch.wake(project)


def _pass_over(project: Project, issue: "Issue") -> None:
    sentence = (
        f"Issue {issue.number} was not imported: its author has no write access. To take it on, "
        "restate it in an issue of your own."
    )
    if not project.events.filter(kind="task.not_imported", text=sentence).exists():
        emit(project, "task.not_imported", sentence)
