"""The report: what landed, what waits for whom, what is blocked, and where the money went.

What landed and what was spent are counted from a given moment. What waits is as it stands now.
"""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from django.db.models import Sum
from django.utils import timezone
from django.utils.dateparse import parse_datetime
from propcache import cached_property

from devorch.actions.approvals import doubts_about
from devorch.celery import LONG
from devorch.errors import BadInput
from devorch.execution.waits import Waits
from devorch.lifecycle.events import answer_command, unblock_command
from devorch.models import Action, Agent, Hold, Project, PullRequest, Story, Task
from devorch.money.spend import NOT_RECORDED
from devorch.runtime.workers import running_roles
from policy import ActionType

Key = TypeVar("Key")
USUAL_SINCE = "24h"
EVER = datetime(2000, 1, 1, tzinfo=UTC)
UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
PERIOD = r"(\d{1,5}(?:\.\d+)?) ?(m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)\b"
PROBES = "probes"  # the outcome of the charges that belong to no task


@dataclass(frozen=True)
class Item:
    name: str
    text: str
    task: Task | None = None
    pull: PullRequest | None = None
    doubt: str = ""
    story: Story | None = None


@dataclass(frozen=True)
class Section:
    heading: str
    items: list[Item]
    command: str = ""
    """What a person does next, in a terminal."""


@dataclass(frozen=True)
class Share:
    """A part of the spend: a task's, a model's or an outcome's."""

    name: str
    micros: int
    percent: int
    task: Task | None = None
    outcome: str = ""

    @property
    def is_undelivered(self) -> bool:
        return (self.outcome or self.name) in ("blocked", "cancelled")


def parse_since(text: str) -> datetime:
    """Return the moment that a text such as `24h`, `7 days`, `2027-01-04` or `all` means."""
    words = text.strip().lower().removesuffix(" ago")
    if words == "all":
        return EVER
    spaced = re.sub(r"(?<=[a-z])(?=\d)", " ", words)  # as in 1d12h
    if (periods := re.findall(PERIOD, spaced)) and not re.sub(PERIOD, "", spaced).strip():
        lengths = (timedelta(**{UNITS[unit[0]]: float(number)}) for number, unit in periods)
        return timezone.now() - min(sum(lengths, timedelta()), timezone.now() - EVER)
    with suppress(ValueError):
        if "-" in words and (moment := parse_datetime(words.upper())):
            moment = moment if moment.tzinfo else timezone.make_aware(moment)
            if moment > timezone.now():
                raise BadInput(f"{text.strip()} is in the future.")
            return max(moment, EVER)
    examples = "90m, 24h, 7d, 2027-01-04, 2027-01-04T18:00 or all"
    raise BadInput(f"{text[:60]!r} is not a period or a date. Write one such as {examples}.")


