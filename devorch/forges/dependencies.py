"""The forge's dependencies between issues, as dependencies between their tasks."""

from django.db.models import Q

from agents.text import first_few
from devorch import lifecycle
from devorch.backlog.task_edits import find_cycle, stored_dependencies
from devorch.lifecycle.events import emit
from devorch.models import Project, PullRequest, Task, TaskIssue
from gitops.providers import Blocker


def order_tasks(project: Project) -> None:
    """Make each task wait for what its issue depends on. Needs the project's lock."""
    unfinished = project.tasks.exclude(status__in=Task.FINISHED)
    has_none = Q(blockers=[], ordered_after=[], task__waits_for_issues="")
    if rows := list(TaskIssue.objects.filter(task__in=unfinished).exclude(has_none).order_by("pk")):
        tasks = {task.issue: task for task in project.tasks.exclude(issue=None)}
        graph = stored_dependencies(project)
        for row in rows:
            _order(row, tasks, graph)


def _order(row: TaskIssue, tasks: dict[int | None, Task], graph: dict[str, set[str]]) -> None:
    task, blockers = lifecycle.lock_task(row.task), [Blocker(**each) for each in row.blockers]
    known = set(row.ordered_after)
    # One that is closed later stays a dependency: its task was cancelled, or is done.
    wanted = [
        tasks[each.number]
        for each in blockers
        if each.number in tasks and (each.is_open or tasks[each.number].pk in known)
    ]
    removed = list(task.depends_on.filter(pk__in=known - {other.pk for other in wanted}))
    graph[task.key] -= {other.key for other in removed}
    has_pull = task.pulls.filter(state=PullRequest.State.OPEN).exists()
    added, row.is_in_a_cycle = [], False
    for other in () if has_pull else (other for other in wanted if other.pk not in known):
        if find_cycle(graph | {task.key: graph[task.key] | {other.key}}):
            row.is_in_a_cycle = True
        else:
            graph[task.key].add(other.key)
            added.append(other)
    row.ordered_after = [other.pk for other in wanted if other.pk in known or other in added]
    row.save(update_fields=["ordered_after", "is_in_a_cycle"])
    others = [
        f"issue #{each.number}" if each.number else "an issue in another repository"
        for each in blockers
        if each.is_open and each.number not in tasks and not has_pull
    ]
    waits = first_few(list(dict.fromkeys(others)))
    if added or removed or waits != task.waits_for_issues:
        _store(task, added, removed, waits)


def _store(task: Task, added: list[Task], removed: list[Task], waits: str) -> None:
    task.depends_on.remove(*removed)
    task.depends_on.add(*added)
    lifecycle.update_task(task, waits_for_issues=waits)
    needed = ", ".join(filter(None, [*map(str, task.depends_on.order_by("pk")), waits]))
    sentence = f"Task {task} depends on {needed or 'nothing'}, as issue {task.issue} says."
    emit(task.project, "task.ordered", sentence, task=task)
    must_wait = waits or any(other.status != Task.Status.DONE for other in added)
    is_freed = (
        task.blocked_code == "dependency_cancelled"
        and not task.depends_on.filter(status=Task.Status.CANCELLED).exists()
    )
    if is_freed or (must_wait and task.status == Task.Status.IN_PROGRESS):
        lifecycle.requeue(task)  # with its work saved
    lifecycle.block_stranded(Task.objects.filter(pk=task.pk))
