"""Printing progress and status in a terminal."""

import json
import re
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta

from django.db.models import Max
from django.utils import timezone
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from agents.budget import dollars
from agents.text import counted
from devorch.backlog.settings import notable
from devorch.celery import LONG
from devorch.execution.waits import Waits
from devorch.lifecycle.events import SUMMARY, answer_command, unblock_command
from devorch.models import Agent, Hold, Project, PullRequest, Task
from devorch.money import spend
from devorch.operations.report import Report
from devorch.operations.worker_list import ListedWorker, missing_roles
from devorch.review.stacks import Stack, stacks_of
from devorch.runtime.masking import masked, sanitize
from devorch.runtime.model_calls import progress_of
from devorch.runtime.workers import running_roles
from policy import ActionType

LISTED = 20
TOKENS, TOKENS_SECONDS = re.compile(r"[\d,]+ tokens?$"), 30


def console(stderr: bool = False) -> Console:
    """Return a Rich console with markup off, since titles and diagnoses are untrusted text."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_json(project: Project) -> None:
    from devorch.api.objects import status_document  # DRF is slow to import

    print(json.dumps(masked(status_document(project)), indent=2))


def print_report_json(report: Report) -> None:
    from devorch.api.objects import ReportObject

    print(json.dumps(masked(ReportObject(report).data), indent=2))


def print_report(lines: Iterable[str], out: Console) -> None:
    for line in map(sanitize, lines):
        heading, arrow, command = line.partition("  → ")
        is_heading = not line.startswith(" ")
        out.print(Text.assemble((heading, "bold" * is_heading), arrow, command))


def agent_rows(project: Project) -> list[tuple[str, ...]]:
    runs = {run.agent_id: run for run in project.runs.live().select_related("task")}
    rows = []
    for agent in project.agents.to_show():
        row = [agent.name, agent.impl, agent.status]
        if run := runs.get(agent.pk):
            spend = f"{dollars(run.task.spent_micros)} of {dollars(run.task.budget_micros or 0)}"
            turn = f"iteration {run.turns}/{agent.turn_limit}"
            row += [run.task.key, run.step, *([turn, spend] if run.needs_proof else [])]
            row += filter(None, [progress_of(run)])
        rows.append(tuple(row))
    return rows


def _table(rows: list[tuple[str, ...]]) -> Table:
    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(cell, style="" if n else "bold") for n, cell in enumerate(row)))
    return table


class Progress:
    """Prints a project's new events, with a live table of its agents below them."""

    def __init__(self, project: Project, out: Console) -> None:
        self._project, self._out = project, out
        self._last_event = project.events.aggregate(last=Max("pk"))["last"] or 0
        self._started = time.monotonic()
        self._printed: dict[str, tuple[str, float]] = {}  # each agent's last line, and its time
        self.live = Live(console=out, transient=True, auto_refresh=False)

    def refresh(self) -> None:
        for event in self._project.events.filter(pk__gt=self._last_event).order_by("pk"):
            if event.kind != SUMMARY:
                self._print(event.text)
            self._last_event = event.pk
        rows = agent_rows(self._project)
        if self._out.is_terminal:
            self.live.update(_table(rows), refresh=True)
        else:
            for row in (row for row in rows if len(row) > 5):
                self._print_if_new(row[0], "  ".join(row))

    def _print_if_new(self, agent: str, line: str) -> None:
        """Print an agent's line to a log. A count of tokens that only grows can wait a while."""
        last, when = self._printed.get(agent, ("", 0))
        has_only_grown = TOKENS.sub("", line) == TOKENS.sub("", last)
        if line != last and not (has_only_grown and time.monotonic() - when < TOKENS_SECONDS):
            self._printed[agent] = line, time.monotonic()
            self._print(line)

    def _print(self, line: str) -> None:
        elapsed = timedelta(seconds=round(time.monotonic() - self._started))
        self._out.print(Text.assemble((str(elapsed), "dim"), "  ", line))


def tally(project: Project) -> str:
    blocked = project.tasks.blocked().count()
    asking = project.tasks.filter(blocked_code=Task.QUESTION).count()
    counts = {Task.Status(s).label.lower(): n for s, n in project.task_counts().items()}
    drafts = project.tasks.drafts().filter(blocked_code="").count()
    counts["to do"] -= blocked + drafts
    counts |= {"to accept": drafts, "asking": asking, "blocked": blocked - asking}
    return ", ".join(f"{n:,} {label}" for label, n in counts.items() if n) or "no tasks"


def print_status(project: Project, out: Console) -> None:
    project.refresh_from_db()
    spent = spend.in_words(project.spent_micros, project.unknown_cost_micros)
    out.print(Text(f"{project} ({project.state}): {tally(project)}. Spent {spent}.", "bold"))
    if rows := agent_rows(project):
        out.print(_table(rows))
    waits = Waits(project, has_workers=LONG in running_roles())
    stacks = stacks_of(waits)
    stacked = [row.pull.pk for stack in stacks for row in stack.rows]
    for heading, lines in (
        ("Settings", map(str, notable(project))),
        ("Questions", _questions(project)),
        ("Blocked", _blocked(project)),
        ("Held", _held(project)),
        ("Paused", _paused(project)),
        ("Plans to accept", _plans(project)),
        ("Waiting for you", _pending(project, stacked)),
        *(("A stack, bottom first", _stack(stack)) for stack in stacks),
        ("Other open PRs", _other_pulls(project, stacked, waits)),
        ("Not started", _not_started(project, waits)),
    ):
        if shown := list(lines):
            out.print(Text(f"\n{heading}", "bold"))
            for line in shown:
                out.print("  " + sanitize(line).replace("\n", "\n    "))


