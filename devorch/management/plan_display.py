"""Printing a plan in a terminal."""

import json
from collections import defaultdict
from collections.abc import Iterator
from textwrap import indent

from django.contrib.auth.models import User

from agents.budget import dollars
from agents.planner import MOST_TASKS
from agents.text import bullets, first_few
from devorch.management.display import console
from devorch.models import Plan
from devorch.planning.drafts import Draft, Row
from devorch.runtime.masking import masked, sanitize

DEEPEST = 30  # characters of indentation in the tree


def print_plan(draft: Draft, as_json: bool = False, whole: bool = False) -> None:
    """Print the plan, and note what was shown. Unless `whole`, the spec and a long list are cut."""
    shown = draft.waiting if whole or as_json else draft.waiting[:MOST_TASKS]
    if as_json:
        from devorch.api.plans import PlanObject  # DRF is slow to import

        print(json.dumps(masked(PlanObject(draft).data), indent=2))
    else:
        console().print(sanitize("\n\n".join(filter(None, _parts(draft, shown, whole)))))
    commands = sorted({row.task.acceptance for row in shown})
    printed = {"version": draft.version, "commands": commands, "is_whole": whole}
    Plan.objects.filter(story=draft.story).update(printed=printed)


def was_printed(draft: Draft) -> bool:
    return bool(draft.plan.printed.get("version") == draft.version)


def why_to_print_first(draft: Draft, user: User) -> str:
    """Say what this user would accept unseen from a terminal, or return an empty string."""
    plan, seen = draft.plan, {"", *draft.plan.printed.get("commands", [])}
    if plan.pk is None or not draft.can_be_accepted:
        return ""
    if any(row.task.acceptance not in seen for row in draft.waiting):
        return "it has an acceptance command that had not been shown here"
    edits = draft.project.events.filter(task__story=draft.story, actor__isnull=False)
    is_anothers = plan.asked_by != user or edits.exclude(actor=user).exists()
    if is_anothers and not (was_printed(draft) and plan.printed["is_whole"]):
        return "someone else had a hand in it, and this version had not been shown here in whole"
    return ""


def _parts(draft: Draft, shown: list[Row], whole: bool) -> Iterator[str]:
    """Yield the details first, so that the tree and the cost stay on the screen."""
    story, which = draft.story, f"{draft.project} {draft.story}"
    yield f"# {story} ({draft.state}): {story.title}"
    if whole and draft.plan.spec:
        yield f"The spec, which each task's agent reads:\n{indent(draft.plan.spec, '    ')}"
    yield from map(_details, shown)
    if len(shown) < len(draft.waiting):
        yield f"`devorch show {which}` prints the text of the other tasks too."
    yield from (f"{heading}:\n{bullets(items, 200)}" for heading, items in draft.lists.items())
    if draft.dropped:
        yield f"Dropped: {first_few([task.key for task in draft.dropped], 20)}."
    yield "\n".join(_tree(draft.rows))
    if planning := draft.planning:
        state = f"is blocked: {planning.blocked_reason}" if planning.blocked else "is not finished."
        yield f"The planner's task {planning} {state}"
    if draft.can_be_accepted:
        yield f"{draft.chain_in_words}\n{draft.cost_in_words}"
        revise = f", or devorch plan {draft.project} --revise {story} '…'" * draft.can_be_revised
        yield f"→ devorch accept {which}, or devorch reject {which}{revise}"


def _details(row: Row) -> str:
    task = row.task
    after = f" After {', '.join(row.needs)}." * bool(row.needs)
    model = row.own_settings and f" on {row.own_settings}"
    facts = f"In {task.module}{model}, for {dollars(row.most_micros)} at the most.{after}"
    acceptance = task.acceptance and f"Acceptance command:\n{indent(task.acceptance, '  $ ')}"
    lines = [f"## {task}: {task.title}", facts, indent(task.description, "    "), acceptance]
    return "\n".join(filter(None, lines))


def _tree(rows: list[Row]) -> Iterator[str]:
    """Yield a line for each task, under the last of the tasks that it needs."""
    places = {row.task.key: place for place, row in enumerate(rows)}
    children: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        parent = max(places.keys() & row.needs, key=places.__getitem__, default="")
        children[parent].append(row)
    to_print = [(row, "", "", "") for row in reversed(children[""])]
    while to_print:
        row, parent, branch, below = to_print.pop()
        task, others = row.task, [key for key in row.needs if key != parent]
        notes = [f"{'also ' * bool(parent)}after {first_few(others)}"] if others else []
        notes += ["has an acceptance command"] if task.acceptance else []
        notes += [] if row.is_waiting else [task.state_in_words]
        yield f"{branch}{task}: {task.title}" + f" ({'; '.join(notes)})" * bool(notes)
        for count, child in enumerate(reversed(children[task.key])):
            corner, line = ("├─ ", "│  ") if count else ("└─ ", "   ")
            to_print.append((child, task.key, below + corner, (below + line)[:DEEPEST]))
