"""Keep what a Chat server attaches to its reply, and return it with that reply in later requests.

Gemini signs its tool calls, and gateways pass on a model's signed reasoning. Each refuses a
conversation that comes back without them.
"""

from collections.abc import Iterable

from agents.journal import ATTACHED, ContentBlock
from agents.models.wire import Json, text_of

# Of a message, only these go back: servers also send fields that they refuse to receive.
OF_A_MESSAGE = ("extra_content", "thought_signature", "reasoning_details", "thinking_blocks")
CALL_FIELDS = ("index", "id", "type", "function")
STREAMED_TEXT = ("text", "summary", "thinking")


def collect(attached: Json, delta: Json) -> None:
    """Add what is attached to one piece of a streamed message."""
    for name in OF_A_MESSAGE:
        match delta.get(name):
            case list(fragments):
                for fragment in fragments:
                    _add_fragment(attached.setdefault(name, []), fragment)
            case value if value:
                attached[name] = value


def _add_fragment(entries: list[Json], fragment: Json) -> None:
    """Join a fragment of reasoning to the entry before it, since a signature is of the whole."""
    last = entries[-1] if entries else {}
    is_same_entry = all(last.get(name) == fragment.get(name) for name in ("type", "index"))
    if not (entries and is_same_entry) or last.get("signature") or last.get("data"):
        entries.append(dict(fragment))
        return
    for name, value in fragment.items():
        if name in STREAMED_TEXT:
            last[name] = (last.get(name) or "") + (value or "")
        elif value:
            last[name] = value


def of_call(piece: Json) -> Json:
    return {name: value for name, value in piece.items() if value and name not in CALL_FIELDS}


def stored(of_message: Json, of_calls: list[Json]) -> list[ContentBlock]:
    """Return the block in which the journal keeps a reply's attachments, if it has any."""
    if not (of_message or any(of_calls)):
        return []
    return [{"type": ATTACHED, "message": of_message, "calls": of_calls}]


def attach(message: Json, blocks: list[ContentBlock]) -> Json:
    """Return a message of the model's with the attachments of the reply that has these blocks."""
    if not (blocks and blocks[-1]["type"] == ATTACHED):
        return message
    message = {**message, **blocks[-1]["message"]}
    if "tool_calls" in message:
        pairs = zip(message["tool_calls"], blocks[-1]["calls"], strict=True)
        message["tool_calls"] = [call | attached for call, attached in pairs]
    return message


def restore(messages: list[Json], replies: Iterable[list[ContentBlock]]) -> list[Json]:
    """Put back the attachments that an outside engine has dropped from these replies."""
    unused: dict[object, list[list[ContentBlock]]] = {}  # a server may use an id again
    for blocks in replies:
        ids = tuple(block["id"] for block in blocks if block["type"] == "tool_use")
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        if blocks[-1]["type"] == ATTACHED:
            unused.setdefault(ids or text.strip(), []).append(blocks)

    def restored(message: Json) -> Json:
        ids = tuple(call["id"] for call in message.get("tool_calls", []))
        found = unused.get(ids or text_of(message.get("content")).strip())
        return attach(message, found.pop()) if found else message

    newest_first = [restored(m) if m["role"] == "assistant" else m for m in reversed(messages)]
    return newest_first[::-1]
