"""The wire format of OpenAI's Chat Completions, which most other servers support too."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from agents.conversation import Conversation
from agents.journal import ContentBlock
from agents.models import attachments
from agents.models import openai_shared as shared
from agents.models.endpoints import Sdk
from agents.models.names import SERVED_BY_OPENAI
from agents.models.prices import Price, TokenUsage
from agents.models.templates import FILLER, as_parts, in_strict_order
from agents.models.wire import REMOVED, ErrorEvent, Json, Sent, only, text_of
from agents.prompt_size import Part

SDK: Sdk = "openai"
ROUTE = "/v1/chat/completions"
IMAGE_TOKENS = shared.MOST_IMAGE_TOKENS

SETTINGS = {"reasoning_effort", "response_format", "tool_choice", "parallel_tool_calls"}
FIELDS = SETTINGS | {"model", "messages", "tools", "stream", "prompt_cache_key", "verbosity"}
FIELDS |= {"frequency_penalty", "presence_penalty", "seed", "stop", "temperature", "top_p"}
REASONING = ("reasoning_content", "reasoning")  # other servers' additions to the format
MESSAGE_FIELDS = {"role", "name", "content", "refusal", "tool_calls", "tool_call_id", *REASONING}
STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}
WITH_USAGE = {"stream_options": {"include_usage": True}}


def request(conversation: Conversation, effort: str, long_cache: bool) -> Json:
    prompt = conversation.prompt
    messages = [{"role": "system", "content": prompt.system}]
    for message in conversation.messages:
        convert = _from_user if message["role"] == "user" else _from_assistant
        messages += convert(message["content"])
    tools = [{"type": "function", "function": shared.function_of(tool)} for tool in prompt.tools]
    optional = {"tools": tools, "reasoning_effort": effort}
    given = {name: value for name, value in optional.items() if value}
    return {"messages": messages, "stream": True, **WITH_USAGE, **given}


def _from_user(blocks: list[ContentBlock]) -> Iterator[Json]:
    for block in blocks:
        if block["type"] == "tool_result":
            text = shared.result_text(block)
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text}
    if texts := [block["text"] for block in blocks if block["type"] == "text"]:
        yield {"role": "user", "content": "\n\n".join(texts)}


def _from_assistant(blocks: list[ContentBlock]) -> Iterator[Json]:
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    message: Json = {"role": "assistant", "content": "\n".join(texts)}
    for block in blocks:
        if block["type"] == "thinking" and "field" in block:
            message[block["field"]] = block["thinking"]
        elif block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": json.dumps(block["input"])}
            call = {"id": block["id"], "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
    yield attachments.attach(message, blocks)


def allowed(body: Json) -> Json:
    shared.check_model(body)
    kept = only(FIELDS, body) | {"messages": list(map(_allowed_message, body["messages"]))}
    if tools := [tool for tool in kept.pop("tools", []) if tool["type"] in ("function", "custom")]:
        kept["tools"] = list(map(shared.unmarked, tools))
    return kept | WITH_USAGE if kept.get("stream") else kept


def _allowed_message(message: Json) -> Json:
    kept = only(MESSAGE_FIELDS, message)
    if isinstance(kept.get("content"), list):
        kept["content"] = list(map(_allowed_piece, kept["content"]))
    return kept


def _allowed_piece(piece: Json) -> Json:
    match piece:
        case {"type": "text" | "refusal"}:
            return only({"type", "text", "refusal"}, piece)
        case {"type": "image_url", "image_url": {"url": str(url)}} if url.startswith("data:"):
            return shared.unmarked(piece)
    return {"type": "text", "text": REMOVED}


def parts(body: Json) -> Iterable[Part]:
    yield Part(only(SETTINGS, body))
    yield from map(Part, body.get("tools", []))
    for message in body["messages"]:
        yield from shared.parts_of(message, "content")


def has_tools(body: Json) -> bool:
    return bool(body.get("tools"))


def results(body: Json) -> dict[str, tuple[str, bool]]:
    answers = (message for message in body["messages"] if message["role"] == "tool")
    return {m["tool_call_id"]: (text_of(m.get("content")), False) for m in answers}


def limit_asked(body: Json) -> int | None:
    return body.get("max_completion_tokens") or body.get("max_tokens")


def limited(body: Json, max_tokens: int) -> Json:
    # OpenAI refuses the older name. Many other servers ignore the newer one, and so have no limit.
    name = "max_completion_tokens" if SERVED_BY_OPENAI.match(body["model"]) else "max_tokens"
    return body | {name: max_tokens}


def adapted(body: Json, price: Price) -> Json:
    messages = body["messages"]
    if not price.maker:
        filler = {"role": "assistant", "content": FILLER}
        messages = in_strict_order(messages, lambda each: each["role"] == "tool", "text", filler)
    return body | {"messages": _marked(messages) if price.needs_cache_markers else messages}


def _marked(messages: list[Json]) -> list[Json]:
    """Ask a gateway to cache the system prompt, the last request and this one."""
    replies = [place for place, each in enumerate(messages) if each["role"] == "assistant"]
    marked = list(messages)
    for place in {0, len(messages) - 1, *(reply - 1 for reply in replies[-1:])}:
        if content := messages[place].get("content"):
            *earlier, last = as_parts(content)
            last = last | {"cache_control": {"type": "ephemeral"}}
            marked[place] = messages[place] | {"content": [*earlier, last]}
    return marked


def send(client: Any, body: Json, headers: Mapping[str, str]) -> Sent:
    completions = client.chat.completions.with_streaming_response
    return shared.at_standard_tier(
        lambda sent: completions.create(model=sent["model"], messages=[], extra_body=sent),
        body,
        str(client.base_url),
    )


def reader() -> "Completion":
    return Completion()


class Completion:
    def __init__(self) -> None:
        self.is_complete = False
        self.stop_reason: str | None = None
        self.written = 0
        self._usage: Json = {}
        self._tier: str | None = None
        self._texts: dict[str, list[str]] = defaultdict(list)  # by the field that they came in
        self._calls: list[Json] = []
        self._open_calls: dict[object, Json] = {}  # by their index in the stream
        self._attached: Json = {}

    def add(self, event: Json) -> None:
        self._usage = event.get("usage") or self._usage
        if error := event.get("error"):
            raise ErrorEvent(error if isinstance(error, dict) else {"message": error})
        self._tier = event.get("service_tier") or self._tier
        for choice in event.get("choices") or []:
            self._add_message(choice.get("delta") or choice.get("message") or {})
            if reason := choice.get("finish_reason"):
                self._finish(reason)

    def add_whole(self, body: Json) -> None:
        self.add(body)

    def _add_message(self, message: Json) -> None:
        for name in (*REASONING, "content", "refusal"):
            if text := message.get(name):
                self._texts[name].append(text)
                self.written += len(text)
        attachments.collect(self._attached, message)
        for piece in message.get("tool_calls") or []:
            self._add_to_call(piece)

    def _add_to_call(self, piece: Json) -> None:
        function, index = piece.get("function") or {}, piece.get("index")
        call = self._open_calls.get(index)
        # Gemini gives each of its calls the same index, or none.
        is_another = index is None or (call and piece.get("id") not in (None, "", call["id"]))
        if call is None or (function.get("name") and is_another):
            call = {"id": f"call_{len(self._calls)}", "name": "", "json": "", "attached": {}}
            self._open_calls[index] = call
            self._calls.append(call)
        call["id"] = piece.get("id") or call["id"]
        call["name"] = function.get("name") or call["name"]
        call["json"] += function.get("arguments") or ""
        call["attached"] |= attachments.of_call(piece)
        self.written += len(function.get("arguments") or "")

    def _finish(self, reason: str) -> None:
        if reason == "error":
            raise ErrorEvent({"message": "The server ended the reply with an error."})
        # Some servers say `stop` after a tool call.
        usual = "tool_use" if self._calls else "refusal" if "refusal" in self._texts else "end_turn"
        self.is_complete, self.stop_reason = True, STOP_REASONS.get(reason, usual)

    def blocks(self) -> list[ContentBlock]:
        blocks: list[ContentBlock] = []
        for name, fragments in self._texts.items():
            text = "".join(fragments)
            if name in REASONING:
                blocks.append({"type": "thinking", "thinking": text, "field": name})
            elif text.strip():
                blocks.append({"type": "text", "text": text})
        blocks += [shared.tool_use(call["id"], call["name"], call["json"]) for call in self._calls]
        return blocks + attachments.stored(self._attached, [c["attached"] for c in self._calls])

    def tokens(self, long_cache: bool, output: int | None = None) -> TokenUsage | None:
        output = output or self._usage.get("completion_tokens")
        return shared.token_usage(self._usage, "prompt_tokens", output, self._tier)
