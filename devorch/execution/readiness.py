"""What a real agent needs before any money is spent."""

import functools
import os
from collections.abc import Callable, Iterable
from decimal import Decimal

from django.conf import settings

from agents.budget import Surcharges
from agents.engines import BUILTIN
from agents.engines.launcher import EngineFailed, locate
from agents.engines.programs import PROGRAMS
from agents.loop import Model
from agents.models.endpoints import Endpoint
from agents.models.prices import Price, StatedModel, UnpricedModel
from agents.sandbox import bubblewrap
from devorch.backlog.pairings import (
    Pairing,
    api_for,
    check_pairing,
    check_pairings,
    outside_pairings,
    pairing_of,
)
from devorch.errors import BadInput
from devorch.execution import surcharges
from devorch.models import Project, Run
from devorch.models.project import DEFAULT_MODEL
from devorch.runtime.database import release_connection
from devorch.runtime.forges import access_to


def api_key(endpoint: Endpoint = Endpoint.ANTHROPIC) -> str:
    name = endpoint.key_variable
    key = os.environ.get(name, "").strip()
    if not key:
        raise BadInput(
            f"{name} is not set. Export it where devorch runs (a local server takes any "
            "value), or try devorch without a model: devorch run --impl noop"
        )
    if not (key.isascii() and key.isprintable()):
        raise BadInput(f"{name} holds a character that no key has. Copy it again.")
    return key


@functools.cache  # an exception is not cached, so a mended sandbox is noticed
def check_sandbox() -> None:
    if settings.ENV.sandbox == "bubblewrap" and (problem := bubblewrap.problem()):
        raise BadInput(problem)


def stated_model(project: Project, model: str) -> StatedModel:
    stated = dict(project.stated_models.get(model, {}))
    window, api = stated.pop("context_window", None), stated.pop("api", None)
    prices = {name: Decimal(str(price)) for name, price in stated.items()}
    return StatedModel(**prices, context_window=window, api=api)


def endpoint_of(project: Project, model: str) -> Endpoint:
    return Endpoint.of(api_for(project, model))


def check_price(project: Project, model: str) -> None:
    try:
        Price(model, stated_model(project, model))
    except UnpricedModel as error:
        raise BadInput(str(error)) from None


def price_of(project: Project, model: str, endpoint: Endpoint) -> Price:
    """With the surcharges that this endpoint's account has shown for the model."""
    stated = stated_model(project, model)
    account = surcharges.account_of(endpoint, api_key(endpoint), model, stated)

    def recall(account: str) -> Surcharges | None:
        known = surcharges.recall(project, account)
        release_connection()  # a model call may follow
        return known

    return Price(model, stated, account, recall)


def model_of(
    project: Project,
    name: str,
    long_cache: Callable[[], bool],
    interrupt: Callable[[], None],
    effort: str = "",
) -> Model:
    from agents.models.client import ApiModel  # most commands do without its HTTP library

    check_price(project, name)
    interrupt()
    endpoint = endpoint_of(project, name)
    key, price = api_key(endpoint), price_of(project, name, endpoint)
    return ApiModel(name, stated_model(project, name), key, long_cache, interrupt, effort, price)


def check_test_command(project: Project) -> None:
    if not project.test:
        raise BadInput(
            f"{project} has no `test` command, and without one the real agent's work cannot be "
            "proven. Add one to devorch.yaml."
        )


def models_of(project: Project) -> list[str]:
    overrides = project.modules.filter(removed=False).values_list("model", flat=True)
    return sorted({model or project.model for model in overrides})


def with_reviewer(project: Project, models: Iterable[str]) -> list[str]:
    reviewer = (project.review or {}).get("model")
    return list(dict.fromkeys(filter(None, [*models, reviewer])))


def effort_asked_of(project: Project, model: str) -> str:
    """By any module that uses this model."""
    own = project.modules.filter(removed=False).values_list("model", "effort")
    efforts = (effort or project.effort for name, effort in own if (name or project.model) == model)
    return max(efforts, default="")


def check_project(project: Project) -> None:
    check_test_command(project)
    check_pairings(project)
    for model in with_reviewer(project, models_of(project)):
        check_price(project, model)
        _check_key_stays_out(project, model)


def _check_key_stays_out(project: Project, model: str) -> None:
    """A project's tests may have an OpenAI key, unless it is the one that its budget guards."""
    name = endpoint_of(project, model).key_variable
    if name in project.sandbox_env:
        raise BadInput(
            f"{model} is called with {name}, so agents must not see it. Remove it from "
            "`sandbox.env`, and give your tests a key under another name."
        )


def check_forge(project: Project) -> None:
    if project.forge:
        access_to(project.forge)


def check_machine(project: Project | None = None, model: str = "") -> None:
    """Of the keys, only those that this model, or any of the project's, is called with."""
    if project is None:
        project, model = Project(), DEFAULT_MODEL
    for name in with_reviewer(project, [model] if model else models_of(project)):
        api_key(endpoint_of(project, name))
        _check_key_stays_out(project, name)
    check_sandbox()
    for pairing in () if model else outside_pairings(project):
        _check_program(pairing.engine)


def check_run(run: Run) -> None:
    """Its engine and model are those of its start, whatever the settings are by now."""
    check_machine(run.project, run.model)
    if run.engine != BUILTIN:
        module = run.task.module
        effort = pairing_of(run.project, module).effort
        check_pairing(run.project, Pairing(run.engine, run.model, effort), module)
        _check_program(run.engine)


def _check_program(engine: str) -> None:
    try:
        locate(PROGRAMS[engine])
    except EngineFailed as error:
        raise BadInput(str(error)) from None
