"""Reading Task Master's tasks.json."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from agents.text import first_few
from devorch.backlog.task_edits import check_no_cycle, find_cycle
from devorch.errors import BadInput
from devorch.planning import graph
from devorch.planning.items import FINISHED, Item, ItemList, check_count, not_understood

TASK_MASTER, USUAL_TAG = "Task Master", "master"
PRIORITIES = {"critical": 2, "high": 1, "low": -1}
DEFERRED, AFTER_DEFERRED = "Deferred", "It depends on a deferred task"
WHY_LEFT_OUT = {
    "done": FINISHED,
    "completed": FINISHED,
    "review": "In review already",
    "cancelled": "Cancelled",
    "deferred": DEFERRED,
}
Lines = Annotated[
    str, BeforeValidator(lambda text: "\n".join(map(str, text)) if isinstance(text, list) else text)
]


class Entry(BaseModel):
    """A task or a subtask."""

    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    id: str = ""
    title: str = ""
    description: Lines = ""
    details: Lines = ""
    test_strategy: Lines = Field("", alias="testStrategy")
    status: str = ""
    priority: str = ""
    dependencies: list[str] = []
    subtasks: list["Entry"] = []

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, given: Any) -> Any:
        """Take a text for a title, and leave out nulls."""
        if not isinstance(given, dict):
            return {"title": given}
        return {
            name: [each for each in value if each is not None] if isinstance(value, list) else value
            for name, value in given.items()
            if value is not None
        }

    @property
    def why_left_out(self) -> str:
        return WHY_LEFT_OUT.get(self.status.lower(), "")

    @property
    def text(self) -> str:
        testing = self.test_strategy and f"How to test it: {self.test_strategy}"
        parts = [self.description, self.details, testing]
        for subtask in (each for each in self.subtasks if not each.why_left_out):
            parts += [f"## {subtask.title}", subtask.text]
        return "\n\n".join(filter(None, parts))


def read_task_master(text: str, tag: str = "") -> ItemList:
    """Read the tasks of one tag. By default, that is `master` or the only one with tasks."""
    lists = _lists_by_tag(text)
    with_tasks = [name for name, tasks in lists.items() if tasks]
    tag = tag or (with_tasks[0] if len(with_tasks) == 1 else USUAL_TAG)
    if tag not in lists or (with_tasks and tag not in with_tasks):
        raise BadInput(f"It has no tasks under {tag}. Choose with --tag: {first_few(with_tasks)}.")
    check_count(len(lists[tag]))
    entries = [_entry(given, place) for place, given in enumerate(lists[tag], 1)]
    for repeated in (number for number, n in Counter(e.id for e in entries).items() if n > 1):
        raise BadInput(f"More than one task has the id {repeated}.")
    needs = _dependencies(entries)
    items = {
        e.id: Item(
            e.id,
            e.title,
            e.text,
            needs[e.id],
            PRIORITIES.get(e.priority.lower(), 0),
            e.why_left_out,
        )
        for e in entries
    }
    for item in (items[number] for number in graph.in_order(needs)):
        if any(items[each].why_left_out in (DEFERRED, AFTER_DEFERRED) for each in item.needs):
            item.why_left_out = AFTER_DEFERRED
    others = [name for name in with_tasks if name != tag]
    remarks = [f"Other tags are left out. Import one with --tag: {first_few(others)}."]
    title = "" if tag == USUAL_TAG else tag
    return ItemList(TASK_MASTER, title, list(items.values()), remarks if others else [], title)


def _lists_by_tag(text: str) -> dict[str, list[Any]]:
    try:
        data = json.loads(text, parse_float=str)  # or the subtask 3.10 would become 3.1
    except json.JSONDecodeError as error:
        raise BadInput(f"Line {error.lineno} is not valid JSON: {error.msg}.") from None
    except (RecursionError, ValueError):
        raise BadInput("Its JSON is nested too deeply, or has too long a number.") from None
    tags = {USUAL_TAG: data} | data if isinstance(data, dict) else {}
    lists = {name: tag.get("tasks") for name, tag in tags.items() if isinstance(tag, dict)}
    if found := {name: tasks for name, tasks in lists.items() if isinstance(tasks, list)}:
        return found
    raise not_understood("It has no list of `tasks`")


def _entry(given: Any, place: int) -> Entry:
    try:
        entry = Entry.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"][:6]))
        raise BadInput(f"Task number {place} in its list: {field}: {first['msg']}.") from None
    if not entry.id:
        raise BadInput(f"Task number {place} in its list has no id.")
    return entry


def _dependencies(entries: list[Entry]) -> dict[str, list[str]]:
    """Return the ids that each unfinished task needs. Needing a subtask means needing its task."""
    ids = {entry.id for entry in entries}

    def tasks_in(entry: Entry, references: list[str]) -> Iterator[str]:
        for reference in references:
            if reference in ids:
                yield reference
            elif (task := reference.partition(".")[0]) not in ids:
                raise BadInput(f"Task {entry.id} depends on {reference}, which is not in the file.")
            elif task != entry.id:
                yield task

    needs: dict[str, list[str]] = {entry.id: [] for entry in entries}
    with_subtasks = dict(needs)
    for entry in (entry for entry in entries if not entry.why_left_out):
        needs[entry.id] = list(tasks_in(entry, entry.dependencies))
        # In a subtask, an id with no dot is that of another subtask of the same task.
        to_do = (subtask for subtask in entry.subtasks if not subtask.why_left_out)
        named = (ref for subtask in to_do for ref in subtask.dependencies if "." in ref)
        outside = [ref for ref in named if ref.partition(".")[0] in ids]
        with_subtasks[entry.id] = [*needs[entry.id], *tasks_in(entry, outside)]
    check_no_cycle(needs)
    while cycle := find_cycle(with_subtasks):  # subtasks can take turns, which whole PRs cannot
        with_subtasks |= {number: needs[number] for number in cycle}
    return with_subtasks
