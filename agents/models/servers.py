"""What devorch knows of the server that runs a model, from the project and from that server."""

import functools
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx2

from agents.budget import DEFAULT_WINDOW, HIGHEST_OUTPUT_LIMIT, Bill
from agents.failures import Outage
from agents.models.endpoints import Endpoint, client_of, sdk_of
from agents.models.errors import classify, error_in, is_loading
from agents.models.prices import Price

Json = dict[str, Any]

HOSTED_SILENCE = 300  # seconds
# A small machine can read a long prompt, or serve other callers first, for this long.
LONGEST_WAIT = 3600
# For the window in a list of models: vLLM's name, OpenRouter's, Groq's, Mistral's and LiteLLM's.
WINDOW_FIELDS = ["max_model_len", "context_length", "context_window", "max_context_length"]
WINDOW_FIELDS += ["max_input_tokens"]
MAKERS = ("openai", "anthropic", "google")  # as a gateway names the owners of its models


@dataclass(frozen=True)
class ServerReport:
    """What a server says of a model at no cost. Each server says only some of it."""

    window: int | None = None
    longest_reply: int | None = None
    slots: int | None = None
    takes_tools: bool = True


@dataclass(frozen=True)
class Server:
    endpoint: Endpoint
    key: str = field(repr=False)
    window: int = DEFAULT_WINDOW
    knows_window: bool = False
    longest_reply: int = HIGHEST_OUTPUT_LIMIT
    parallel: int | None = None
    """How many calls it takes at once, if that is limited."""
    silence: float = HOSTED_SILENCE
    """For how many seconds it may send nothing at all."""
    report: ServerReport = ServerReport()
    stall: float = LONGEST_WAIT
    """For how many seconds it may keep a call open without adding to the reply."""

    @property
    def client(self) -> Any:
        # llama.cpp closes a connection just after a reply, and the next call could be sent on it.
        return client_of(self.endpoint, self.key, self.silence, keep_alive=not self.parallel)


def find_server(model: str, price: Price, endpoint: Endpoint, key: str) -> Server:
    """Ask a model's server about itself. Raises Outage if its window cannot be learned yet."""
    stated = price.stated
    try:
        report = ServerReport() if price.maker else _ask(endpoint, key, model)
    except Outage as outage:
        outage.model = model
        raise
    # No prompt can be longer than this server's window, whatever is stated.
    window = min(filter(None, [stated.context_window, report.window]), default=None)
    if not report.window and endpoint.sdk == "anthropic":
        report = _ask_models_api(endpoint, key, model, report)
    known = window or report.window or price.listed_window
    window = known or DEFAULT_WINDOW
    longest_reply = min(report.longest_reply or HIGHEST_OUTPUT_LIMIT, window // 4)
    parallel = stated.parallel or report.slots
    silence = LONGEST_WAIT if parallel or price.is_free else HOSTED_SILENCE
    return Server(endpoint, key, window, bool(known), longest_reply, parallel, silence, report)


def listed_models(endpoint: Endpoint, key: str) -> list[Json]:
    """Return the server's list of its models, which is empty if it has none to show."""
    return _entries(_json_at(endpoint, key, _list_url(endpoint)), "data")


def runs_its_own_models(endpoint: Endpoint, key: str) -> bool:
    """Return False for a gateway, which passes on a bill, and for a server that does not answer."""
    with suppress(httpx2.HTTPError):
        if _get(_list_url(endpoint), key).status_code == 404:  # every gateway has a list
            return True
    owners = [each.get("owned_by") for each in listed_models(endpoint, key)]
    return bool(owners) and not any(owner in MAKERS for owner in owners)


def _list_url(endpoint: Endpoint) -> str:
    route = "/v1/models" if endpoint.sdk == "anthropic" else "/models"
    return f"{(endpoint.url or '').rstrip('/')}{route}"


def _get(url: str, key: str) -> httpx2.Response:
    return _http().get(url, headers={"authorization": f"Bearer {key}"})


def _json_at(endpoint: Endpoint, key: str, url: str) -> Json:
    """Return the JSON object at a route, or an empty one. Raises Outage if the server is not up."""
    if not endpoint.url:
        return {}
    try:
        response = _get(url, key)
    except httpx2.ConnectError as error:
        raise unreachable(endpoint, error) from error
    except httpx2.HTTPError:
        return {}
    if response.status_code == 503 and is_loading(error_in(response)):
        raise classify(endpoint, 503, error_in(response))
    with suppress(ValueError):
        if response.is_success and isinstance(found := response.json(), dict):
            return found
    return {}


def unreachable(endpoint: Endpoint, cause: BaseException) -> Outage:
    advice = f"Check {endpoint.url_variable}, the network, and that the server is running."
    return Outage(f"The model's server cannot be reached: {cause}. {advice}", Bill())


def _ask(endpoint: Endpoint, key: str, model: str) -> ServerReport:
    """Ask anew each time, since a server is often restarted with another window."""
    listed = next((each for each in listed_models(endpoint, key) if each.get("id") == model), {})
    if window := _count(*map(listed.get, WINDOW_FIELDS)):
        return ServerReport(window)
    root = (endpoint.url or "").rstrip("/").removesuffix("/v1")
    if llama_cpp := _json_at(endpoint, key, f"{root}/props"):
        slot = llama_cpp.get("default_generation_settings") or {}
        template = llama_cpp.get("chat_template_caps") or {}
        return ServerReport(
            window=_count(slot.get("n_ctx")),
            slots=_count(llama_cpp.get("total_slots")),
            takes_tools=template.get("supports_tools") is not False,
        )
    # Ollama knows a model's window only while that model is loaded.
    loaded = _entries(_json_at(endpoint, key, f"{root}/api/ps"), "models")
    own = (each for each in loaded if each.get("name") in (model, f"{model}:latest"))
    windows = [each.get("context_length") for each in own]
    return ServerReport(_count(*windows, (listed.get("meta") or {}).get("n_ctx")))


@functools.cache
def _ask_models_api(endpoint: Endpoint, key: str, model: str, known: ServerReport) -> ServerReport:
    try:
        served = client_of(endpoint, key).models.retrieve(model)
    except sdk_of(endpoint.sdk).APIError:  # other servers than Anthropic's often lack this route
        return known
    limits = (_count(getattr(served, name, None)) for name in ("max_input_tokens", "max_tokens"))
    return ServerReport(next(limits), next(limits), known.slots, known.takes_tools)


def _entries(answer: Json, name: str) -> list[Json]:
    entries = answer.get(name)
    return [each for each in entries if isinstance(each, dict)] if isinstance(entries, list) else []


def _count(*values: object) -> int | None:
    """Return the first of these values that is a whole number above zero."""
    return next((value for value in values if type(value) is int and value > 0), None)


@functools.cache
def _http() -> httpx2.Client:
    return httpx2.Client(timeout=10)
