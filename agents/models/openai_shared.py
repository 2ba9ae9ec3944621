"""Helpers shared by OpenAI's two wire formats, Chat Completions and Responses."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import httpx2
from pydantic_core import from_json

from agents.journal import ContentBlock
from agents.models.endpoints import sdk_of
from agents.models.names import SERVED_BY_OPENAI
from agents.models.prices import TokenUsage, stated_cost
from agents.models.wire import Json, NotAllowed
from agents.prompt_size import Part

MOST_IMAGE_TOKENS = 50_000  # small models count an image as far more tokens than large ones
BILLED_BEYOND_TEXT = re.compile(r"-(search|deep-research|audio|realtime)\b")
CACHE_MARKERS = ("prompt_cache_breakpoint", "cache_control")  # either can ask for a dearer cache

_without_tiers: set[tuple[str, str]] = set()  # (URL, model) that refuse `service_tier`


@contextmanager
def at_standard_tier(
    send: Callable[[Json], AbstractContextManager[Any]], body: Json, url: str
) -> Iterator[httpx2.Response]:
    """Send a request at the standard tier. If the server refuses that field, resend without it."""
    served = (url, body["model"])
    with ExitStack() as stack:
        response = None
        if SERVED_BY_OPENAI.match(body["model"]) and served not in _without_tiers:
            try:
                response = stack.enter_context(send(body | {"service_tier": "default"}))
            except sdk_of("openai").APIStatusError as error:
                if error.status_code not in (400, 422) or "service_tier" not in error.response.text:
                    raise
                _without_tiers.add(served)
        yield (response or stack.enter_context(send(body))).http_response


def unmarked(part: Json) -> Json:
    return {name: value for name, value in part.items() if name not in CACHE_MARKERS}


def check_model(body: Json) -> None:
    if BILLED_BEYOND_TEXT.search(body["model"]):
        raise NotAllowed(f"{body['model']} is billed for more than text.")


def function_of(tool: ContentBlock) -> Json:
    return {
        "name": tool["name"],
        "description": tool["description"],
        "parameters": tool["input_schema"],
    }


def tool_use(call_id: str, name: str, arguments: str) -> ContentBlock:
    """Return a tool call's block. Invalid JSON becomes an argument that the tool will refuse."""
    try:
        parsed = from_json(arguments or "{}", allow_inf_nan=False)
    except ValueError:
        parsed = None
    given = parsed if isinstance(parsed, dict) else {"invalid_json": arguments}
    return {"type": "tool_use", "id": call_id, "name": name, "input": given}


def result_text(block: ContentBlock) -> str:
    """Return a tool result's text, prefixed if it is an error: these formats have no error flag."""
    return f"Error: {block['content']}" if block.get("is_error") else str(block["content"])


def token_usage(
    usage: Json, prompt_name: str, output: int | None, tier: str | None
) -> TokenUsage | None:
    """Convert OpenAI's usage, which counts cached tokens as prompt and reasoning as output."""
    prompt, details = usage.get(prompt_name), usage.get(f"{prompt_name}_details") or {}
    if not prompt or output is None:
        return None
    # Some servers count reasoning only in the total.
    output = max(output, (usage.get("total_tokens") or 0) - prompt)
    read = min(prompt, details.get("cached_tokens") or 0)
    # LiteLLM uses Anthropic's name for what was written.
    written = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens") or 0
    written = min(prompt - read, written)
    by_lifetime = details.get("cache_write_tokens_details") or {}
    return TokenUsage(
        plain=prompt - read - written,
        read=read,
        written=written,
        written_long=min(written, by_lifetime.get("ttl_12h_tokens") or 0),
        output=output,
        tier="priority" if tier == "fast" else tier,  # OpenAI has two names for it
        stated_cost=stated_cost(usage),
    )


def parts_of(item: Json, *fields: str) -> Iterator[Part]:
    """Yield a Part for each element of the lists that `fields` names, and one for the rest."""
    lists = [name for name in fields if isinstance(item.get(name), list)]
    yield Part({name: value for name, value in item.items() if name not in lists})
    for name in lists:
        for piece in item[name]:
            yield Part(piece, images=piece["type"] in ("image_url", "input_image"))
