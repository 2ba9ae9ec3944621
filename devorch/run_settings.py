"""Which engine, model and effort a run uses, and whether they can work together.

A module's setting overrides the project's. A run stores the result when it is claimed.
"""

from collections.abc import Iterable
from typing import NamedTuple

from django.conf import settings

from agents.engines import BUILTIN, NOOP
from agents.engines.programs import PROGRAMS
from agents.models.endpoints import Api, api_of
from devorch.errors import BadInput
from devorch.models import Agent, Module, Project, Run


class RunSettings(NamedTuple):
    engine: str
    model: str
    effort: str


def settings_of(project: Project, module: Module) -> RunSettings:
    """Return what a real agent of this module would use for its next run."""
    return RunSettings(*(getattr(module, n) or getattr(project, n) for n in RunSettings._fields))


def settings_for_claim(agent: Agent) -> RunSettings:
    chosen = settings_of(agent.project, agent.module)
    return chosen._replace(engine=NOOP) if agent.impl == Agent.Impl.NOOP else chosen


def settings_of_run(run: Run) -> RunSettings:
    return RunSettings(run.engine, run.model, run.effort)


def _in_use(project: Project) -> dict[RunSettings, Module]:
    modules = project.modules.filter(removed=False).order_by("-name")
    return {settings_of(project, module): module for module in modules}


def outside_settings(project: Project) -> dict[RunSettings, Module]:
    """Return the settings in use that name an outside engine, each with a module that uses them."""
    return {chosen: m for chosen, m in _in_use(project).items() if chosen.engine != BUILTIN}


def models_in_use(project: Project) -> list[str]:
    return sorted({chosen.model for chosen in _in_use(project)})


def with_reviewer(project: Project, models: Iterable[str]) -> list[str]:
    """Add the reviewing agent's model, if it has one of its own, to these models."""
    reviewer = (project.review or {}).get("model")
    return list(dict.fromkeys(filter(None, [*models, reviewer])))


def effort_for(project: Project, model: str) -> str:
    """Return the effort of one of the modules that use this model, or "" if none sets one."""
    return max((each.effort for each in _in_use(project) if each.model == model), default="")


def api_for(project: Project, model: str) -> Api:
    return api_of(model, project.stated_models.get(model, {}).get("api"))


def check_engines(project: Project) -> None:
    for chosen, module in outside_settings(project).items():
        check_engine(project, chosen, module)


def check_engine(project: Project, chosen: RunSettings, module: Module) -> None:
    """Raise BadInput if the engine cannot run here with this model and effort."""
    if chosen.engine != BUILTIN and (problem := _problem(project, chosen)):
        raise BadInput(f"The engine {chosen.engine}, of the module {module}, {problem}")


def _problem(project: Project, chosen: RunSettings) -> str:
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
