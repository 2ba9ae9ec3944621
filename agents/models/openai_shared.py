"""What OpenAI's two formats have in common."""

import re
from collections.abc import Iterator

from pydantic_core import from_json

from agents.journal import ContentBlock
from agents.models.prices import TokenUsage
from agents.models.wire import Json, NotAllowed, Part

MOST_IMAGE_TOKENS = 50_000  # the small models count an image many times over
BILLED_APART = re.compile(r"-(search|deep-research|audio|realtime)\b")


def check_model(body: Json) -> None:
    if BILLED_APART.search(body["model"]):
        raise NotAllowed(f"{body['model']} is billed for more than text.")


def function_of(tool: ContentBlock) -> Json:
    return {
        "name": tool["name"],
        "description": tool["description"],
        "parameters": tool["input_schema"],
    }


def tool_use(call_id: str, name: str, arguments: str) -> ContentBlock:
    """Nothing makes a model write valid JSON. What is not, the tool refuses as a wrong argument."""
    try:
        parsed = from_json(arguments or "{}", allow_inf_nan=False)
    except ValueError:
        parsed = None
    given = parsed if isinstance(parsed, dict) else {"invalid_json": arguments}
    return {"type": "tool_use", "id": call_id, "name": name, "input": given}


def result_text(block: ContentBlock) -> str:
    """These formats have no flag for an error."""
    return f"Error: {block['content']}" if block.get("is_error") else str(block["content"])


def token_usage(prompt: int, details: Json, output: int | None, tier: object) -> TokenUsage | None:
    """Cached tokens are a part of the prompt's count, as reasoning is of the output's."""
    if not prompt or output is None:
        return None
    read = min(prompt, details.get("cached_tokens") or 0)
    written = min(prompt - read, details.get("cache_write_tokens") or 0)
    is_fast = tier in ("priority", "fast")  # which an account can make its default
    return TokenUsage(prompt - read - written, read, written, 0, output, fast=is_fast)


def parts_of(item: Json, *fields: str) -> Iterator[Part]:
    """An item, with each piece of its content apart."""
    lists = [name for name in fields if isinstance(item.get(name), list)]
    yield Part({name: value for name, value in item.items() if name not in lists})
    for name in lists:
        for piece in item[name]:
            yield Part(piece, images=piece["type"] in ("image_url", "input_image"))
