"""Task keys in use. A rejected plan's tasks give theirs up when another task wants one."""

from collections.abc import Collection

from django.db.models import Q

from devorch.models import Project, Story, Task

_IS_REJECTED = Q(story__status=Story.Status.REJECTED, status=Task.Status.CANCELLED, is_draft=True)


def taken_keys(project: Project) -> dict[str, int | None]:
    """Return the task keys that are in use, each with the id of its task's story."""
    return dict(project.tasks.exclude(_IS_REJECTED).values_list("key", "story"))


def release_keys(project: Project, keys: Collection[str]) -> None:
    """Delete the tasks of rejected plans that have these keys. No agent has worked on them."""
    rejected = project.tasks.filter(_IS_REJECTED).values_list("pk", "key")
    wanted = set(keys)
    project.tasks.filter(pk__in=[pk for pk, key in rejected if key in wanted]).delete()
