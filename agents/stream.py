"""Folding a streamed reply into a message.

The SDK's own helper hides pings, so no deadline or cancellation can be checked while the model is
silent, and it parses a tool's input again at every fragment.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from pydantic_core import from_json

from agents.journal import ContentBlock

# The field of a delta that holds its text, which is also the field of the block that it adds to.
FRAGMENTS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


@dataclass
class StreamedMessage:
    usage: ContentBlock = field(default_factory=dict)
    stop_reason: str | None = None
    is_complete: bool = False
    _blocks: dict[int, ContentBlock] = field(default_factory=dict)
    _fragments: dict[tuple[int, str], list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, event: ContentBlock) -> None:
        match event["type"]:
            case "message_start":
                self.usage = event["message"]["usage"]
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "content_block_delta" if name := FRAGMENTS.get(event["delta"]["type"]):
                self._fragments[event["index"], name].append(event["delta"][name])
            case "message_delta":
                self.stop_reason = event["delta"]["stop_reason"]
                self.usage |= {name: n for name, n in event["usage"].items() if n is not None}
            case "message_stop":
                self.is_complete = self.stop_reason is not None

    def blocks(self) -> list[ContentBlock]:
        """The reply's blocks, without those that the API would refuse in a later request."""
        blocks = {i: {k: v for k, v in b.items() if v is not None} for i, b in self._blocks.items()}
        for (index, name), fragments in self._fragments.items():
            text = "".join(fragments)
            if name != "partial_json":
                blocks[index][name] = blocks[index].get(name, "") + text
            elif text:  # a cut-off input is stored too, but the loop never runs it
                is_cut = self.stop_reason != "tool_use"
                blocks[index]["input"] = dict(from_json(text, allow_partial=is_cut))
        return list(filter(_is_whole, blocks.values()))


def _is_whole(block: ContentBlock) -> bool:
    if block["type"] == "text":
        return bool(block["text"].strip())
    return block["type"] != "thinking" or bool(block.get("signature"))
