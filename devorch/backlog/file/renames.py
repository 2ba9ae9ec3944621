"""Detecting a key in the file that means another task or story than its author has in mind.

A task with no `key` gets one from its title, which may change, or match the key of a plan's task.
"""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

from django.db.models import Q

from devorch.backlog.file.document import Location
from devorch.backlog.file.reading import BacklogFile, ListedTask
from devorch.backlog.keys import derive_key
from devorch.backlog.plan_keys import release_keys
from devorch.errors import BadInput
from devorch.models import Plan, Project, Story, Task

ALIKE = 0.8


def refuse_renames(backlog: BacklogFile, gone: Iterable[Task], stored: Iterable[str]) -> None:
    """Refuse a file in which a started task seems renamed, or could be mistaken for another.

    `gone` has the tasks that have left the file. `stored` has the keys of all stored tasks.
    """
    new = [backlog.tasks[key] for key in sorted(backlog.tasks.keys() - set(stored))]
    for task in gone:
        stem = derive_key(task.loaded["title"])
        if not re.fullmatch(rf"{re.escape(stem)}(-\d+)?", task.key):
            continue  # it has an explicit key
        twin = backlog.tasks.get(stem)
        first = task.project.tasks.filter(key=stem).first() if twin and not twin.spec.key else None
        if twin and first and (_has_begun(first) or _has_begun(task)):
            problem = (
                f"two tasks had this title, and one has left the file. Say which this is: add "
                f"`key: {stem}` for the first, or `key: {task.key}` for the second."
            )
            raise BadInput(backlog.document.complaint((*twin.at, "title"), problem))
        alike = (listed for listed in new if _seems_renamed(task, listed))
        if new and _has_begun(task) and (renamed := next(alike, None)):
            other_way = "load the file once without it" if renamed.spec.key else "give it a new key"
            problem = (
                f"this looks like the task {task.key} ({task.state_in_words}), which would be done "
                f"again as a new task. If it is, give it `key: {task.key}`. If not, {other_way}."
            )
            raise BadInput(backlog.document.complaint((*renamed.at, "title"), problem))


def refuse_keys_of_plans(project: Project, backlog: BacklogFile) -> None:
    """Refuse a story or task with the key of a plan's, which loading would otherwise overwrite."""
    plans = Plan.objects.filter(story__project=project, story__key__in=backlog.stories)
    plans.filter(story__status=Story.Status.REJECTED).delete()
    if plan := plans.first():
        at: Location = ("stories", list(backlog.stories).index(str(plan)))
        problem = f"the plan {plan} has this story's key. Give the story another `key`."
        raise BadInput(backlog.document.complaint(at, problem))
    release_keys(project, backlog.tasks)
    of_plans = project.tasks.filter(Q(story__plan__isnull=False) | Q(module=None), loaded={})
    for key in backlog.tasks.keys() & of_plans.values_list("key", flat=True):
        problem = f"a plan has a task with the key {key}. Give this one another `key`."
        raise BadInput(backlog.document.complaint(backlog.tasks[key].at, problem))


def _has_begun(task: Task) -> bool:
    return task.status != Task.Status.TODO or task.runs.exists()


def _seems_renamed(task: Task, listed: ListedTask) -> bool:
    old, new = str(task.loaded["title"]).casefold(), listed.spec.title.casefold()
    if listed.spec.key:
        return old == new
    if new.startswith((f"{old} #", f"{old},")):  # YAML had cut it there, and now it is quoted
        return True
    if re.findall(r"\d+", old) != re.findall(r"\d+", new):  # as in "Part 1" and "Part 2"
        return False
    if listed.spec.description and listed.spec.description == task.loaded["description"]:
        return True
    titles = SequenceMatcher(None, old[:200], new[:200])
    is_close = titles.quick_ratio() >= ALIKE and titles.ratio() >= ALIKE
    return is_close and not _has_another_word(old.split(), new.split())


def _has_another_word(old: list[str], new: list[str]) -> bool:
    """Return whether one title replaces a word of the other, rather than fixing a typo."""
    return any(
        SequenceMatcher(None, "".join(old[a:b]), "".join(new[c:d])).quick_ratio() < 0.5
        for change, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes()
        if change == "replace"
    )
