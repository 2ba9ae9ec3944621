"""Tasks that devorch creates itself, for fixes that belong to no existing task."""

from django.db.models import Exists, Max, OuterRef

from devorch import lifecycle
from devorch.backlog.tasks import free_key
from devorch.errors import Refused
from devorch.lifecycle.events import emit
from devorch.models import Agent, Module, Project, Task
from devorch.runtime import dispatch
from devorch.runtime.masking import sanitize
from policy.patterns import matches_path


def add_urgent_task(
    project: Project, stem: str, title: str, description: str, brings_in: str = ""
) -> Task:
    """Add a task ahead of all others in its module. Call inside `project_lock(project)`."""
    module = _module_for(project, description)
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


def _module_for(project: Project, description: str) -> Module:
    """Return the module that owns most of the paths in `description`. Modules with agents win."""
    agents = Agent.objects.filter(module=OuterRef("pk")).exclude(status=Agent.Status.RETIRED)
    modules = project.modules.filter(removed=False).annotate(is_staffed=Exists(agents))
    paths = [word.strip("`:,.") for word in description.split() if "/" in word or "." in word]

    def fit(module: Module) -> tuple[bool, int]:
        owned = sum(matches_path(path, module.paths) for path in paths if path)
        return vars(module)["is_staffed"], owned

    if not modules:
        raise Refused(f"{project} has no module to give a task to.")
    return max(modules.order_by("pk"), key=fit)
