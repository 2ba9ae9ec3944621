"""A task's journal as lines to read, a window at a time."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from django.db.models import QuerySet

from agents import journal
from agents.journal import Call, Entry, Note, Prompt, Reply, Result
from agents.text import clip
from devorch.models import JournalEntry, Review, Run, Task
from devorch.runtime.masking import masked, masking_for, sanitize

WINDOW = 100  # entries


@dataclass
class Line:
    kind: Literal["prompt", "prose", "call", "note"]
    text: str
    tool: str = ""
    arguments: str = ""
    result: str = ""
    is_error: bool = False

    @property
    def outcome(self) -> str:
        return self.result.partition("\n")[0][:80]


@dataclass
class Transcript:
    lines: list[Line]
    earlier_than: int | None = None
    """Where there are more entries above: the first one shown."""
    last: int | None = None
    """The newest entry shown, in a window that reaches the end."""


def journal_of(run: Run, review: Review | None = None) -> list[Entry]:
    """Return the journal of a run's agent, or of one of its reviews."""
    rows = run.journal.filter(review=review).order_by("position")
    return [journal.decode(*row) for row in rows.values_list("kind", "content")]


def _entries(task: Task) -> QuerySet[JournalEntry]:
    return JournalEntry.objects.filter(run__task=task)


def latest(task: Task, before: int | None = None) -> Transcript:
    entries = _entries(task).filter(pk__lt=before) if before else _entries(task)
    newest = list(entries.order_by("-pk")[: WINDOW + 1])
    rows = newest[:WINDOW][::-1]
    last = None if before else rows[-1].pk if rows else 0
    return Transcript(_masked_lines(task, rows), rows[0].pk if newest[WINDOW:] else None, last)


def since(task: Task, after: int) -> Transcript:
    rows = list(_entries(task).filter(pk__gt=after).order_by("pk")[:WINDOW])
    return Transcript(_masked_lines(task, rows), last=rows[-1].pk if rows else None)


def call_in_flight(task: Task) -> Call | None:
    run = task.runs.live().filter(step=Run.Step.WORK).first()
    row = run.journal.filter(kind="reply", review=None).order_by("position").last() if run else None
    if run is None or row is None:
        return None
    answered = run.journal.filter(kind="result", review=None, position__gt=row.position).count()
    call = next(iter(_calls(row)[answered:]), None)
    with masking_for(task.project):
        return call and replace(call, arguments=masked(call.arguments))


def _calls(row: JournalEntry | None) -> list[Call]:
    entry = journal.decode(row.kind, row.content) if row else None
    return journal.calls_of(entry, 0) if isinstance(entry, Reply) else []


def _reply_before(row: JournalEntry) -> JournalEntry | None:
    replies = JournalEntry.objects.filter(run=row.run_id, review=row.review_id, kind="reply")
    return replies.filter(position__lt=row.position).order_by("position").last()


def _masked_lines(task: Task, rows: list[JournalEntry]) -> list[Line]:
    """Turn journal entries into masked lines. A model's replies are stored unmasked."""
    if not rows:
        return []
    with masking_for(task.project):
        return list(_lines(rows))


def _lines(rows: list[JournalEntry]) -> Iterator[Line]:
    calls: dict[int | None, list[Call]] = {}  # of the author's last reply, and of each reviewer's
    for row in rows:
        match entry := journal.decode(row.kind, row.content):
            case Prompt():
                start = "Review" if row.review_id else f"Run {row.run_id}"
                title = "Continued from a summary" if entry.summary else start
                told = "\n\n".join([entry.system, entry.task, entry.summary])
                yield Line("prompt", f"{title} · {entry.model}", result=sanitize(told))
            case Reply():
                calls[row.review_id] = journal.calls_of(entry, 0)
                if entry.text:
                    yield Line("prose", sanitize(entry.text))
            case Result():
                position = entry.call.partition(".")[2]
                if row.review_id not in calls:  # the window opens on this result
                    calls[row.review_id] = _calls(_reply_before(row))
                call = next(call for call in calls[row.review_id] if call.key == f"0.{position}")
                subject = sanitize(call.subject)[:200]
                yield Line(
                    "call",
                    subject,
                    sanitize(call.name),
                    _arguments(masked(call.arguments)),
                    sanitize(entry.text),
                    entry.is_error,
                )
            case Note():
                yield Line("note", entry.text)


def _arguments(arguments: dict[str, Any]) -> str:
    shown = (
        f"{name}: {value if isinstance(value, str) else json.dumps(value)}"
        for name, value in arguments.items()
    )
    return sanitize(clip("\n".join(shown), 8000))
