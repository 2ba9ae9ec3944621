"""The wire format of OpenAI's Responses API, used with nothing stored on the server."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from agents.conversation import NO_REPLY, Conversation
from agents.journal import ContentBlock
from agents.models import namespaces
from agents.models import openai_shared as shared
from agents.models.endpoints import Sdk
from agents.models.prices import Price, TokenUsage
from agents.models.templates import FILLER, in_strict_order
from agents.models.wire import REMOVED, ErrorEvent, Json, NotAllowed, Sent, only, text_of
from agents.prompt_size import Part

SDK: Sdk = "openai"
ROUTE = "/v1/responses"
IMAGE_TOKENS = shared.MOST_IMAGE_TOKENS

SETTINGS = {"reasoning", "text", "tool_choice", "parallel_tool_calls"}
FIELDS = SETTINGS | {"model", "instructions", "input", "tools", "stream", "prompt_cache_key"}
FIELDS |= {"temperature", "top_p"}
CALLS = {"function_call", "custom_tool_call", "tool_search_call"}
ITEMS = CALLS | {"function_call_output", "custom_tool_call_output", "tool_search_output"}
ITEMS |= {"message", "reasoning", "additional_tools"}
# Codex sends this header when its tools and instructions are items of the input.
LITE_HEADER = "x-openai-internal-codex-responses-lite"
REASONING_FIELDS = {"type", "id", "summary", "content", "encrypted_content"}
# With nothing stored, reasoning reaches the next turn only in this encrypted form.
STATELESS: Json = {"store": False, "include": ["reasoning.encrypted_content"]}


def request(conversation: Conversation, effort: str, long_cache: bool) -> Json:
    prompt = conversation.prompt
    items: list[Json] = []
    for message in conversation.messages:
        convert = _from_user if message["role"] == "user" else _from_assistant
        items += convert(message["content"])
    # Strict mode would forbid optional arguments.
    tools = [{"type": "function", "strict": False} | shared.function_of(t) for t in prompt.tools]
    optional = {"tools": tools, "reasoning": effort and {"effort": effort}}
    given = {name: value for name, value in optional.items() if value}
    return {"instructions": prompt.system, "input": items, "stream": True, **STATELESS, **given}


def _from_user(blocks: list[ContentBlock]) -> Iterator[Json]:
    for block in blocks:
        if block["type"] == "tool_result":
            text = shared.result_text(block)
            yield {"type": "function_call_output", "call_id": block["tool_use_id"], "output": text}
    if texts := [block["text"] for block in blocks if block["type"] == "text"]:
        yield {"type": "message", "role": "user", "content": "\n\n".join(texts)}


def _from_assistant(blocks: list[ContentBlock]) -> list[Json]:
    items: list[Json] = []
    for block in blocks:
        if block["type"] == "thinking" and "item" in block:
            items.append(block["item"])
        elif block["type"] == "text":
            content = [{"type": "output_text", "text": block["text"]}]
            message = {"type": "message", "role": "assistant", "content": content}
            items.append(message | only({"phase"}, block))
        elif block["type"] == "tool_use":
            call = {"type": "function_call", "call_id": block["id"], "name": block["name"]}
            items.append(call | {"arguments": json.dumps(block["input"])})
    while items and items[-1]["type"] == "reasoning":  # the API refuses trailing reasoning
        items.pop()
    return items or _from_assistant([NO_REPLY])


def allowed(body: Json) -> Json:
    shared.check_model(body)
    # Refuse these: dropping one would silently remove context that the engine relies on.
    if stored := only({"previous_response_id", "conversation", "prompt"}, body):
        raise NotAllowed(f"{', '.join(stored)} would add to the prompt what cannot be counted.")
    kept = only(FIELDS, body) | STATELESS
    items = body["input"]
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    kept["input"] = list(map(_allowed_item, items))
    if "tools" in kept:
        kept["tools"] = _allowed_tools(kept["tools"])
    if "reasoning" in kept:
        kept["reasoning"] = only({"effort", "summary", "context"}, kept["reasoning"])
    return kept


def _allowed_tools(tools: list[Json]) -> list[Json]:
    """Return only the tools that the engine runs itself, and not those that the provider runs."""
    kept = []
    for tool in tools:
        match tool:
            case {"type": "function" | "custom"} | {"type": "tool_search", "execution": "client"}:
                kept.append(shared.unmarked(tool))
            case {"type": "namespace"}:
                kept.append(shared.unmarked(tool) | {"tools": _allowed_tools(tool["tools"])})
    return kept


def _allowed_item(item: Json) -> Json:
    kind = item.get("type") or ("message" if "role" in item else "item_reference")
    if kind not in ITEMS:
        raise NotAllowed(f"An input of the type {kind} cannot be counted.")
    kept = shared.unmarked(item)
    if kind == "reasoning":
        if not item.get("encrypted_content"):
            kept.pop("id", None)  # the server would use it to look up stored reasoning
        return kept
    for name in ("content", "output"):
        if isinstance(item.get(name), list):
            kept[name] = list(map(_allowed_piece, item[name]))
    if "tools" in item:
        kept["tools"] = _allowed_tools(item["tools"])
    return kept


def _allowed_piece(piece: Json) -> Json:
    match piece:
        case {"type": "input_text" | "output_text" | "refusal"}:
            return shared.unmarked(piece)
        case {"type": "input_image", "image_url": str(url)} if url.startswith("data:"):
            return only({"type", "image_url", "detail"}, piece)
    return {"type": "input_text", "text": REMOVED}


def parts(body: Json) -> Iterable[Part]:
    yield Part(only(SETTINGS, body))
    yield Part(body.get("instructions"))
    for tool in body.get("tools", []):
        members = tool.get("tools", [tool])
        yield Part(tool, is_deferred=any(member.get("defer_loading") for member in members))
    for item in body["input"]:
        yield from shared.parts_of(item, "content", "output")


def has_tools(body: Json) -> bool:
    """Return whether a request offers tools. Newer models take them as an item of the input."""
    return any(part.get("tools") for part in (body, *body["input"]))


def results(body: Json) -> dict[str, tuple[str, bool]]:
    answers = (item for item in body["input"] if "call_id" in item and "output" in item)
    return {item["call_id"]: (text_of(item["output"]), False) for item in answers}


def limit_asked(body: Json) -> int | None:
    return body.get("max_output_tokens")


def limited(body: Json, max_tokens: int) -> Json:
    return body | {"max_output_tokens": max_tokens}


def adapted(body: Json, price: Price) -> Json:
    # Codex puts its tools in the input only for a model that it knows to be OpenAI's.
    if price.maker == "openai" or any("tools" in item for item in body["input"] if "role" in item):
        return body
    body = namespaces.flattened(body)
    [filler] = _from_assistant([{"type": "text", "text": FILLER}])
    items = [{"role": "system", "content": body.get("instructions")}, *body["input"]]
    items = in_strict_order(items, lambda item: "output" in item, "input_text", filler)
    if items and items[0].get("role") == "system":
        body["instructions"] = text_of(items.pop(0)["content"])
    return body | {"input": items}


def send(client: Any, body: Json, headers: Mapping[str, str]) -> Sent:
    responses = client.responses.with_streaming_response
    lite = {LITE_HEADER: "true"} if headers.get(LITE_HEADER) == "true" else None
    return shared.at_standard_tier(
        lambda sent: responses.create(extra_body=sent, extra_headers=lite),
        body,
        str(client.base_url),
    )


def reader() -> "StreamedResponse":
    return StreamedResponse()


class StreamedResponse:
    def __init__(self) -> None:
        self.is_complete = False
        self.stop_reason: str | None = None
        self.written = 0
        self._items: list[Json] = []
        self._response: Json = {}

    def add(self, event: Json) -> None:
        match event.get("type", "error"):
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                self.add_whole({"status": kind.removeprefix("response.")} | event["response"])
            case str(kind) if kind.endswith(".delta"):
                self.written += len(event.get("delta") or "")
            case "error":
                raise ErrorEvent(event.get("error") or event)

    def add_whole(self, body: Json) -> None:
        self._response, self._items = body, body.get("output") or self._items
        if body["status"] == "failed":
            raise ErrorEvent(body.get("error") or {"message": "The response failed."})
        self.is_complete = body["status"] in ("completed", "incomplete")
        pieces = [piece for item in self._items for piece in item.get("content") or []]
        if body["status"] == "incomplete":
            reason = (body.get("incomplete_details") or {}).get("reason")
            self.stop_reason = "refusal" if reason == "content_filter" else "max_tokens"
        elif any(item["type"] in CALLS for item in self._items):
            self.stop_reason = "tool_use"
        else:
            has_refused = any(piece["type"] == "refusal" for piece in pieces)
            self.stop_reason = "refusal" if has_refused else "end_turn"

    def blocks(self) -> list[ContentBlock]:
        return [block for item in self._items if (block := _block_of(item))]

    def tokens(self, long_cache: bool, output: int | None = None) -> TokenUsage | None:
        usage = self._response.get("usage") or {}
        output, tier = usage.get("output_tokens", output), self._response.get("service_tier")
        return shared.token_usage(usage, "input_tokens", output, tier)


def _block_of(item: Json) -> ContentBlock | None:
    match item["type"]:
        case "reasoning":
            pieces = item.get("summary") or item.get("content") or []
            block: Json = {"type": "thinking", "thinking": "\n".join(p["text"] for p in pieces)}
            if item.get("encrypted_content") or item.get("content"):
                block["item"] = only(REASONING_FIELDS, item)
            return block
        case "message":
            text = "".join(p.get("text") or p.get("refusal") or "" for p in item["content"])
            return {"type": "text", "text": text} | only({"phase"}, item) if text.strip() else None
        case "function_call":
            return shared.tool_use(item["call_id"], item["name"], item["arguments"])
        case "custom_tool_call":
            return shared.tool_use(item["call_id"], item["name"], json.dumps(only({"input"}, item)))
        case "tool_search_call":
            return shared.tool_use(item["call_id"], "tool_search", json.dumps(item["arguments"]))
    return None
