"""OpenAI's two formats, for the stand-in: what they reject, and how they count, cache and reply."""

import hashlib
import json
import math
import re
import uuid

from tests.support.model_rules import EFFORTS, SHORTEST_CACHED, check, event
from tests.support.servers import OPENAI_KEY

CACHE_STEP = 128  # tokens
HIDDEN_REASONING = 40  # tokens that are billed as output, and never shown
SERVER_ERROR = {"type": "server_error", "code": "server_error", "message": "The server failed."}


def _text_of(content):
    if isinstance(content, list):
        return "\n".join(piece.get("text", "") for piece in content)
    return content or ""


def _said(role, content):
    return {"role": role, "content": [{"type": "text", "text": _text_of(content)}]}


def _result(content):
    return {"role": "user", "content": [{"type": "tool_result", "content": _text_of(content)}]}


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


class OpenAIPrompt:
    KEY = OPENAI_KEY
    TOO_LONG = "context_length_exceeded"

    def __init__(self, body, rows):
        self.body, self.hashes, self.counts = body, [], []
        digest, self.tokens = hashlib.sha256(body["model"].encode()), 0
        for text in map(json.dumps, [*body.get("tools", []), *rows]):
            digest.update(text.encode())
            self.tokens += -(-len(text) // 4)
            self.hashes.append(digest.hexdigest())
            self.counts.append(self.tokens)

    @staticmethod
    def error(failure):
        return {"error": {"type": failure.type, "message": failure.message, "code": failure.code}}

    @property
    def turns(self):
        """The conversation in the Messages API's form, with a role's adjacent messages joined."""
        turns = []
        for turn in self._turns():
            if turns and turns[-1]["role"] == turn["role"]:
                turns[-1]["content"] += turn["content"]
            else:
                turns.append(turn)
        return turns

    def validate(self):
        unknown = self.body.keys() - self.FIELDS
        check(not unknown, f"Unknown parameter: {unknown}")
        check(self.effort in (None, "none", "minimal", *EFFORTS), "effort: invalid")
        check(type(self.max_tokens) is int and self.max_tokens >= 16, "The limit is below 16.")
        for function in self._functions():
            check(re.fullmatch(r"[\w-]{1,64}", function["name"]), "tools: invalid name")
            check(function["parameters"]["type"] == "object", "tools: invalid parameters")
        self._validate_conversation()

    def reply(self, turn, server):
        """Return the complete reply, and its token counts in the order of `RATES`."""
        thought = HIDDEN_REASONING * server.thinks
        wanted = turn.output_tokens or len(json.dumps([turn.text, turn.calls])) // 4 + thought
        output = min(wanted, self.max_tokens)
        known = (n for key, n in zip(self.hashes, self.counts, strict=True) if key in server.cache)
        read = max(known, default=0) // CACHE_STEP * CACHE_STEP
        read *= read >= SHORTEST_CACHED
        server.cache.update(dict.fromkeys(self.hashes))
        self.tokens = min(self.tokens + server.added_prompt, server.truncates_at or math.inf)
        output += server.unlimited_reasoning
        prompt_name, output_name = self.COUNTS
        usage = {
            prompt_name: self.tokens,
            f"{prompt_name}_details": {"cached_tokens": read},
            output_name: output,
            f"{output_name}_details": {"reasoning_tokens": min(thought, output)},
            "total_tokens": self.tokens + output,
        }
        whole = self._whole(turn, "max_tokens" if output < wanted else turn.stop, server.thinks)
        whole |= {"model": self.body["model"], "usage": usage if turn.has_usage else None}
        tier = self.body.get("service_tier", server.default_tier)
        whole["service_tier"] = "priority" if server.speed == "fast" else tier
        return whole, [self.tokens - read, read, 0, 0, output]


class ChatPrompt(OpenAIPrompt):
    """A Chat Completions request. Non-OpenAI models send `reasoning_content` and need it back."""

    ROUTE = "/v1/chat/completions"
    COUNTS = ("prompt_tokens", "completion_tokens")
    FIELDS = {"model", "messages", "tools", "tool_choice", "parallel_tool_calls", "stream"}
    FIELDS |= {"stream_options", "max_tokens", "max_completion_tokens", "reasoning_effort"}
    FIELDS |= {"prompt_cache_key", "temperature", "top_p", "verbosity", "service_tier"}

    def __init__(self, body):
        super().__init__(body, body["messages"])
        self.is_openais = body["model"].startswith("gpt-")
        # Other servers ignore the newer name, and then have no limit.
        limit = "max_completion_tokens" if self.is_openais else "max_tokens"
        self.max_tokens, self.effort = body.get(limit, 128_000), body.get("reasoning_effort")

    @classmethod
    def error_events(cls, failure):
        yield f"data: {json.dumps(cls.error(failure))}\n\n".encode()

    def _functions(self):
        return [tool["function"] for tool in self.body.get("tools", [])]

    def _turns(self):
        for message in self.body["messages"]:
            role, content = message["role"], message.get("content")
            yield _result(content) if role == "tool" else _said(role, content)

    def _validate_conversation(self):
        body, asked = self.body, []
        check(not (self.is_openais and "max_tokens" in body), "Use max_completion_tokens.")
        check(body.get("stream") or "stream_options" not in body, "stream_options needs stream.")
        check(body.get("tools") != [], "tools: the list is empty")
        for message in body["messages"]:
            if message["role"] == "tool":
                check(message["tool_call_id"] in asked, "A tool message answers no tool call.")
                asked.remove(message["tool_call_id"])
                continue
            check(not asked, "Each tool call needs its tool message first.")
            check(message["role"] in ("system", "developer", "user", "assistant"), "role: invalid")
            calls = message.get("tool_calls", [])
            check(all(isinstance(c["function"]["arguments"], str) for c in calls), "arguments")
            lost = [c for c in calls if c["id"].startswith("thought_")]
            check(not lost or message.get("reasoning_content"), "reasoning_content is missing.")
            asked = [call["id"] for call in calls]
        check(not asked, "Each tool call needs its tool message.")

    def _whole(self, turn, stop, thinks):
        message = {"role": "assistant", "content": turn.text or None}
        if shows_thought := thinks and not self.is_openais:
            message["reasoning_content"] = "Hm."
        for name, arguments in turn.calls:
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"id": _new_id("thought" if shows_thought else "call"), "type": "function"}
            message.setdefault("tool_calls", []).append(call | {"function": function})
        usual = "tool_calls" if turn.calls else "stop"
        reason = {"max_tokens": "length", "refusal": "content_filter"}.get(stop, usual)
        choices = [{"index": 0, "message": message, "finish_reason": reason}]
        return {"id": _new_id("chatcmpl"), "object": "chat.completion", "choices": choices}

    def events(self, whole, cut):
        def data(content):
            return f"data: {json.dumps(content)}\n\n".encode()

        def chunk(delta, reason=None):
            choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
            return data(head | {"choices": choices, "usage": None})

        head = whole | {"object": "chat.completion.chunk", "created": 0}
        [choice] = whole["choices"]
        message = choice["message"]
        yield chunk({"role": "assistant", "content": ""})
        for name in ("reasoning_content", "content"):
            yield from (chunk({name: half}) for half in _halves(message.get(name) or "") if half)
        for index, call in enumerate(message.get("tool_calls", [])):
            first, rest = _halves(call["function"]["arguments"])
            begun = {"index": index, "function": call["function"] | {"arguments": first}}
            yield chunk({"tool_calls": [call | begun]})
            if cut:
                yield from [data({"error": SERVER_ERROR})] * (cut == "overload")
                return
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": rest}}]})
        yield chunk({}, choice["finish_reason"])
        if whole["usage"] and self.body.get("stream_options", {}).get("include_usage"):
            yield data(head | {"choices": []})
        yield b"data: [DONE]\n\n"