class Report:
    def __init__(self, project: Project, since: datetime) -> None:
        self.project, self.since = project, since

    @property
    def sections(self) -> list[Section]:
        """The sections that have items. What stops work comes before what only waits."""
        needs = (self.held, self.questions, self.approvals, self.blocked, self.plans, self.reviews)
        return [section for section in (self.landed, *needs, self.unfinished) if section.items]

    @property
    def period(self) -> str:
        moment = timezone.localtime(self.since)
        return "in all" if self.since == EVER else f"since {moment:%Y-%m-%d %H:%M %Z}"

    @property
    def tally(self) -> str:
        counts = [
            (self.landed, "{} landed"),
            (self.reviews, "{} to review"),
            (self.approvals, "{} to approve"),
            (self.plans, "{} to accept"),
            (self.questions, "{} to answer"),
            (self.blocked, "{} blocked"),
            (self.unfinished, "{} unfinished"),
        ]
        parts = [words.format(f"{len(part.items):,}") for part, words in counts if part.items]
        return ", ".join(parts) or "nothing landed, and nothing waits"

    @cached_property
    def landed(self) -> Section:
        project = self.project
        merged = {"timeline__event__kind": "pr.merged"}
        pulls = project.pulls.filter(**merged, timeline__event__created_at__gte=self.since)
        pulls = pulls.exclude(task=None).select_related("task").defer("body")
        items = [Item(str(p), p.title, p.task, p) for p in pulls.distinct().order_by("number")]
        targets = sorted({item.pull.target for item in items if item.pull})
        can_promote = project.base in targets and project.base != project.default_branch
        command = f"devorch promote {project}" if can_promote else ""
        return Section(f"Landed in {' and '.join(targets)}", items, command)

    @cached_property
    def held(self) -> Section:
        project = self.project
        holds = list(project.holds.order_by("pk"))
        paused = project.agents.filter(status=Agent.Status.PAUSED, hold=None).order_by("name")
        items = [Item(hold.get_cause_display(), hold.reason) for hold in holds]
        items += [Item(f"{agent} is paused", agent.pause_reason) for agent in paused]
        if project.state == Project.State.PAUSED:
            items.append(Item(f"{project} is paused", "No task starts."))
        only_waits = len(items) == 1 and any(h.cause == Hold.Cause.DAILY_BUDGET for h in holds)
        command = "" if only_waits else f"once fixed: devorch run, or devorch resume {project}"
        return Section("Work is held", items, command)

    @cached_property
    def questions(self) -> Section:
        items = [Item(t.key, t.blocked_reason, t) for t in self._blocked if t.has_question]
        command = answer_command(self.project, _only(items, "TASK"))
        return Section("Questions for a maintainer", items, command)

    @cached_property
    def blocked(self) -> Section:
        tasks = [task for task in self._blocked if not task.has_question]
        items = [Item(t.key, f"({t.blocked_code}) {t.blocked_reason}", t) for t in tasks]
        command = f"devorch show {self.project} TASK, then devorch unblock {self.project} TASK"
        if len(tasks) == 1:
            unblock = unblock_command(self.project, tasks[0])
            command = f"devorch show {self.project} {tasks[0]}" + (unblock and f", then {unblock}")
        return Section("Blocked, for a maintainer", items, command)

    @cached_property
    def approvals(self) -> Section:
        actions = [action for action in self._pending if not action.pull]
        items = [
            Item(f"Action {action.pk}", f"{action.task} asks to {action.description}", action.task)
            for action in actions
        ]
        roles = sorted({str(ActionType(action.type).required_role) for action in actions})
        task, number = (actions[0].task, actions[0].pk) if len(actions) == 1 else ("TASK", "ACTION")
        command = f"devorch show {self.project} {task}, then devorch approve {number}"
        return Section(f"Requests for a {' or a '.join(roles)}", items, command)

    @cached_property
    def plans(self) -> Section:
        stories = self.project.stories.awaiting_acceptance().order_by("pk")
        items = [Item(story.key, story.title, story=story) for story in stories]
        which = f"{self.project} {_only(items, 'STORY')}"
        command = f"devorch show {which}, then devorch accept {which}"
        return Section("Plans for a maintainer to accept", items, command)

    @cached_property
    def reviews(self) -> Section:
        pulls = sorted((a.pull for a in self._pending if a.pull), key=lambda pull: pull.number)
        items = [Item(str(p), _in_stack(p), p.task, p, "; ".join(doubts_about(p))) for p in pulls]
        one = pulls[0].argument if len(pulls) == 1 else "NUMBER"
        sound = [item.pull.argument for item in items if item.pull and not item.doubt]
        numbers = " ".join(sound) if 0 < len(sound) <= 10 else one
        command = f"devorch show {self.project} {one}, then devorch merge {self.project} {numbers}"
        return Section("PRs for a maintainer to review", items, command)

    @cached_property
    def unfinished(self) -> Section:
        waits = Waits(self.project, has_workers=LONG in running_roles())
        tasks = self.project.tasks.to_be_worked().filter(is_draft=False)
        tasks = tasks.select_related("module", "story")
        tasks = tasks.exclude(
            pk__in=self.project.actions.pending().exclude(task=None).values("task")
        )
        items = [
            Item(task.key, f"waits for {cause}" if (cause := waits.of(task)) else "running", task)
            for task in tasks.defer("description", "loaded").order_by("pk")
        ]
        return Section("Not finished", items)

    @cached_property
    def spent_micros(self) -> int:
        return sum(micros for *_, micros in self._charges)

    @cached_property
    def unknown_cost_micros(self) -> int:
        return sum(micros for _, _, assumed, micros in self._charges if assumed)

    @cached_property
    def by_task(self) -> list[Share]:
        sums = _sums((task, micros) for task, _, _, micros in self._charges)
        tasks = self.project.tasks.defer("description", "loaded").in_bulk(filter(None, sums))
        return [
            Share(task.key, micros, self._percent(micros), task, task.state_in_words)
            if (task := tasks.get(pk))
            else Share("Probes of the model", micros, self._percent(micros), outcome=PROBES)
            for pk, micros in sums.items()
        ]

    @cached_property
    def by_model(self) -> list[Share]:
        return self._shares((model or NOT_RECORDED, n) for _, model, _, n in self._charges)

    @cached_property
    def by_outcome(self) -> list[Share]:
        """The spend by the state that each task is in now."""
        return self._shares((share.outcome, share.micros) for share in self.by_task)

    def _shares(self, amounts: Iterable[tuple[str, int]]) -> list[Share]:
        return [Share(name, n, self._percent(n)) for name, n in _sums(amounts).items()]

    def _percent(self, micros: int) -> int:
        return round(100 * micros / (self.spent_micros or 1))

    @cached_property
    def _charges(self) -> list[tuple[int, str, bool, int]]:
        """The ledger by task, model and `assumed`, from one query, so that all sums agree."""
        charges = self.project.charges.filter(created_at__gte=self.since)
        groups = charges.values_list("run__task", "model", "assumed")
        return list(groups.annotate(Sum("micros")).order_by("run__task", "model"))

    @cached_property
    def _blocked(self) -> list[Task]:
        return list(self.project.tasks.blocked().defer("description", "loaded").order_by("pk"))

    @cached_property
    def _pending(self) -> list[Action]:
        pending = self.project.actions.pending()
        return list(pending.select_related("task", "pull__task", "pull__run").order_by("pk"))


def _in_stack(pull: PullRequest) -> str:
    """Return the PR's title, after the PRs that it builds on."""
    parents = ", ".join(parent.numbers for parent in pull.parents) if pull.stacked_on else ""
    return f"(on {parents}) {pull.title}" if parents else pull.title


def _only(items: list[Item], placeholder: str) -> str:
    return items[0].name if len(items) == 1 else placeholder


def _sums(amounts: Iterable[tuple[Key, int]]) -> dict[Key, int]:
    """Add up the amounts for each key, largest sum first."""
    sums: Counter[Key] = Counter()
    for key, micros in amounts:
        sums[key] += micros
    return dict(sums.most_common())
