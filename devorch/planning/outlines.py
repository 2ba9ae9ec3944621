"""Storing an outline, which is the list of tasks that the planner or an import gives for a story.

A later outline updates the same tasks. It leaves begun tasks alone, and keeps people's edits.
Call these functions inside `project_lock(project)`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from django.db.models import Exists, OuterRef

from agents.text import first_few
from devorch import lifecycle
from devorch.backlog.edits import carry_over
from devorch.backlog.plan_keys import release_keys
from devorch.backlog.task_edits import check_no_cycle, stored_dependencies
from devorch.models import Project, Run, Story, Task
from devorch.planning.drafts import Draft

Outline = dict[str, dict[str, Any]]
"""For each task's key, the values of its fields, and in `depends_on` the keys that it needs."""
ITEM = "item"  # in an imported task's values: its number in the file. It is no field of the task
LEFT = "left"  # in `Task.outlined`: it was cancelled, and returns if an outline lists it again


def store_outline(story: Story, outline: Outline, edits_win: bool = False) -> list[str]:
    """Create, update and drop the story's tasks, and return remarks for a person.

    What is new or changed waits for a maintainer. Where both a person and the outline changed a
    field, the outline wins unless `edits_win`. Raises BadInput for a cycle.
    """
    project = story.project
    stored, graph = locked_tasks(story), stored_dependencies(project)
    remarks: dict[str, list[str]] = defaultdict(list)
    new, needs = [], {}
    for key, values in outline.items():
        if (task := stored.get(key)) is None:
            fields = {n: value for n, value in values.items() if n not in (ITEM, "depends_on")}
            own = {"project": project, "story": story, "is_draft": True, "outlined": values}
            new.append(Task(key=key, **own, **fields))
            needs[key] = values["depends_on"]
        elif values != {name: task.outlined.get(name) for name in values} or LEFT in task.outlined:
            if has_begun(task):
                remarks["Begun already, so not changed"].append(key)
                continue
            changes, clashes = _merge(task, values, sorted(graph[key]), edits_win)
            whose = "Kept a person's edit of" if edits_win else "Replaced a person's edit of"
            remarks[whose] += [f"{key} ({name.removesuffix('_id')})" for name in clashes]
            if changes or LEFT in task.outlined:
                changes["is_draft"] = True
            if LEFT in task.outlined and task.finished:
                lifecycle.restore(task)
                remarks["Dropped before, and now listed again"].append(key)
            needs[key] = changes.pop("depends_on", graph[key])
            lifecycle.update_task(task, outlined=values, **changes)
    release_keys(project, [task.key for task in new])
    Task.objects.bulk_create(new, batch_size=500)
    set_dependencies(project, needs)
    unlisted = [task for key, task in stored.items() if key not in outline and task.outlined]
    gone = [t for t in unlisted if not (has_begun(t) or t.finished or LEFT in t.outlined)]
    mark_as_left(gone)
    lifecycle.drop_unstarted(story.tasks.filter(pk__in=[task.pk for task in gone]))
    remarks["No longer to do, so dropped"] = [task.key for task in gone]
    return [f"{what}: {first_few(keys, 8)}." for what, keys in remarks.items() if keys]


def mark_as_left(tasks: Iterable[Task]) -> None:
    """Have these tasks, which are about to be cancelled, return if an outline lists them again."""
    for task in tasks:
        lifecycle.update_task(task, outlined=task.outlined | {LEFT: True}, is_draft=True)


def locked_tasks(story: Story) -> dict[str, Task]:
    """Return the story's tasks by key, locked so that no agent claims one meanwhile."""
    tasks = story.tasks.select_for_update(no_key=True).order_by("pk")
    with_runs = tasks.annotate(has_runs=Exists(Run.objects.filter(task=OuterRef("pk"))))
    return {task.key: task for task in with_runs}


def has_begun(task: Task) -> bool:
    """Return whether an agent or a person has worked on one of the `locked_tasks`."""
    is_unstarted = task.status in (Task.Status.TODO, Task.Status.CANCELLED)
    return vars(task)["has_runs"] or task.is_taken or not is_unstarted


def _merge(
    task: Task, values: dict[str, Any], needs: list[str], edits_win: bool
) -> tuple[dict[str, Any], list[str]]:
    """Return the fields to change, and the names of those that a person has changed too."""
    changes, clashes = {}, []
    for name in (name for name in values if name != ITEM):
        current = needs if name == "depends_on" else getattr(task, name)
        merged, replaced = carry_over(task.outlined.get(name, current), values[name], current)
        clashes += [name] * bool(replaced)
        is_same = sorted(merged) == needs if name == "depends_on" else merged == current
        if not (is_same or (replaced and edits_win)):
            changes[name] = merged
    return changes, clashes


def note_as_seen(story: Story) -> None:
    """Record the story's tasks as the planner is about to see them."""
    graph = stored_dependencies(story.project)
    for key, task in locked_tasks(story).items():
        seen = {name: getattr(task, name) for name in (*Task.WORDING, "module_id")}
        seen["depends_on"] = sorted(graph[key])
        if task.status == Task.Status.CANCELLED:
            seen[LEFT] = True
        if ITEM in task.outlined:
            seen[ITEM] = task.outlined[ITEM]
        lifecycle.update_task(task, outlined=seen)


def set_dependencies(project: Project, needs: Mapping[str, Collection[str]]) -> None:
    """Replace the dependencies of these tasks, by key. Raise BadInput for a cycle."""
    graph = stored_dependencies(project)
    changed = {key: set(keys) for key, keys in needs.items() if set(keys) != graph[key]}
    check_no_cycle(graph | changed)
    ids, edges = dict(project.tasks.values_list("key", "pk")), Task.depends_on.through.objects
    edges.filter(from_task__in=[ids[key] for key in changed]).delete()
    pairs = ((ids[key], ids[needed]) for key, keys in changed.items() for needed in keys)
    edges.bulk_create((edges.model(from_task_id=a, to_task_id=b) for a, b in pairs), 2000)
    lifecycle.block_stranded(project.tasks.filter(key__in=changed))


def put_in_order(story: Story, keys: Sequence[str]) -> None:
    """Give the draft's tasks priorities that put them in this order, unless they are in it."""
    waiting = {row.task.key: row.task for row in Draft(story).waiting}
    wanted = [key for key in keys if key in waiting]
    if wanted != [key for key in waiting if key in set(wanted)]:
        for place, key in enumerate(wanted):
            waiting[key].priority = -place  # never ahead of the rest of the backlog
        Task.objects.bulk_update(waiting.values(), ["priority"], batch_size=500)
