"""The inbox: a paginated list of everything that needs a person.

An open page sends the keys of the rows that it shows. Those rows keep their places, even after they
are handled, and new rows are added at the end while there is room.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.db.models import Case, Count, OuterRef, Prefetch, Q, QuerySet, Subquery, When

from devorch.actions.approvals import approval_warning
from devorch.models import Action, Agent, Hold, Module, Project, PullRequest, Story, Task
from devorch.review.stacks import Stack

PAGE = 25
FILTERS = {
    "held": "Held",
    "approvals": "Approvals",
    "questions": "Questions",
    "blocked": "Blocked",
    "plans": "Plans",
    "merges": "Merges",
}
NOT_LANDED, LONGEST_REASON = (Action.Status.SUPERSEDED, Action.Status.FAILED), 500
Item = Hold | Agent | Action | Task | Story | None


class RowKey(NamedTuple):
    """Identifies an inbox row. As text, it is the row's HTML id and its checkbox's value."""

    kind: str
    pk: int

    def __str__(self) -> str:
        return f"{self.kind}-{self.pk}"


def keys_in(texts: Sequence[str]) -> list[RowKey]:
    found = (re.fullmatch(r"(hold|agent|action|task|plan)-([0-9]{1,17})", text) for text in texts)
    return list(dict.fromkeys(RowKey(match[1], int(match[2])) for match in found if match))


@dataclass
class InboxRow:
    key: RowKey
    item: Item
    outcome: str = ""  # how the item was handled, or empty while it still waits
    stack: Stack | None = None

    @property
    def reason(self) -> str:
        """Why a merge that was shown here did not land, or ""."""
        merge = self.item
        if not (isinstance(merge, Action) and merge.pull and merge.status in NOT_LANDED):
            return ""
        latest = merge.pull.timeline.order_by("-pk").values_list("headline", flat=True)
        return " ".join((merge.result or latest.first() or "")[:LONGEST_REASON].split())

    @property
    def parents(self) -> list[PullRequest]:
        """The PRs that this merge's PR builds on directly."""
        rows = self.stack.rows if self.stack else []
        return next((row.parents for row in rows if row.merge == self.item), [])

    @property
    def can_be_ticked(self) -> bool:
        if isinstance(self.item, Action):
            return not approval_warning(self.item)
        return isinstance(self.item, Task) and not self.item.has_question


@dataclass
class InboxPage:
    rows: list[InboxRow]
    suggestions: list[Module]
    count: str
    filters: list[tuple[str, str, int]]  # each filter's name, label and count
    start: int
    total: int  # of the rows that match the chosen filter
    has_unseen: bool
    unseen_hold: Hold | None  # one that has no row here, since the page is full or filtered

    @property
    def shown(self) -> int:
        return sum(not row.outcome for row in self.rows)

    @property
    def handled(self) -> int:
        return len(self.rows) - self.shown

    @property
    def end(self) -> int:
        return self.start + self.shown

    @property
    def has_more(self) -> bool:
        return self.end < self.total

    @property
    def previous(self) -> int:
        return max(0, self.start - PAGE)


def _outcome(item: Item) -> str:
    match item:
        case Hold():
            return ""
        case Agent(status=Agent.Status.PAUSED):
            return "held" if item.hold_id else ""
        case Agent():
            return "dismissed" if item.status == Agent.Status.RETIRED else "resumed"
        case Task():
            return "" if item.blocked else item.state_in_words
        case Story() if not vars(item)["to_accept"]:
            return {"ready": "accepted", "draft": "dropped"}.get(item.status, item.status)
        case Story():
            return ""
        case Action(status=Action.Status.PENDING):
            return ""
        case Action(status=Action.Status.EXECUTED):
            return "merged" if item.pull_id else "approved"
        case Action(status=Action.Status.SUPERSEDED):
            return _what_became_of(item.pull) if item.pull else "run ended"
        case Action():
            return "approved" if item.status == "running" else item.get_status_display().lower()
    return "over"


def _what_became_of(pull: PullRequest) -> str:
    if pull.state != PullRequest.State.OPEN:
        return pull.state
    if pull.task is None or pull.task.status == Task.Status.IN_REVIEW:
        return "changed"
    return "blocked" if pull.task.blocked else "sent back"


