"""A model's key, endpoint, price and client, as a project has set them up."""

import os
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from agents.budget import Surcharges
from agents.models.endpoints import Endpoint
from agents.models.prices import Price, StatedModel, UnpricedModel
from agents.sandbox.addresses import Address
from devorch.errors import BadInput
from devorch.models import Project
from devorch.money import surcharges
from devorch.run_settings import api_for
from devorch.runtime.database import release_connection
from devorch.runtime.leases import Lease
from devorch.runtime.model_calls import CallWatcher

if TYPE_CHECKING:
    from agents.models.client import ApiModel

PRICES = ("input", "output", "cache_read", "cache_write")


def api_key(endpoint: Endpoint) -> str:
    """Return the endpoint's key. Raises BadInput if that or its address cannot be used."""
    check_address(endpoint)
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


def check_address(endpoint: Endpoint) -> None:
    name, example = endpoint.url_variable, "such as http://127.0.0.1:8080/v1"
    try:
        url = endpoint.url
        is_sound = not url or (
            url.lower().startswith(("http://", "https://")) and Address.parse(url)
        )
    except ValueError:
        is_sound = False
    if not is_sound:
        raise BadInput(f"{name} must be a whole address, {example}.")
    if endpoint.name and not url:  # the SDK would send this key to its maker
        raise BadInput(f"{name} is not set. Export the address, {example}, where devorch runs.")


def stated_model(project: Project, model: str) -> StatedModel:
    stated = project.stated_models.get(model, {})
    prices: dict[str, Any] = {name: Decimal(str(stated[name])) for name in PRICES if name in stated}
    return replace(StatedModel(**stated), **prices)


def is_free(project: Project, model: str) -> bool:
    return stated_model(project, model).is_free


def endpoint_of(project: Project, model: str) -> Endpoint:
    name = project.stated_models.get(model, {}).get("endpoint")
    return Endpoint.of(api_for(project, model), name)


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
    lease: Lease[Any] | None = None,
    effort: str = "",
    long_cache: Callable[[], bool] = lambda: False,
) -> "ApiModel":
    """Return a model whose calls stop if the lease is lost. Raises Outage if it is not up."""
    from agents.models.client import ApiModel  # slow to import, and seldom needed
    from agents.models.servers import find_server

    check_price(project, name)
    endpoint, caller = endpoint_of(project, name), CallWatcher(lease)
    price = price_of(project, name, endpoint)
    caller.tick(0)
    server = find_server(name, price, endpoint, api_key(endpoint))
    return ApiModel(name, price, server, caller, effort, long_cache)
