"""The wire format of Anthropic's Messages API. The journal stores blocks in this format too."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import httpx2
from pydantic_core import from_json

from agents.conversation import NO_REPLY, Conversation
from agents.journal import ATTACHED, ContentBlock
from agents.models.endpoints import Sdk
from agents.models.prices import Price, TokenUsage, stated_cost
from agents.models.templates import FILLER, as_parts, in_strict_order
from agents.models.wire import REMOVED, ErrorEvent, Json, Sent, only, text_of
from agents.prompt_size import Part

SDK: Sdk = "anthropic"
ROUTE = "/v1/messages"
IMAGE_TOKENS = 8000  # larger images are scaled down

SETTINGS = {"thinking", "output_config", "tool_choice", "context_management"}
FIELDS = SETTINGS | {"model", "system", "tools", "messages", "stream", "cache_control"}
FIELDS |= {"metadata", "stop_sequences", "temperature", "top_k", "top_p"}
PLAIN_BLOCKS = {"text", "thinking", "redacted_thinking", "tool_use", "tool_reference"}
SMALLEST_THINKING_BUDGET = 1024
# For each type of delta, the field that contains its text. The block uses the same field name.
FRAGMENTS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


def request(conversation: Conversation, effort: str, long_cache: bool) -> Json:
    marker = {"type": "ephemeral", "ttl": "1h"} if long_cache else {"type": "ephemeral"}
    messages = [_without_other_formats(message) for message in conversation.messages]
    # The cache looks back only 20 blocks, so mark where the last request ended as well. A marker
    # on the whole request would be shorter, but Bedrock and some gateways do not take one.
    for end in range(len(messages))[::-2][:2]:
        *earlier, last = messages[end]["content"]
        messages[end] = {"role": "user", "content": [*earlier, last | {"cache_control": marker}]}
    return {
        "system": [{"type": "text", "text": conversation.prompt.system, "cache_control": marker}],
        "tools": conversation.prompt.tools,
        "messages": messages,
        "stream": True,
        **({"output_config": {"effort": effort}} if effort else {}),
    }


def _without_other_formats(message: Json) -> Json:
    """Return a message without what other wire formats stored in it before `api` was changed."""
    if message["role"] == "user":
        return message
    blocks = [
        only({"type", "text"}, block) if "phase" in block else block
        for block in filter(_can_be_resent, message["content"])
        if block["type"] != ATTACHED
    ]
    return message | {"content": blocks or [NO_REPLY]}


def allowed(body: Json) -> Json:
    kept = _with_priced_cache(only(FIELDS, body))
    kept["messages"] = [m | {"content": _allowed_content(m["content"])} for m in body["messages"]]
    if "system" in kept:
        kept["system"] = _allowed_content(kept["system"])
    if "tools" in kept:
        kept["tools"] = [_with_priced_cache(t) for t in kept["tools"] if _runs_locally(t)]
    # Keep only thinking edits: compaction is a second call, and cleared tool results could return.
    edits = kept.pop("context_management", {}).get("edits", [])
    if edits := [edit for edit in edits if edit["type"].startswith("clear_thinking")]:
        kept["context_management"] = {"edits": edits}
    return kept


def _runs_locally(tool: Json) -> bool:
    return tool.get("type") in (None, "custom")


def _allowed_content(content: str | list[Json]) -> str | list[Json]:
    return content if isinstance(content, str) else [_allowed_block(block) for block in content]


def _with_priced_cache(part: Json) -> Json:
    """Replace a cache lifetime that has no known price with the default lifetime."""
    if (part.get("cache_control") or {}).get("ttl") in (None, "5m", "1h"):
        return part
    return part | {"cache_control": {"type": "ephemeral"}}


def _allowed_block(block: Json) -> Json:
    match block := _with_priced_cache(block):
        case {"type": "tool_result", "content": str() | list() as content}:
            return block | {"content": _allowed_content(content)}
        case {"type": "tool_result"} | {"type": "image", "source": {"type": "base64"}}:
            return block
        case {"type": "tool_addition" | "tool_removal", "tool": {"type": "tool_reference"}}:
            return block
        case {"type": "tool_addition", "tool": {"definition": tool}} if _runs_locally(tool):
            return block
        case {"type": kind} if kind in PLAIN_BLOCKS:
            return block
    return {"type": "text", "text": REMOVED}


def parts(body: Json) -> Iterable[Part]:
    yield Part(only(SETTINGS, body))
    for tool in body.get("tools", []):
        yield Part(_unmarked(tool), is_deferred=bool(tool.get("defer_loading")))
    yield from _parts_of(body.get("system", []))
    for message in body["messages"]:
        yield Part({name: value for name, value in message.items() if name != "content"})
        yield from _parts_of(message["content"])


def _parts_of(content: str | list[Json]) -> Iterator[Part]:
    for block in as_parts(content):
        if block["type"] == "tool_result":
            yield Part(block["tool_use_id"])
            yield from _parts_of(block.get("content") or [])
        elif block["type"] == "image":
            yield Part(block["source"], images=1)
        else:
            yield Part(_unmarked(block))


def _unmarked(block: Json) -> Json:
    """Return a block without its cache marker, which moves from one request to the next."""
    return {name: block[name] for name in sorted(block) if name != "cache_control"}


def has_tools(body: Json) -> bool:
    return bool(body.get("tools"))


def results(body: Json) -> dict[str, tuple[str, bool]]:
    contents = (m["content"] for m in body["messages"] if isinstance(m["content"], list))
    return {
        block["tool_use_id"]: (text_of(block.get("content")), bool(block.get("is_error")))
        for content in contents
        for block in content
        if block["type"] == "tool_result"
    }


def limit_asked(body: Json) -> int | None:
    return body.get("max_tokens")


def limited(body: Json, max_tokens: int) -> Json:
    body = body | {"max_tokens": max_tokens}
    # Older models take a budget for thinking, which must be less than the limit.
    if body.get("thinking", {}).get("budget_tokens", 0) >= max_tokens:
        thinking = body.pop("thinking") | {"budget_tokens": max_tokens // 2}
        if thinking["budget_tokens"] >= SMALLEST_THINKING_BUDGET:
            body["thinking"] = thinking
        else:
            body.pop("context_management", None)  # the API refuses it when thinking is off
    return body


def adapted(body: Json, price: Price) -> Json:
    if price.maker:
        return body
    messages = (half for message in body["messages"] for half in _results_apart(message))
    filler = {"role": "assistant", "content": [{"type": "text", "text": FILLER}]}
    return body | {"messages": in_strict_order(messages, _is_result, "text", filler)}


def _results_apart(message: Json) -> Iterator[Json]:
    """Yield a message's tool results as one message, and what follows them as another."""
    blocks = as_parts(message["content"])
    count = sum(block["type"] == "tool_result" for block in blocks)
    for half in filter(None, [blocks[:count], blocks[count:]]):
        yield {"role": message["role"], "content": half}