def print_workers(listed: list[ListedWorker], out: Console) -> None:
    out.print(Text("\nWorkers", "bold"))
    for each in listed:
        row = each.process
        silence = timedelta(seconds=max(0, round((timezone.now() - row.seen_at).total_seconds())))
        facts = [f"version {row.version}", f"last seen {silence} ago"]
        if each.engines:
            facts.append(f"suite slots: {each.busy_slots} busy, {each.free_slots} free")
            facts.append(f"engines: {', '.join(each.engines)}")
        out.print(sanitize(f"  {row}: {'; '.join(facts)}"))
        if each.trouble:
            out.print(sanitize(f"    {each.trouble}"))
    for sentence in missing_roles(listed):
        out.print(f"  {sentence}")


def _questions(project: Project) -> Iterator[str]:
    for task in project.tasks.filter(blocked_code=Task.QUESTION).order_by("pk"):
        yield f"{task} asks: {task.blocked_reason}"
        yield f"→ {answer_command(project, task)}"


def _blocked(project: Project) -> Iterator[str]:
    for task in project.tasks.blocked().exclude(blocked_code=Task.QUESTION).order_by("pk"):
        yield f"{task} ({task.blocked_code}): {task.blocked_reason}\n{task.full_diagnosis}"
        if command := unblock_command(project, task):
            yield f"→ {command}"


def _plans(project: Project) -> Iterator[str]:
    for story in project.stories.awaiting_acceptance().with_count().order_by("pk"):
        yield f"{story}: {story.title} ({counted(vars(story)['to_accept'], 'task')})"
        yield f"→ devorch show {project} {story}, then devorch accept {project} {story}"


def _held(project: Project) -> Iterator[str]:
    held = project.holds.order_by("pk")
    yield from (hold.reason for hold in held)
    if any(hold.cause in Hold.LIFTED_BY_A_PERSON for hold in held):
        yield f"→ once you have checked the server: devorch run, or devorch resume {project}"
    elif held:
        yield "→ devorch run tries again now, and devorch up continues once the cause is gone"


def _paused(project: Project) -> Iterator[str]:
    paused = project.agents.filter(status=Agent.Status.PAUSED, hold=None)
    yield from (f"{agent}: {agent.pause_reason}" for agent in paused)
    if paused or project.state == Project.State.PAUSED:
        yield f"→ devorch run, or devorch resume {project}"


def _headed(pull: PullRequest, *more: str) -> str:
    notes = [*more, pull.caution and f"Take care: {pull.caution}.", pull.notices, pull.url]
    heading = f"{pull}: {pull.title} ({pull.branch} into {pull.target})"
    return "\n".join([heading, *filter(None, notes)])


def _stack(stack: Stack) -> Iterator[str]:
    for row in stack.rows:
        yield _headed(row.pull, f"It waits for {row.waits_for}.")
    yield from stack_hints(stack)


def stack_hints(stack: Stack) -> Iterator[str]:
    """Yield the command that approves the stack as shown, and the PR before which it stops."""
    if rows := stack.to_approve:
        numbers = " ".join(row.pull.argument for row in rows)
        project = rows[0].pull.project
        yield f"→ devorch show {project} NUMBER for each, then devorch merge {project} {numbers}"
    if row := stack.to_open:
        yield f"{row.pull} needs a closer look, and its own approval."
        yield review_hint(row.pull)


def _pending(project: Project, stacked: list[int]) -> Iterator[str]:
    pending = project.actions.pending().exclude(pull__in=stacked)
    for action in pending.select_related("pull", "agent").order_by("pk"):
        if pull := action.pull:
            yield _headed(pull)
            yield review_hint(pull)
        else:
            request = f"run:\n{action.command}" if action.command else action.description
            yield f"{action.agent} asks to {request}"
            if action.type == ActionType.GIT_PUSH:
                yield f"Why it waits: {action.rule}.\n→ devorch show {project} {action.task}"
            yield f"→ devorch approve {action.pk}, or devorch deny {action.pk}"


def review_hint(pull: PullRequest) -> str:
    which = f"{pull.project} {pull.argument}"
    if pull.failing:
        return f"→ devorch show {which}. Rerun the checks, fix them, or request changes"
    return f"→ devorch show {which}, then devorch merge {which}"


def _other_pulls(project: Project, stacked: list[int], waits: Waits) -> Iterator[str]:
    pulls = project.pulls.filter(state=PullRequest.State.OPEN).exclude(actions__status="pending")
    for pull in pulls.exclude(pk__in=stacked).select_related("task").order_by("number"):
        place = pull.place_in_queue
        yield f"{pull}: {pull.title}" + (f" (number {place} in the merge queue)" if place else "")
        if pull.task and pull.task.stack_state and not place:
            yield f"It waits for {waits.of(pull.task) or 'its agent'}."
        if pull.notices:
            yield pull.notices


def _not_started(project: Project, waits: Waits) -> Iterator[str]:
    todo = project.tasks.filter(status=Task.Status.TODO, blocked_code="", is_draft=False)
    tasks = todo.select_related("story", "module").order_by("pk")
    yield from (f"{task}: waits for {waits.of(task)}" for task in tasks[:LISTED])
    if (more := todo.count() - LISTED) > 0:
        yield f"and {more:,} more"
