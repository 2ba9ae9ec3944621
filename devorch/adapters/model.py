"""A model's key, endpoint, price and client, as a project has set them up."""

import os
from collections.abc import Callable
from decimal import Decimal

from agents.budget import Surcharges
from agents.loop import Model
from agents.models.endpoints import Endpoint
from agents.models.prices import Price, StatedModel, UnpricedModel
from devorch.errors import BadInput
from devorch.models import Project
from devorch.money import surcharges
from devorch.run_settings import api_for
from devorch.runtime.database import release_connection


def api_key(endpoint: Endpoint = Endpoint.ANTHROPIC) -> str:
    name = endpoint.key_variable
    key = os.environ.get(name, "").strip()
    if not key:
        raise BadInput(
            f"{name} is not set. Export it where devorch runs (a local server takes any "
            "value), or try devorch without a model: devorch run --impl noop"
        )
    if not (key.isascii() and key.isprintable()):
        raise BadInput(f"{name} has a character that no key has. Copy it again.")
    return key


def stated_model(project: Project, model: str) -> StatedModel:
    stated = dict(project.stated_models.get(model, {}))
    window, api = stated.pop("context_window", None), stated.pop("api", None)
    prices = {name: Decimal(str(price)) for name, price in stated.items()}
    return StatedModel(**prices, context_window=window, api=api)


def is_free(project: Project, model: str) -> bool:
    stated = stated_model(project, model)
    return stated.input == stated.output == 0


def endpoint_of(project: Project, model: str) -> Endpoint:
    return Endpoint.of(api_for(project, model))


def check_price(project: Project, model: str) -> None:
    try:
        Price(model, stated_model(project, model))
    except UnpricedModel as error:
        raise BadInput(str(error)) from None


def price_of(project: Project, model: str, endpoint: Endpoint) -> Price:
    """Return the model's price, with the surcharges that this account has been billed before."""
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
    interrupt: Callable[[], None] = lambda: None,
    effort: str = "",
    long_cache: Callable[[], bool] = lambda: False,
) -> Model:
    from agents.models.client import ApiModel  # slow to import, and seldom needed

    check_price(project, name)
    interrupt()
    endpoint = endpoint_of(project, name)
    price = price_of(project, name, endpoint)
    return ApiModel(name, price, api_key(endpoint), interrupt, effort, long_cache)
