"""Which engine, model and effort a run uses, and whether they can work together.

A module's setting overrides the project's, a task's the module's, and that of an entry of
`escalate` the task's. A run stores the result when it is claimed.
"""

from collections.abc import Iterable
from typing import NamedTuple

from django.conf import settings

from agents.engines import BUILTIN, NOOP
from agents.engines.programs import PROGRAMS
from agents.models.endpoints import Api
from agents.models.names import api_of
from devorch.errors import BadInput
from devorch.models import Agent, Module, Project, Run, Task
from devorch.models.project import Escalation


class RunSettings(NamedTuple):
    engine: str
    model: str
    effort: str

    def overridden_by(self, other: Module | Task | Escalation) -> "RunSettings":
        return RunSettings(*(getattr(other, name) or getattr(self, name) for name in self._fields))

    def __str__(self) -> str:
        engine = "" if self.engine == BUILTIN else f" in {self.engine}"
        return self.model + engine + (self.effort and f", with {self.effort} effort")


# A module, a task and an entry of `escalate` may each set these.
MODEL_CHOICES = RunSettings._fields


def settings_of(project: Project, module: Module | None) -> RunSettings:
    """Return what a real agent of this module uses for a task that chooses nothing itself.

    The planner has no module, and always uses the builtin loop.
    """
    if module is None:
        return RunSettings(BUILTIN, project.model, project.effort)
    return RunSettings(project.engine, project.model, project.effort).overridden_by(module)


def own_settings(task: Task) -> RunSettings:
    """Return what the task uses until it is escalated."""
    return settings_of(task.project, task.module).overridden_by(task)


def settings_for_task(task: Task) -> RunSettings:
    """Return what a real agent would use for the task's next run."""
    if not (entry := task.escalated_to):
        return own_settings(task)
    chosen = own_settings(task).overridden_by(entry)
    if _problem(task.project, chosen):  # the task's own engine may not suit the entry's model
        return settings_of(task.project, task.module).overridden_by(entry)
    return chosen


def settings_for_claim(agent: Agent, task: Task) -> RunSettings:
    task.module = agent.module  # which saves a query
    chosen = settings_for_task(task)
    return chosen._replace(engine=NOOP) if agent.impl == Agent.Impl.NOOP else chosen


def settings_of_run(run: Run) -> RunSettings:
    return RunSettings(run.engine, run.model, run.effort)


def _of_modules(project: Project) -> dict[RunSettings, str]:
    modules = project.modules.filter(removed=False).order_by("-name")
    return {settings_of(project, module): f"the module {module}" for module in modules}


def _in_use(project: Project, with_tasks: bool) -> dict[RunSettings, str]:
    """Return all settings that a run may get, the modules' first, each with who chose them."""
    found = _of_modules(project)
    for chosen, module in list(found.items()):
        for entry in project.escalation:
            found.setdefault(chosen.overridden_by(entry), f"{entry} in {module}")
    if not with_tasks:
        return found
    tasks = project.tasks.to_be_worked().exclude(engine="", model="", effort="", plans=None)
    for task in tasks.select_related("module").defer("description", "loaded").order_by("pk"):
        found.setdefault(own_settings(task), f"the task {task}")
    return found


def outside_settings(project: Project, with_tasks: bool = True) -> dict[RunSettings, str]:
    """Return the settings in use that name an outside engine, each with who chose them."""
    in_use = _in_use(project, with_tasks)
    return {chosen: who for chosen, who in in_use.items() if chosen.engine != BUILTIN}


def engines_of(project: Project, model: str) -> list[str]:
    """Return the engines that use a model. The reviewing agent uses the builtin loop."""
    engines = {chosen.engine for chosen in _in_use(project, True) if chosen.model == model}
    return sorted(engines or {BUILTIN})


def models_of_modules(project: Project) -> list[str]:
    return sorted({chosen.model for chosen in _of_modules(project)})


def models_in_use(project: Project, with_tasks: bool = True) -> list[str]:
    """Return the modules' models, followed by those that only `escalate` or a task names."""
    others = (chosen.model for chosen in _in_use(project, with_tasks))
    return list(dict.fromkeys([*models_of_modules(project), *others]))


def with_reviewer(project: Project, models: Iterable[str]) -> list[str]:
    """Add the reviewing agent's model, if it has one of its own, to these models."""
    reviewer = (project.review or {}).get("model")
    return list(dict.fromkeys(filter(None, [*models, reviewer])))


def effort_for(project: Project, model: str) -> str:
    """Return the effort of one of the modules that use this model, or "" if none sets one."""
    return max((each.effort for each in _of_modules(project) if each.model == model), default="")


def api_for(project: Project, model: str) -> Api:
    return api_of(model, project.stated_models.get(model, {}).get("api"))


def check_engines(project: Project) -> None:
    for chosen, owner in outside_settings(project).items():
        check_engine(project, chosen, owner)


def check_engine(project: Project, chosen: RunSettings, owner: str) -> None:
    """Raise BadInput if the engine cannot run here with this model and effort."""
    if problem := _problem(project, chosen):
        raise BadInput(f"The engine {chosen.engine}, of {owner}, {problem}")


def _problem(project: Project, chosen: RunSettings) -> str:
    if chosen.engine == BUILTIN:
        return ""
    if not (program := PROGRAMS.get(chosen.engine)):
        return "is unknown to this version of devorch."
    api = api_for(project, chosen.model)
    if api not in program.apis:
        return (
            f"cannot call {chosen.model}: it speaks {' or '.join(program.apis)}, and that model "
            f"{api}. Choose another `model`, such as {program.usual_model}, or state its `api` "
            "under `models`."
        )
    if chosen.effort and chosen.effort not in program.efforts:
        return f"has no effort {chosen.effort}. Choose from {', '.join(program.efforts)}."
    if settings.ENV.sandbox == "none":
        return (
            "cannot run with DEVORCH_SANDBOX=none, where it could read the API key and pass the "
            f"budget. Use the sandbox, or the engine {BUILTIN}."
        )
    return ""
