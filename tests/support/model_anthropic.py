"""The Messages API, for the stand-in: what it rejects, and how it counts, caches and replies."""

import hashlib
import json
import re
import time
import uuid

from tests.support.model_rules import EFFORTS, SHORTEST_CACHED, blocks_of, check, event
from tests.support.replies import OVERLOADED
from tests.support.servers import API_KEY

FIELDS = {"model", "max_tokens", "messages", "system", "tools", "stream", "cache_control"}
FIELDS |= {"output_config", "thinking", "context_management", "metadata", "tool_choice"}
FIELDS |= {"temperature"}
LOOKBACK = 20


class MessagesPrompt:
    """A Messages request as a list of blocks, each with a running token count and hash."""

    ROUTE = "/v1/messages"
    KEY = API_KEY
    TOO_LONG = None

    def __init__(self, body):
        self.body = body
        rows = [("tool", tool) for tool in body.get("tools", [])]
        rows += [("system", block) for block in blocks_of(body.get("system", []))]
        rows += [(m["role"], block) for m in body["messages"] for block in blocks_of(m["content"])]
        self.rows, self.hashes, self.counts, self.markers = rows, [], [], {}
        digest, tokens = hashlib.sha256(body["model"].encode()), 0
        for position, (role, block) in enumerate(rows):
            if "cache_control" in block:
                self.markers[position] = block["cache_control"]
                block = {name: value for name, value in block.items() if name != "cache_control"}
            if block.get("type") == "tool_result":  # text and a list of it are the same prompt
                parts = blocks_of(block["content"])
                if parts and "cache_control" in parts[-1]:
                    self.markers[position] = parts[-1]["cache_control"]
                block = block | {"content": [part.get("text") for part in parts]}
            text = role + json.dumps(dict(sorted(block.items())))
            digest.update(text.encode())
            tokens += -(-len(text) // 4)
            self.hashes.append(digest.hexdigest())
            self.counts.append(tokens)
        if "cache_control" in body:
            self.markers[len(rows) - 1] = body["cache_control"]
        self.tokens = tokens

    @staticmethod
    def error(failure):
        error = {"type": failure.type, "message": failure.message}
        details = {"details": {"error_code": failure.code}} if failure.code else {}
        return {"type": "error", "error": error | details}

    @classmethod
    def error_events(cls, failure):
        yield event("error", **cls.error(failure))

    @property
    def turns(self):
        return [{"role": "system", "content": self.body.get("system", [])}, *self.body["messages"]]

    def validate(self):
        body = self.body
        messages = [message for message in body["messages"] if message["role"] != "system"]
        check(body.keys() <= FIELDS, f"Extra inputs are not permitted: {body.keys() - FIELDS}")
        check(type(body["max_tokens"]) is int and body["max_tokens"] > 0, "max_tokens: invalid")
        check(body.get("output_config", {}).get("effort", "high") in EFFORTS, "effort: invalid")
        thinking = body.get("thinking", {}).get("budget_tokens", 0)
        check(thinking < body["max_tokens"], "max_tokens must be above thinking.budget_tokens.")
        check(messages[0]["role"] == "user", "The first message must be the user's.")
        check(messages[-1]["role"] == "user", "This model does not support prefill.")
        check(len(self.markers) <= 4, "At most 4 blocks may have cache_control.")
        for tool in body.get("tools", []):
            check(re.fullmatch(r"[\w-]{1,128}", tool["name"]), "tools: invalid name")
            check(tool["input_schema"]["type"] == "object", "tools: invalid input_schema")
        for position, (_, block) in enumerate(self.rows):
            check(None not in block.values(), "A block contains a null.")
            if block.get("type") == "text":
                check(block["text"].strip(), "Text blocks must contain more than whitespace.")
            if block.get("type") == "thinking":
                bound = block["signature"] == self.hashes[position - 1]
                check(bound, "Invalid signature: what precedes a thinking block was changed.")
        asked = []
        for message in messages:
            blocks = blocks_of(message["content"])
            check(blocks, "A message must have content.")
            answered = [block.get("tool_use_id") for block in blocks]
            check(
                {*answered[: len(asked)]} == {*asked}, "Each tool_use needs its tool_result first."
            )
            check(not any(answered[len(asked) :]), "A tool_result has no tool_use.")
            asked = [block["id"] for block in blocks if block["type"] == "tool_use"]

    def usage(self, cache):
        """Return the input usage, and update `cache`, which maps a prefix's hash to its expiry and
        creation times."""
        now, read, cached, life = time.monotonic(), 0, 0, 300
        for position, marker in sorted(self.markers.items()):
            if self.counts[position] < SHORTEST_CACHED:
                continue
            life = 3600 if marker.get("ttl") == "1h" else 300
            for earlier in range(max(0, position - LOOKBACK + 1), position + 1):
                expiry, born = cache.get(self.hashes[earlier], (0, now))
                if expiry > now > born:
                    read = max(read, self.counts[earlier])
            cache[self.hashes[position]] = (now + life, now)
            cached = self.counts[position]
        written = cached - read
        return {
            "input_tokens": self.tokens - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "cache_creation": {
                "ephemeral_5m_input_tokens": written * (life == 300),
                "ephemeral_1h_input_tokens": written * (life == 3600),
            },
        }

    def reply(self, turn, server):
        """Return the complete reply, and its token counts in the order of `RATES`."""
        content = [
            {"type": "thinking", "thinking": "Hm.", "signature": self.hashes[-1]}
        ] * server.thinks
        content += [{"type": "text", "text": turn.text}] if turn.text else []
        content += [
            {
                "type": "tool_use",
                "id": f"toolu_{uuid.uuid4().hex[:24]}",
                "name": name,
                "input": args,
            }
            for name, args in turn.calls
        ]
        wanted = turn.output_tokens or len(json.dumps(content)) // 4
        output = min(wanted, self.body["max_tokens"])
        stop = turn.stop or ("tool_use" if turn.calls else "end_turn")
        usage = self.usage(server.cache) | {"output_tokens": output, "service_tier": "standard"}
        usage |= {"inference_geo": server.region, "speed": server.speed}
        message = {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": self.body["model"],
            "content": content,
            "stop_reason": "max_tokens" if output < wanted else stop,
            "stop_sequence": None,
            "usage": usage if turn.has_usage else {},
        }
        counts = [usage["input_tokens"], usage["cache_read_input_tokens"]]
        return message, [*counts, *usage["cache_creation"].values(), output]

    def events(self, message, cut):
        usage = message["usage"]
        start = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
        yield event("message_start", message=message | start)
        for index, block in enumerate(message["content"]):
            if block["type"] == "tool_use":
                whole = json.dumps(block["input"])
                sent = whole[: len(whole) * 3 // 4] if cut else whole
                empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": sent}]
            else:
                names = [name for name in block if name != "type"]
                empty = dict.fromkeys(names, "")
                deltas = [{"type": f"{name}_delta", name: block[name]} for name in names]
            yield event("content_block_start", index=index, content_block=block | empty)
            yield from (event("content_block_delta", index=index, delta=delta) for delta in deltas)
            if cut and block["type"] == "tool_use":
                if cut == "overload":
                    yield event("error", **self.error(OVERLOADED))
                return
            yield event("content_block_stop", index=index)
        delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        counted = usage and {"output_tokens": usage["output_tokens"]}
        yield event("message_delta", delta=delta, usage=counted)
        yield event("message_stop")
