"""Which tasks wait for which, by key."""

import graphlib
from collections import defaultdict
from collections.abc import Collection, Mapping

from devorch.models import Project, Task


def stored_dependencies(project: Project) -> defaultdict[str, set[str]]:
    graph = defaultdict(set)
    edges = Task.depends_on.through.objects.filter(from_task__project=project)
    for key, needed in edges.values_list("from_task__key", "to_task__key"):
        graph[key].add(needed)
    return graph


def find_cycle(dependencies: Mapping[str, Collection[str]]) -> list[str]:
    """Keys that depend on one another in a ring, the first repeated last; or none."""
    try:
        graphlib.TopologicalSorter(dependencies).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


def dependency_problem(task: Task, keys: Collection[str]) -> str:
    """Why the task cannot depend on these, if it cannot."""
    cycle = find_cycle(stored_dependencies(task.project) | {task.key: set(keys)})
    return f"These would wait for one another: {' → '.join(cycle[:20])}." if cycle else ""
