"""A pull request's past: what was said of it, and the heads that it has had."""

from copy import copy
from dataclasses import dataclass

from devorch.errors import NotFound
from devorch.models import PullRequest, TimelineEntry

MOST_SHOWN = 100


@dataclass(frozen=True)
class Timeline:
    pull: PullRequest
    entries: list[TimelineEntry]
    """The latest entries, oldest first."""

    @property
    def last_review(self) -> TimelineEntry | None:
        return next((entry for entry in reversed(self.entries) if entry.is_review), None)

    @property
    def outdated_review(self) -> TimelineEntry | None:
        """The last review, if the PR has a new head since."""
        review = self.last_review
        return review if review and review.head_sha != self.pull.head_sha else None

    @property
    def with_new_heads(self) -> list[tuple[TimelineEntry, str]]:
        """Each entry, paired with its head commit if no earlier entry has that head."""
        firsts = {entry.head_sha: entry for entry in reversed(self.entries)}
        return [(e, e.head_sha if firsts[e.head_sha] is e else "") for e in self.entries]


def timeline_of(pull: PullRequest) -> Timeline:
    latest = pull.timeline.select_related("event").order_by("-pk")[:MOST_SHOWN]
    return Timeline(pull, list(latest)[::-1])


def as_of(pull: PullRequest, head: str) -> PullRequest:
    """Return a copy of the PR as it was at an earlier head, for reading only. "" means now."""
    if head in ("", pull.head_sha):
        return pull
    entry = pull.timeline.filter(head_sha=head).order_by("pk").last()
    if entry is None:
        raise NotFound(f"{pull} never had the head {head[:12]}.")
    earlier = copy(pull)
    earlier.head_sha, earlier.start_sha = entry.head_sha, entry.base_sha
    return earlier