class ResponsesPrompt(OpenAIPrompt):
    ROUTE = "/v1/responses"
    COUNTS = ("input_tokens", "output_tokens")
    FIELDS = {"model", "instructions", "input", "tools", "tool_choice", "parallel_tool_calls"}
    FIELDS |= {"stream", "store", "include", "max_output_tokens", "reasoning", "text"}
    FIELDS |= {"prompt_cache_key", "temperature", "top_p", "service_tier"}

    def __init__(self, body):
        super().__init__(body, [body.get("instructions"), *body["input"]])
        self.max_tokens = body.get("max_output_tokens", 128_000)
        self.effort = body.get("reasoning", {}).get("effort")

    @staticmethod
    def error_events(failure):
        begun = {"id": _new_id("resp"), "status": "in_progress", "output": [], "usage": None}
        yield event("response.created", response=begun)
        error = {"code": failure.code, "message": failure.message}
        yield event("response.failed", response=begun | {"status": "failed", "error": error})

    def _functions(self):
        return [tool for tool in self.body.get("tools", []) if tool["type"] == "function"]

    def _turns(self):
        yield _said("system", self.body.get("instructions"))
        for item in self.body["input"]:
            if "output" in item:
                yield _result(item["output"])
            else:
                yield _said(item.get("role", "assistant"), item.get("content"))

    def _validate_conversation(self):
        items, asked, thoughts = self.body["input"], [], set()
        hosted = {tool["type"] for tool in self.body.get("tools", [])}
        hosted -= {"function", "custom", "namespace", "tool_search"}
        check(not hosted, f"These would run on the server, at a price: {hosted}")
        for item, following in zip(items, [*items[1:], {"role": "user"}], strict=True):
            kind = item.get("type", "message")
            if kind == "reasoning":
                thoughts.add(sealed := item.get("encrypted_content"))
                check(sealed, "The item was not found: nothing is stored when `store` is false.")
                check(isinstance(item["summary"], list), "summary: invalid")
                check(following.get("role") != "user", "Reasoning lacks the item that followed it.")
            elif kind.endswith("_call"):
                asked.append(call := item["call_id"])
                thought = call.partition("-")[2]
                check(not thought or thought in thoughts, "A call lacks its reasoning item.")
            elif kind.endswith("_output"):
                check(item["call_id"] in asked, "No tool call was found for an output.")
                asked.remove(item["call_id"])
            elif kind == "message" and isinstance(item["content"], list):
                side = "output_" if item["role"] == "assistant" else "input_"
                check(all(p["type"].startswith(side) for p in item["content"]), "content: invalid")
        check(not asked, "No output was found for a tool call.")

    def _whole(self, turn, stop, thinks):
        items, after_thought = [], ""
        if thinks:
            summary = [{"type": "summary_text", "text": "Hm."}]
            items.append({"type": "reasoning", "id": _new_id("rs"), "summary": summary})
            if "reasoning.encrypted_content" in self.body.get("include", []):
                items[0]["encrypted_content"] = _new_id("sealed")
            after_thought = f"-{items[0].get('encrypted_content')}"
        if turn.text:
            content = [{"type": "output_text", "text": turn.text, "annotations": []}]
            message = {"type": "message", "id": _new_id("msg"), "role": "assistant"}
            items.append(message | {"status": "completed", "content": content})
        for name, arguments in turn.calls:
            call = {"id": _new_id("fc"), "call_id": _new_id("call") + after_thought, "name": name}
            call["status"] = "completed"
            if "." in name:
                call["namespace"], call["name"] = name.split(".")
            if isinstance(arguments, str):  # for a tool that takes free text
                items.append(call | {"type": "custom_tool_call", "input": arguments})
            else:
                items.append(call | {"type": "function_call", "arguments": json.dumps(arguments)})
        reason = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}.get(stop)
        return {
            "id": _new_id("resp"),
            "object": "response",
            "created_at": 0,
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "output": items,
        }

    def events(self, whole, cut):
        begun = whole | {"status": "in_progress", "output": [], "usage": None}
        yield event("response.created", response=begun)
        for index, item in enumerate(whole["output"]):
            place = {"output_index": index, "item_id": item["id"]}
            empty = {"message": {"content": []}, "function_call": {"arguments": ""}}
            added = item | empty.get(item["type"], {})
            yield event("response.output_item.added", output_index=index, item=added)
            if item["type"] == "message":
                text = item["content"][0]["text"]
                yield event("response.output_text.delta", **place, content_index=0, delta=text)
            if item["type"] == "function_call":
                for half in _halves(item["arguments"]):
                    yield event("response.function_call_arguments.delta", **place, delta=half)
                    if cut:
                        failed = begun | {"status": "failed", "error": SERVER_ERROR}
                        yield from [event("response.failed", response=failed)] * (cut == "overload")
                        return
            yield event("response.output_item.done", output_index=index, item=item)
        yield event(f"response.{whole['status']}", response=whole)
