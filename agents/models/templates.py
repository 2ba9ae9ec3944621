"""Arrange a conversation so that the strictest chat templates of open models accept it.

Qwen's take one system message, at the start. Mistral's also want the user and the model to speak
in turn, and do not count a tool call as speaking. Earlier messages always come out the same, so
the server's cache still works.
"""

from collections.abc import Callable, Iterable

from agents.models.wire import Json

# The model's turn between tool results and a message from the user.
FILLER = "I have the results."


def in_strict_order(
    messages: Iterable[Json], is_result: Callable[[Json], bool], text_type: str, filler: Json
) -> list[Json]:
    """Return the messages with later system ones as the user's, and neighbours of a role joined."""
    ordered: list[Json] = []
    for message in messages:
        last = ordered[-1] if ordered else {"role": "system"}
        role = message.get("role")
        if role in ("system", "developer"):
            role = "system" if last.get("role") == "system" else "user"
        if is_result(message) or role not in ("system", "user"):
            ordered.append(message)
        elif not message.get("content"):
            continue
        elif ordered and is_result(last):
            ordered += [filler, message | {"role": role}]
        elif ordered and last.get("role") == role:
            ordered[-1] = last | {
                "content": _joined(last["content"], message["content"], text_type)
            }
        else:
            ordered.append(message | {"role": role})
    return ordered


def as_parts(content: str | list[Json], text_type: str = "text") -> list[Json]:
    return [{"type": text_type, "text": content}] if isinstance(content, str) else content


def _joined(first: str | list[Json], second: str | list[Json], text_type: str) -> str | list[Json]:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    return [*as_parts(first, text_type), *as_parts(second, text_type)]