def _is_result(message: Json) -> bool:
    return bool(message["content"][0]["type"] == "tool_result")


def send(client: Any, body: Json, headers: Mapping[str, str]) -> Sent:
    betas = headers.get("anthropic-beta")
    # Sent as bytes, since `messages.create` would copy the whole conversation on every turn.
    content = json.dumps(body, ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode()
    options = {"headers": {"anthropic-beta": betas} if betas else {}}
    return closing(
        client.post(ROUTE, cast_to=httpx2.Response, content=content, options=options, stream=True)
    )


def reader() -> "StreamedMessage":
    return StreamedMessage()


@dataclass
class StreamedMessage:
    usage: ContentBlock = field(default_factory=dict)
    stop_reason: str | None = None
    is_complete: bool = False
    written: int = 0
    _blocks: dict[int, ContentBlock] = field(default_factory=dict)
    _fragments: dict[tuple[int, str], list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, event: Json) -> None:
        match event.get("type", "error"):
            case "message_start":
                # This event's output count is provisional, so it must never be billed.
                self.usage = (event["message"].get("usage") or {}) | {"output_tokens": None}
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "content_block_delta" if name := FRAGMENTS.get(event["delta"]["type"]):
                self._fragments[event["index"], name].append(event["delta"][name])
                self.written += len(event["delta"][name])
            case "message_delta":
                self.stop_reason = event["delta"]["stop_reason"]
                usage = event.get("usage") or {}
                self.usage |= {name: n for name, n in usage.items() if n is not None}
            case "message_stop":
                self.is_complete = self.stop_reason is not None
            case "error":
                raise ErrorEvent(event.get("error", event))

    def add_whole(self, body: Json) -> None:
        self._blocks = dict(enumerate(body["content"]))
        self.usage, self.stop_reason = body.get("usage") or {}, body["stop_reason"]
        self.is_complete = self.stop_reason is not None

    def blocks(self) -> list[ContentBlock]:
        """Return the reply's blocks, except those that the API would refuse in a later request."""
        blocks = {i: {k: v for k, v in b.items() if v is not None} for i, b in self._blocks.items()}
        for (index, name), fragments in self._fragments.items():
            text = "".join(fragments)
            if name != "partial_json":
                blocks[index][name] = blocks[index].get(name, "") + text
            elif text:  # a cut-off input is stored too, but the loop never runs it
                is_cut = self.stop_reason != "tool_use"
                blocks[index]["input"] = dict(from_json(text, allow_partial=is_cut))
        return list(filter(_can_be_resent, blocks.values()))

    def tokens(self, long_cache: bool, output: int | None = None) -> TokenUsage | None:
        usage = self.usage
        plain, output = usage.get("input_tokens") or 0, output or usage.get("output_tokens")
        read = usage.get("cache_read_input_tokens") or 0
        written = usage.get("cache_creation_input_tokens") or 0
        if output is None or not plain + read + written:
            return None
        written_long = written if long_cache else 0
        if by_lifetime := usage.get("cache_creation"):
            written_long = min(written, by_lifetime["ephemeral_1h_input_tokens"])
        return TokenUsage(
            plain=plain,
            read=read,
            written=written,
            written_long=written_long,
            output=output,
            region=usage.get("inference_geo"),
            tier=usage.get("speed"),
            web_searches=(usage.get("server_tool_use") or {}).get("web_search_requests") or 0,
            stated_cost=stated_cost(usage),
        )


def _can_be_resent(block: ContentBlock) -> bool:
    if block["type"] == "text":
        return bool(block["text"].strip())
    return block["type"] != "thinking" or bool(block.get("signature"))
