"""Checking that each module's engine can work with its model and effort."""

from typing import NamedTuple

from django.conf import settings

from agents.engines import BUILTIN
from agents.engines.programs import PROGRAMS
from agents.models.endpoints import Api, api_of
from devorch.errors import BadInput
from devorch.models import Module, Project


class Pairing(NamedTuple):
    engine: str
    model: str
    effort: str


def pairing_of(project: Project, module: Module) -> Pairing:
    return Pairing(*(getattr(module, name) or getattr(project, name) for name in Pairing._fields))


def api_for(project: Project, model: str) -> Api:
    return api_of(model, project.stated_models.get(model, {}).get("api"))


def outside_pairings(project: Project) -> dict[Pairing, Module]:
    """Map each pairing that has an outside engine to a module that uses that pairing."""
    modules = project.modules.filter(removed=False).order_by("-name")
    found = {pairing_of(project, module): module for module in modules}
    return {pairing: module for pairing, module in found.items() if pairing.engine != BUILTIN}


def check_pairings(project: Project) -> None:
    for pairing, module in outside_pairings(project).items():
        check_pairing(project, pairing, module)


def check_pairing(project: Project, pairing: Pairing, module: Module) -> None:
    if pairing.engine != BUILTIN and (problem := _problem(project, pairing)):
        raise BadInput(f"The engine {pairing.engine}, of the module {module}, {problem}")


def _problem(project: Project, pairing: Pairing) -> str:
    if not (program := PROGRAMS.get(pairing.engine)):
        return "is unknown to this version of devorch."
    api = api_for(project, pairing.model)
    if api not in program.apis:
        return (
            f"cannot call {pairing.model}: it speaks {' or '.join(program.apis)}, and that model "
            f"{api}. Choose another `model`, such as {program.usual_model}, or state its `api` "
            "under `models`."
        )
    if pairing.effort and pairing.effort not in program.efforts:
        return f"has no effort {pairing.effort}. Choose from {', '.join(program.efforts)}."
    if settings.ENV.sandbox == "none":
        return (
            "cannot run with DEVORCH_SANDBOX=none, where it could read the API key and pass the "
            f"budget. Use the sandbox, or the engine {BUILTIN}."
        )
    return ""
