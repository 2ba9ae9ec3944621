"""Reading the checklists of spec-kit, Kiro and OpenSpec.

A checkbox is too small for a PR, so each phase, group or top-level item becomes one task.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from agents.text import counted, first_few
from devorch.backlog.keys import first_free
from devorch.planning.checkboxes import Box, Checklist
from devorch.planning.items import FINISHED, Item, ItemList, check_count, not_understood

SPEC_KIT, KIRO, OPENSPEC = "spec-kit", "Kiro", "OpenSpec"
NUMBERED = re.compile(
    r"\W*(?:(?:phase|step|task|part) (\d+[a-z]?(?:\.\d+)*|[a-z])|(\d+(?:\.\d+)*))\b[-\u2013—.:) ]*",
    re.I,
)
TITLE_PREFIX = re.compile(r"^(implementation )?(tasks|plan)\b[-\u2013—: ]*(for )?", re.I)
DECORATION = re.compile(r"\((priority: *)?P\d\)|\(?\bMVP\b\)?\W*$|[⚠✅🎯\ufe0f]|\*\*", re.I)
USER_STORY = re.compile(r"(^|[(\[])[^\w(\[]*+(user stor(y|ies)|US)[- ]?\d", re.I)
TESTS_FIRST = re.compile(r"\btests? first\b|^(write |add )?failing tests?\b", re.I)
ABOUT_TESTS = re.compile(r"^(write|add) .*\btests?\b|^(\w+ )?tests?\b", re.I)
MUST_FAIL = re.compile(r"\bmust fail\W*+(before|until|first|on (the )?unfixed)", re.I)
CHECKPOINT = re.compile(r"^(final (phase \w+ )?)?checkpoint( \d+)?( *$| *[-\u2013—:(])", re.I)
ABOUT_CHECKS = re.compile(r"\b(verification|validation|checkpoint)\b|^verify$", re.I)
ONLY_CHECKS = re.compile(r"(\[\w+\] )*(manually |re-?)?(run|verify|confirm)\b", re.I)
DEPENDS_ON = re.compile(r"depends\s+on:?((?:[-\s,&]++(?:and )?T\d+[a-z]?)+)", re.I)


@dataclass
class Part:
    """A phase, a group or a top-level item."""

    number: str
    title: str
    text: str
    boxes: list[Box]  # a top-level item's own comes first
    why_left_out: str = ""

    @property
    def open_boxes(self) -> list[Box]:
        return [box for box in self.boxes if box.is_open]

    @property
    def is_user_story(self) -> bool:
        is_labelled = bool(self.boxes) and all("[US" in box.text for box in self.boxes)
        return is_labelled or bool(USER_STORY.search(self.title))

    @property
    def stated_needs(self) -> list[str]:
        """The numbers of the boxes that its text says it depends on."""
        return re.findall(r"T\d+[a-z]?", " ".join(DEPENDS_ON.findall(self.text)))


def read_checklist(text: str, is_named_tasks: bool) -> ItemList:
    """Read a checklist. One with no numbers is taken only if its file `is_named_tasks`."""
    checklist = Checklist(text)
    tool = _tool_of(checklist, is_named_tasks)
    parts = list(_top_level_items(checklist) if tool == KIRO else _sections(checklist, tool))
    check_count(len(parts))
    numbers: set[str] = set()
    for place, part in sorted(enumerate(parts, 1), key=lambda pair: not pair[1].number):
        part.number = first_free(part.number or str(place), numbers)
        part.why_left_out = part.why_left_out or _why_left_out(part, tool)
        numbers.add(part.number)
    _join_failing_tests(parts)
    needs = _after_foundations(parts) if tool == SPEC_KIT else _each_after_the_last(parts)
    items = [
        Item(part.number, part.title, part.text, needs[part.number], why_left_out=part.why_left_out)
        for part in parts
    ]
    top = next((heading.text for heading in checklist.headings if heading.level == 1), "")
    return ItemList(tool, TITLE_PREFIX.sub("", top), items, list(_remarks(checklist, parts)))


def _tool_of(checklist: Checklist, is_named_tasks: bool) -> str:
    numbers = [box.number for box in checklist.boxes if not box.parents]
    if not numbers:
        raise not_understood("It has no checkboxes such as `- [ ] 1. Title`")
    if any(number.startswith("T") for number in numbers):
        return SPEC_KIT
    whole = [number for number in numbers if number and "." not in number]
    has_groups = any(h.level > 1 and NUMBERED.match(h.text) for h in checklist.headings)
    starts_whole = whole and whole[0] == next(filter(None, numbers))
    counts_anew = has_groups and len(set(whole)) < len(whole)
    if starts_whole and not counts_anew:
        return KIRO
    if has_groups or any(numbers) or is_named_tasks:
        return OPENSPEC
    raise not_understood("Neither its headings nor its checkboxes are numbered")


def _top_level_items(checklist: Checklist) -> Iterator[Part]:
    """Yield Kiro's items, each with its sub-items."""
    groups: list[list[Box]] = []
    for box in checklist.boxes:
        if not groups or not (box.parents or "." in box.number):
            groups.append([])
        groups[-1].append(box)
    headings = [heading.line for heading in checklist.headings]
    stops = sorted([*(group[0].line for group in groups), *headings, len(checklist.lines)])
    numbered = {bisect_left(headings, box.line) for box in checklist.boxes if box.number}
    for boxes in groups:
        top, end = boxes[0], stops[bisect_left(stops, boxes[-1].line + 1)]
        part = Part(top.number, top.words, checklist.text_of(top.line + 1, end), boxes)
        if bisect_left(headings, top.line) not in numbered:
            part.why_left_out = "Not in the numbered list"
        yield part


