"""Chooses the model that `init` writes, from its options, the environment and the server."""

import ipaddress
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, get_args

from agents.engines.programs import PROGRAMS
from agents.failures import Outage
from agents.models.endpoints import NAMED, Api, Endpoint
from agents.models.names import api_of, maker_of, makers_name
from agents.models.price_table import is_listed, published_entry
from agents.sandbox.addresses import Address
from agents.text import first_few, printable
from devorch.adapters.model import api_key, check_address
from devorch.errors import BadInput
from devorch.models.project import DEFAULT_MODEL

USUAL_MODELS = {"anthropic": DEFAULT_MODEL, "openai": PROGRAMS["codex"].usual_model}
LOCAL_NAME = re.compile(r"[^.]+|.+\.(local|localhost|lan|internal)")


@dataclass
class ModelGuess:
    name: str
    endpoint: Endpoint
    entry: dict[str, Any] = field(default_factory=dict)
    """What to state under `models`. A price of None is for the user to fill in."""
    remarks: list[str] = field(default_factory=list)


def guess_model(engine: str, name: str, api: Api | None, endpoint_name: str) -> ModelGuess:
    """Fill in whichever of the last three is empty."""
    endpoint_name = endpoint_name or _only_endpoint()
    endpoint = Endpoint.of(_choose_api(engine, name, api, endpoint_name), endpoint_name)
    served = _served_models(endpoint)
    guess = ModelGuess(name or _choose_model(endpoint, served), endpoint)
    api = _choose_api(engine, guess.name, api, endpoint_name, None if endpoint_name else endpoint)
    if api != api_of(guess.name, None) or not maker_of(guess.name):
        guess.entry["api"] = api
    if endpoint_name:
        guess.entry["endpoint"] = endpoint_name
    if not is_listed(guess.name):
        _add_price(guess)
    if (others := [each for each in served if each != guess.name]) and name not in served:
        guess.remarks.append(f"Its server has these models too: {first_few(others)}.")
    needed = [endpoint.url_variable] * bool(endpoint_name or not is_listed(guess.name))
    if unset := [each for each in (*needed, endpoint.key_variable) if not os.environ.get(each)]:
        guess.remarks.append(f"Export {' and '.join(unset)} before you go on.")
    return guess


def _only_endpoint() -> str:
    """Return the name of the environment's one named endpoint, if it has no maker's key."""
    names = [found[1] for each in os.environ if (found := re.fullmatch(f"{NAMED}(.+)_URL", each))]
    has_key = any(os.environ.get(Endpoint.of(api).key_variable) for api in get_args(Api))
    return names[0].lower() if len(names) == 1 and not has_key else ""


def _choose_api(
    engine: str, name: str, given: Api | None, endpoint_name: str, chosen: Endpoint | None = None
) -> Api:
    """Return the likeliest API that the engine speaks, and that the `chosen` endpoint serves."""
    own = api_of(makers_name(name), None) if maker_of(name) else None
    is_fixed = own and not (endpoint_name or chosen) and name == makers_name(name)
    usual: Api = own or ("openai-chat" if name or endpoint_name else "anthropic")
    wanted = [given] if given else [usual] if is_fixed else [usual, *get_args(Api)]
    spoken = PROGRAMS[engine].apis if engine in PROGRAMS else get_args(Api)
    possible = [api for api in wanted if api in spoken]
    if not possible:
        raise BadInput(
            f"The engine {engine} speaks {' or '.join(spoken)}, and not {wanted[0]}. Choose "
            "another --engine or --model, or give a gateway's --api."
        )

    def rank(api: Api) -> tuple[bool, ...]:
        endpoint = Endpoint.of(api, endpoint_name)
        has_url, has_key = (bool(os.environ.get(n)) for n in endpoint.variables)
        return endpoint == chosen, has_url and bool(name), has_key, has_url

    return max(possible, key=rank)


def _served_models(endpoint: Endpoint) -> list[str]:
    if not os.environ.get(endpoint.url_variable):
        return []
    from agents.models.servers import listed_models  # slow to import

    check_address(endpoint)
    with suppress(Outage):  # `doctor` reports a server that is down
        names = (str(each.get("id")) for each in listed_models(endpoint, _key_of(endpoint)))
        return [printable(name) for name in names if not re.search(r"embed|\*", name)]
    return []


def _key_of(endpoint: Endpoint) -> str:
    return api_key(endpoint) if os.environ.get(endpoint.key_variable, "").strip() else "none"


def _choose_model(endpoint: Endpoint, served: list[str]) -> str:
    def rank(name: str) -> tuple[bool, bool]:
        usual = (each.replace(".", "-") for each in USUAL_MODELS.values())
        return makers_name(name).replace(".", "-") in usual, is_listed(name)

    is_openais = bool(re.search(r"\bopenai\.com\b", endpoint.url or ""))  # its list is not all chat
    return max([] if is_openais else served, key=rank, default=USUAL_MODELS[endpoint.sdk])


def _add_price(guess: ModelGuess) -> None:
    url = guess.endpoint.url
    if url and _is_local(Address.parse(url).host) and _runs_its_own_models(guess.endpoint):
        guess.entry |= {"input": 0, "output": 0}
        remark = "It is taken to be free, as a local server runs it. If not, state its prices."
    elif url and (published := published_entry(guess.name, url)):
        guess.entry |= published
        remark = "Check its prices under `models`, which come from an offline table."
    else:
        guess.entry |= {"input": None, "output": None}
        remark = "Fill in its prices under `models`. For a model that you host, both are 0."
    guess.remarks.append(remark)


def _runs_its_own_models(endpoint: Endpoint) -> bool:
    from agents.models.servers import runs_its_own_models  # slow to import

    with suppress(Outage):
        return runs_its_own_models(endpoint, _key_of(endpoint))
    return False


def _is_local(host: str) -> bool:
    with suppress(ValueError):
        return not ipaddress.ip_address(host).is_global
    return bool(LOCAL_NAME.fullmatch(host))
