"""`devorch run --task`: while that command runs, agents take only the tasks that it names."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from devorch import lifecycle
from devorch.backlog.tasks import find_task
from devorch.errors import BadInput
from devorch.execution.claims import attendance
from devorch.models import Project, Run, Task
from devorch.runtime import dispatch
from devorch.runtime.database import UNREACHABLE
from devorch.runtime.locks import project_lock


def choose(project: Project, keys: Sequence[str]) -> None:
    """With no keys, all of them. The choice lapses by itself if the command is killed."""
    tasks = [find_task(project, key) for key in keys]
    if cancelled := next((task for task in tasks if task.status == Task.Status.CANCELLED), None):
        raise BadInput(f"{cancelled} is cancelled. First: devorch reopen {project} {cancelled}")
    chosen, unfinished = [task.pk for task in tasks], [task for task in tasks if not task.finished]
    unmet = project.tasks.filter(dependents__in=unfinished, status=Task.Status.TODO)
    if missing := unmet.exclude(pk__in=chosen).first():
        raise BadInput(f"{missing} must be merged first. Add `--task {missing}`.")
    with project_lock(project):
        project.tasks.filter(is_chosen=True).update(is_chosen=False)
        project.tasks.filter(pk__in=chosen).update(is_chosen=True)
        project.is_focused, project.attended_until = bool(chosen), attendance()
        project.save(update_fields=["is_focused", "attended_until"])
        spending = project.runs.live().filter(step__in=Run.BEFORE_DELIVERY)
        others = spending.exclude(task__in=chosen).exclude(actions__status="pending")
        for run in others if chosen else ():
            lifecycle.requeue(lifecycle.lock_task(run.task))


@contextmanager
def until_the_end(project: Project) -> Iterator[None]:
    try:
        yield
    finally:
        with suppress(*UNREACHABLE):
            if Project.objects.filter(pk=project.pk, is_focused=True).update(is_focused=False):
                dispatch.wake(project)
