"""The report as text, whole or as the short summary that ends a stretch of work."""

from collections.abc import Iterator
from datetime import datetime

from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone

from agents.budget import dollars
from devorch.lifecycle.events import SUMMARY, emit
from devorch.models import Hold, Project, Run
from devorch.money.caps import DAY
from devorch.money.spend import in_words
from devorch.operations.report import Item, Report, Section, Share
from devorch.operations.supervisor import can_move
from devorch.runtime.locks import project_lock

MOST_LINES = 24  # of the summary, which an empty line precedes in a terminal
MOST_ITEMS = 20  # of a section or a table in the whole report
LONGEST_ITEM = 160  # characters, in the summary
NAMED_SHARES = 4  # in one line


def announce_ends() -> None:
    """Send the summary of each project that has unreported work and has come to rest."""
    for project in _with_unreported_work().filter(state=Project.State.ACTIVE):
        # At its daily budget, a project rests after every few calls, and has more work.
        is_pacing = project.holds.filter(cause=Hold.Cause.DAILY_BUDGET).exists()
        if not (can_move(project) or (is_pacing and timezone.now() - project.summarised_at < DAY)):
            announce(project)


def announce(project: Project, since: datetime | None = None) -> None:
    """Send the summary, unless no run has started since the last. By default, it begins there."""
    due, now = _with_unreported_work().filter(pk=project.pk).first(), timezone.now()
    if due is None:
        return
    report = Report(due, since or due.summarised_at)
    sentence = f"The work has run out: {report.tally}. Spent {_total(report)}."
    text = "\n".join(short_form(report))  # before the lock: a large backlog takes a while
    with project_lock(due):
        unreported = Project.objects.filter(pk=due.pk, summarised_at=due.summarised_at)
        if unreported.update(summarised_at=now):
            emit(due, SUMMARY, sentence, notification=text)


def _with_unreported_work() -> QuerySet[Project]:
    runs = Run.objects.filter(project=OuterRef("pk"), task__plans=None)  # a draft has its own news
    latest = runs.order_by("-pk").values("started_at")[:1]
    return Project.objects.filter(summarised_at__lt=Subquery(latest))


def short_form(report: Report) -> list[str]:
    """Return the report in at most MOST_LINES lines. Long sections are cut to fit."""
    spend = {"task": report.by_task, "model": report.by_model, "outcome": report.by_outcome}
    costs = [_in_one_line(name, shares) for name, shares in spend.items() if shares]
    for most in range(MOST_LINES, 0, -1):
        sections = (line for part in report.sections for line in _brief(report, part, most))
        if len(lines := [_headline(report), *sections, *costs]) <= MOST_LINES:
            break
    return lines


def long_form(report: Report) -> Iterator[str]:
    yield _headline(report)
    for section in report.sections:
        yield from ("", _heading(section, MOST_ITEMS))
        for item in section.items[:MOST_ITEMS]:
            yield "  " + _entry(item, item.text).replace("\n", "\n    ")
    if report.by_task:
        yield from ("", f"Spend by task{_cut(len(report.by_task), MOST_ITEMS)}")
        for share in report.by_task[:MOST_ITEMS]:
            state = f" ({share.outcome})" if share.task else ""
            yield f"  {dollars(share.micros):>9} {share.percent:>3}%  {share.name}{state}"
        yield _in_one_line("model", report.by_model, MOST_ITEMS)
        yield _in_one_line("outcome", report.by_outcome, MOST_ITEMS)


def _headline(report: Report) -> str:
    return f"{report.project}, {report.period}: {report.tally}. Spent {_total(report)}."


def _total(report: Report) -> str:
    return in_words(report.spent_micros, report.unknown_cost_micros)


def _heading(section: Section, most: int) -> str:
    command = section.command and f"  → {section.command}"
    return section.heading + _cut(len(section.items), most) + command


def _cut(count: int, most: int) -> str:
    return f" ({most} of {count:,})" if count > most else ""


def _brief(report: Report, section: Section, most: int) -> Iterator[str]:
    yield _heading(section, most)
    for item in section.items[:most]:
        if section is report.held:  # its reason ends with the remedy, so it is not shortened
            yield from (f"  {line}" for line in _entry(item, item.text).splitlines()[:3])
        else:
            text = " ".join(item.text.split())
            yield "  " + _entry(item, text[:LONGEST_ITEM] + "…" * (len(text) > LONGEST_ITEM))


def _entry(item: Item, text: str) -> str:
    url = item.pull.url if item.pull else ""
    return " ".join(filter(None, [f"{item.name}:", text, item.doubt and f"[{item.doubt}]", url]))


def _in_one_line(name: str, shares: list[Share], most: int = NAMED_SHARES) -> str:
    parts = [f"{share.name} {dollars(share.micros)} ({share.percent}%)" for share in shares[:most]]
    if rest := shares[most:]:
        parts.append(f"{len(rest):,} more {dollars(sum(share.micros for share in rest))}")
    return f"Spend by {name}: {', '.join(parts)}"
