"""What the Messages API rejects, and how it counts and caches tokens, by its documentation."""

import hashlib
import json
import re
import time

FIELDS = {
    "model",
    "max_tokens",
    "messages",
    "system",
    "tools",
    "stream",
    "cache_control",
    "output_config",
}
EFFORTS = ("low", "medium", "high", "xhigh", "max")
LOOKBACK, SHORTEST_CACHED = 20, 1024


class Rejected(Exception):
    pass


def _check(holds, message):
    if not holds:
        raise Rejected(message)


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class Prompt:
    """The request as a row of blocks, each with the token count and the hash of all up to it."""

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
                block = block | {"content": [part["text"] for part in parts]}
            text = role + json.dumps(dict(sorted(block.items())))
            digest.update(text.encode())
            tokens += -(-len(text) // 4)
            self.hashes.append(digest.hexdigest())
            self.counts.append(tokens)
        if "cache_control" in body:
            self.markers[len(rows) - 1] = body["cache_control"]
        self.tokens = tokens

    def validate(self):
        body, messages = self.body, self.body["messages"]
        _check(body.keys() <= FIELDS, f"Extra inputs are not permitted: {body.keys() - FIELDS}")
        _check(type(body["max_tokens"]) is int and body["max_tokens"] > 0, "max_tokens: invalid")
        _check(body.get("output_config", {}).get("effort", "high") in EFFORTS, "effort: invalid")
        _check(messages[0]["role"] == "user", "The first message must be the user's.")
        _check(messages[-1]["role"] == "user", "This model does not support prefill.")
        _check(len(self.markers) <= 4, "At most 4 blocks may have cache_control.")
        for tool in body.get("tools", []):
            _check(re.fullmatch(r"[\w-]{1,128}", tool["name"]), "tools: invalid name")
            _check(tool["input_schema"]["type"] == "object", "tools: invalid input_schema")
        for position, (_, block) in enumerate(self.rows):
            _check(None not in block.values(), "A block holds a null.")
            if block.get("type") == "text":
                _check(block["text"].strip(), "Text blocks must hold more than whitespace.")
            if block.get("type") == "thinking":
                bound = block["signature"] == self.hashes[position - 1]
                _check(bound, "Invalid signature: what precedes a thinking block was changed.")
        asked = []
        for message in messages:
            blocks = blocks_of(message["content"])
            _check(blocks, "A message must have content.")
            answered = [block.get("tool_use_id") for block in blocks]
            _check(answered[: len(asked)] == asked, "Each tool_use needs its tool_result first.")
            _check(not any(answered[len(asked) :]), "A tool_result has no tool_use.")
            asked = [block["id"] for block in blocks if block["type"] == "tool_use"]

    def usage(self, cache):
        """`cache` maps a prefix's hash to its expiry and life, and is updated."""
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
