"""Task keys in use. A rejected plan's tasks give theirs up when another task wants one."""

from collections.abc import Collection

from django.db.models import Q

from devorch.backlog.keys import first_free
from devorch.models import Project, Story, Task

_IS_REJECTED = Q(story__status=Story.Status.REJECTED, status=Task.Status.CANCELLED, is_draft=True)


def taken_keys(project: Project) -> dict[str, int | None]:
    """Return the task keys that are in use, each with the id of its task's story."""
    return dict(project.tasks.exclude(_IS_REJECTED).values_list("key", "story"))


def release_keys(project: Project, keys: Collection[str]) -> None:
    """Rename the tasks of rejected plans that have these keys. No agent has worked on them."""
    wanted = set(keys)
    taken = {*wanted, *project.tasks.values_list("key", flat=True)}
    rejected = project.tasks.filter(_IS_REJECTED).only("key", "project")
    renamed = [task for task in rejected if task.key in wanted]
    for task in renamed:
        task.key = first_free(f"{task.key[:50]}-rejected", taken)
        taken.add(task.key)
    Task.objects.bulk_update(renamed, ["key"], batch_size=500)
