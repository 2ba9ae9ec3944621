"""Views for diffs. A page loads the file list, each file's lines and long lines on demand."""

from typing import Any
from urllib.parse import urlencode

from django.http import HttpResponse

from devorch.actions.approvals import find_action
from devorch.backlog.tasks import find_task
from devorch.errors import BadInput, NotFound, Refused
from devorch.review.diffs import CommitDiff, PushDiff, diff_of, diff_so_far, totals
from devorch.review.outside_changes import refresh
from devorch.review.pulls import find_pull
from devorch.review.timeline import as_of, timeline_of
from devorch.runtime.masking import sanitize
from devorch.web import diff_layout
from devorch.web.project_view import ProjectVisit, project_view
from policy import ActionType


@project_view
def diff(visit: ProjectVisit, number: int) -> HttpResponse:
    """Render a PR's diff. With `?unread`, its last reviewer sees the changes since that review."""
    pull, query = find_pull(visit.project, number), visit.request.GET
    head, since = visit.sha("head"), visit.sha("since")
    if {"file", "from"} & set(query):  # more of an open diff, even if the head has moved
        return _render_diff(visit, diff_of(as_of(pull, head), since), since=since)
    warning = refresh(pull)
    if head not in ("", pull.head_sha):
        # The page will offer what changed since this head, so this head must be readable.
        warning = f"{pull} has a new head. This diff is of the one before."
        pull = as_of(pull, head)
    review = timeline_of(pull).outdated_review
    if review and "unread" in query and review.event.actor_id == visit.user.pk:
        since = since or review.head_sha
    views = {review.head_sha: "Since the last review"} if review else {}
    if since:
        views.setdefault(since, f"Since {since[:12]}")
    return _render_diff(
        visit,
        diff_of(pull, since),
        since=since,
        warning=sanitize(warning),
        views=[*views.items(), ("", "The whole PR")] if views else [],
    )


@project_view
def push_diff(visit: ProjectVisit, number: int) -> HttpResponse:
    action = find_action(visit.project, number)
    if action.type != ActionType.GIT_PUSH:
        raise NotFound(f"Action {number} is not a push.")
    return _render_diff(visit, PushDiff(action))


@project_view
def task_diff(visit: ProjectVisit, key: str) -> HttpResponse:
    changes = diff_so_far(find_task(visit.project, key))
    if changes and visit.sha("head") not in ("", changes.head):
        raise Refused("Its agent has saved more work since. Open the diff again.")
    return _render_diff(visit, changes) if changes else visit.render("parts/diff")


def _render_diff(
    visit: ProjectVisit, changes: CommitDiff, since: str = "", **context: Any
) -> HttpResponse:
    url = f"{visit.request.path}?{urlencode({'head': changes.head, 'since': since})}"
    query, start = visit.request.GET, visit.number("from")
    try:
        files = changes.files
    except Refused as error:
        if not (since and context.get("views")):
            raise
        # The earlier head may no longer exist. Still offer the button for the whole PR.
        context |= {"head": changes.head, "since": since, "failure": str(error)}
        return visit.render("parts/diff", **context)
    if "file" not in query:
        return visit.render(
            "parts/diff",
            head=changes.head,
            since=since,
            diff_url=url,
            totals=totals(files) if files and not start else "",
            remark=sanitize(changes.remark),
            **diff_layout.overview(changes, files, start, url),
            **context,
        )
    if (index := visit.number("file")) >= len(files):
        raise BadInput("The diff has no such file.")
    url = f"{url}&file={index}"
    if "row" in query:
        rows = [visit.number(name) for name in ("row", "partner") if name in query]
        end = visit.number("to")
        return HttpResponse(diff_layout.part_of_line(changes, files[index], rows, start, end, url))
    chunk = diff_layout.chunk(changes, files[index], start, url)
    return visit.render("parts/diff_lines", chunk=chunk)