def _sections(checklist: Checklist, tool: str) -> Iterator[Part]:
    """Yield the sections that have checkboxes, at the level of the numbered headings."""
    headings, lines = checklist.headings, [box.line for box in checklist.boxes]
    highest = 1 if sum(heading.level == 1 for heading in headings) > 1 else 2  # below the title
    above = (h for h in headings if h.level >= highest and h.line < lines[-1])
    levels = [heading.level for heading in above if NUMBERED.match(heading.text)]
    level = min(levels or [h.level for h in headings if h.level >= highest] or [1])
    starts = {-1: ""} | {h.line: h.text for h in headings if h.level <= level}
    sections = {heading.line for heading in headings if heading.level == level}
    for first, end in pairwise([*starts, len(checklist.lines)]):
        boxes = checklist.boxes[bisect_left(lines, first) : bisect_left(lines, end)]
        found = NUMBERED.match(heading := starts[first])
        if not boxes and not (found and first in sections):
            continue
        number, title = (found[1] or found[2], heading[found.end() :]) if found else ("", heading)
        title = " ".join(DECORATION.sub("", title).split()) or heading or boxes[0].words
        part = Part(number, title, checklist.text_of(first + 1, end), boxes)
        if tool == SPEC_KIT and not found and not any(box.number for box in boxes):
            part.why_left_out = "Not a phase"
        yield part


def _why_left_out(part: Part, tool: str) -> str:
    if not part.boxes:
        return "It has no checkboxes"
    if not part.open_boxes:
        if all(box.is_ticked for box in part.boxes):
            return FINISHED
        return "Optional" if part.boxes[0].is_optional else "Only optional work is left"
    if tool == KIRO:
        only_checks = CHECKPOINT.match(part.title) and len(part.boxes) == 1
    else:
        checks = (ONLY_CHECKS.match(box.words) for box in part.boxes)
        only_checks = ABOUT_CHECKS.search(part.title) and all(checks)
    if only_checks:
        return "It only checks other work, as devorch does for each PR"
    return ""


def _join_failing_tests(parts: list[Part]) -> None:
    """Move a part that only adds failing tests into the next one, since it cannot be green."""
    for part, following in pairwise(part for part in parts if not part.why_left_out):
        must_fail = ABOUT_TESTS.match(part.title) and MUST_FAIL.search(part.text)
        if not part.is_user_story and (TESTS_FIRST.search(part.title) or must_fail):
            following.text = f"First: {part.title}\n\n{part.text}\n\nThen:\n\n{following.text}"
            part.text = ""
            part.why_left_out = "Failing tests cannot be green, so they are part of the next task"


def _each_after_the_last(parts: list[Part]) -> dict[str, list[str]]:
    numbers = [part.number for part in parts]
    return {number: [numbers[place - 1]] if place else [] for place, number in enumerate(numbers)}


def _after_foundations(parts: list[Part]) -> dict[str, list[str]]:
    """Order spec-kit's phases: user stories go side by side, and every other phase in turn."""
    needs: dict[str, list[str]] = {}
    foundation: list[str] = []
    stories: list[str] = []
    owners: dict[str, str] = {}  # the phase of each earlier box
    for part in parts:
        named = [owners[number] for number in part.stated_needs if number in owners]
        if part.is_user_story:
            needs[part.number] = list(dict.fromkeys([*foundation, *named]))
            stories.append(part.number)
        else:
            needs[part.number] = stories or foundation
            foundation, stories = [part.number], []
        owners |= {box.number: part.number for box in part.boxes}
    return needs


def _remarks(checklist: Checklist, parts: list[Part]) -> Iterator[str]:
    closed = [b for p in parts if not p.why_left_out for b in p.boxes if not b.is_open]
    if ticked := sum(box.is_ticked for box in closed):
        yield f"{FINISHED}, so left out of the descriptions: {counted(ticked, 'item')}."
    if optional := [f"{b.number} {b.words[:60]}".strip() for b in closed if not b.is_ticked]:
        yield f"Optional, so left out of the descriptions: {first_few(optional)}."
    known: set[str] = set()
    for part in parts:
        known |= {box.number for box in part.boxes}
        if unknown := [number for number in part.stated_needs if number not in known]:
            names = first_few(unknown)
            yield f"Phase {part.number} depends on {names}, which is not above it. That is ignored."
    if quoted := [str(line + 1) for line in checklist.quoted_lines]:
        yield f"Checkboxes inside code or HTML are no tasks. See line {first_few(quoted)}."
