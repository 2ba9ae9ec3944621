"""A PR's page. After a new push, it keeps showing the old head until the user asks for the new."""

from django.core.cache import cache
from django.http import HttpResponse

from devorch.models import PullRequest
from devorch.review.outside_changes import refresh
from devorch.review.pulls import find_pull, why_not_reopen
from devorch.review.stacks import stack_of
from devorch.review.timeline import as_of, timeline_of
from devorch.web import overview
from devorch.web.project_view import ProjectVisit, project_view

FETCH_SECONDS = 15


@project_view
def pull(visit: ProjectVisit, number: int) -> HttpResponse:
    pull = find_pull(visit.project, number)
    # A forge is polled anyway. Without a forge, only a fetch finds a person's new commit.
    is_unwatched = pull.provider_number is None
    is_opened_now = not visit.is_refresh
    if is_opened_now or (is_unwatched and cache.add(f"fetched-{pull.pk}", True, FETCH_SECONDS)):
        refresh(pull)
    shown = as_of(pull, visit.sha("shown")).head_sha
    waits = overview.waits_in(visit.project)
    return visit.render_live(
        "pull",
        f"{'' if shown == pull.head_sha else 'New head: '}{pull} · {visit.project}",
        pull=pull,
        merge=pull.actions.open().first(),
        stack=stack_of(pull, waits) if pull.state == PullRequest.State.OPEN else None,
        waits=waits,
        shown=shown,
        since=visit.sha("since"),
        timeline=timeline_of(pull),
        why_not_reopen=why_not_reopen(pull),
    )