def _queues(project: Project, stacks: list[Stack]) -> list[tuple[str, str, QuerySet[Any]]]:
    """Return (filter name, row kind, queryset) for each part of the inbox, most urgent first."""
    pending, blocked = project.actions.pending(), project.tasks.blocked().order_by("pk")
    paused = project.agents.filter(status=Agent.Status.PAUSED, hold=None)
    stacked = [row.pull.pk for stack in stacks for row in stack.rows]
    place = Case(*(When(pull=pk, then=n) for n, pk in enumerate(stacked)), default=len(stacked))
    order = [place.asc(), "pk"] if stacked else ["pk"]  # PostgreSQL cannot order by a constant
    return [
        ("held", "hold", project.holds.order_by("pk")),
        ("held", "agent", paused.order_by("pk")),
        ("approvals", "action", pending.filter(pull=None).order_by("pk")),
        ("questions", "task", blocked.filter(blocked_code=Task.QUESTION)),
        ("blocked", "task", blocked.exclude(blocked_code=Task.QUESTION)),
        ("plans", "plan", project.stories.awaiting_acceptance().order_by("pk")),
        ("merges", "action", pending.exclude(pull=None).order_by(*order)),
    ]


def _window(queues: list[tuple[str, QuerySet[Any], int]], start: int) -> Iterator[RowKey]:
    end = start + PAGE
    for kind, rows, count in queues:
        if start < count and end > 0:
            ids = rows.values_list("pk", flat=True)[max(0, start) : end]
            yield from (RowKey(kind, pk) for pk in ids)
        start, end = start - count, end - count


def inbox_page(
    project: Project,
    stacks: list[Stack],
    show: str = "",
    start: int = 0,
    kept: Sequence[RowKey] = (),
) -> InboxPage:
    """Return a page of the inbox. `show` names a filter, and `kept` the rows already on screen."""
    counts, chosen = dict.fromkeys(FILTERS, 0), []
    for name, kind, rows in _queues(project, stacks):
        counts[name] += (count := rows.count())
        if show == name or show not in FILTERS:
            chosen.append((kind, rows, count))
    total, everything = sum(count for *_, count in chosen), sum(counts.values())
    if start >= total and not kept:
        start = max(0, total - PAGE)
    window = list(_window(chosen, start))
    order = list(dict.fromkeys([*kept, *window]))[:PAGE]

    team = Count("agents", filter=~Q(agents__status=Agent.Status.RETIRED))
    actions = project.actions.select_related("agent", "task", "pull__run", "pull__task__story")
    actions = actions.prefetch_related("pull__run__task__runs")
    open_pull = PullRequest.objects.filter(task=OuterRef("pk"), state=PullRequest.State.OPEN)
    tasks = project.tasks.annotate(open_pull=Subquery(open_pull.values("number")))
    stopped = project.tasks.filter(status=Task.Status.CANCELLED) | project.tasks.blocked()
    sources: dict[str, QuerySet[Any]] = {
        "action": actions,
        "task": tasks.select_related("module").prefetch_related(Prefetch("depends_on", stopped)),
        "agent": project.agents.all(),
        "hold": project.holds.all(),
        "plan": project.stories.with_count(),
    }
    items = {
        RowKey(kind, item.pk): item
        for kind, source in sources.items()
        for item in source.filter(pk__in=[key.pk for key in order if key.kind == kind])
    }
    stack_of = {
        RowKey("action", row.merge.pk): stack for stack in stacks for row in stack.rows if row.merge
    }
    unseen_holds = project.holds.exclude(pk__in=[key.pk for key in order if key.kind == "hold"])
    return InboxPage(
        rows=[
            InboxRow(key, items.get(key), _outcome(items.get(key)), stack_of.get(key))
            for key in order
        ],
        suggestions=list(project.suggestions.annotate(team=team).filter(team__gt=0)),
        count=f"{everything:,}" if everything else "",
        filters=[("", "All", everything), *((n, label, counts[n]) for n, label in FILTERS.items())],
        start=start,
        total=total,
        has_unseen=not set(window) <= set(order),
        unseen_hold=unseen_holds.first() if counts["held"] else None,
    )
