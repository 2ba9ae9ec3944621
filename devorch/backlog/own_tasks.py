"""Tasks that devorch creates itself, for fixes that belong to no existing task."""

from collections.abc import Sequence
from itertools import islice

from django.db.models import Max

from devorch import lifecycle
from devorch.backlog.tasks import free_key
from devorch.errors import Refused
from devorch.lifecycle.events import emit
from devorch.models import Module, Project, Task
from devorch.runtime import dispatch
from devorch.runtime.masking import sanitize
from policy.patterns import matches_path

MOST_PATHS = 100  # that are looked at in one text


def add_urgent_task(
    project: Project, stem: str, title: str, description: str, brings_in: str = ""
) -> Task:
    """Add a task ahead of all others in its module. Call inside `project_lock(project)`."""
    module = owner_of(description, open_modules(project))
    ahead = module.tasks.filter(status=Task.Status.TODO).aggregate(top=Max("priority"))["top"]
    task = project.tasks.create(
        key=free_key(project, stem),
        title=title,
        description=sanitize(description),
        module=module,
        priority=(ahead or 0) + 1,
        brings_in=brings_in,
    )
    lifecycle.update_task(task, returning=True)
    emit(project, "task.created", f"devorch added {task}: {task.title}", task=task)
    dispatch.wake(project)
    return task


def open_modules(project: Project) -> list[Module]:
    """Return the modules that have agents or, if none has, all of them."""
    modules = project.modules.filter(removed=False).order_by("pk")
    if not modules:
        raise Refused(f"{project} has no module to give a task to.")
    return list(modules.filter(pk__in=project.agents.team().values("module")) or modules)


def owner_of(text: str, modules: Sequence[Module]) -> Module:
    """Return the first of the modules that own the most of the paths in `text`."""
    words = (word.strip("`:,.()") for word in text.split() if "/" in word or "." in word)
    paths = list(islice(filter(None, words), MOST_PATHS if modules[1:] else 0))
    return max(modules, key=lambda module: sum(matches_path(p, module.paths) for p in paths))
