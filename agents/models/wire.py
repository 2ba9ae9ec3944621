"""The interface of a wire format. Each format's module implements `Wire` with plain functions."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import httpx2

from agents.conversation import Conversation
from agents.journal import ContentBlock
from agents.models.endpoints import Sdk
from agents.models.prices import Price, TokenUsage
from agents.prompt_size import Part

Json = dict[str, Any]

# Replaces an attachment. Refusing it would end the conversation, since every request repeats it.
REMOVED = "[An attachment was removed here, because its cost cannot be known beforehand.]"


class NotAllowed(Exception):
    """The meter refuses this request: it is malformed, or its cost cannot be bounded."""


@dataclass
class ErrorEvent(Exception):
    """The server ended its stream with an error."""

    error: Json


class Reader(Protocol):
    """Collects a reply, streamed or not, into the journal's format."""

    is_complete: bool
    stop_reason: str | None
    written: int
    """How many characters of output have arrived."""

    def add(self, event: Json) -> None: ...

    def add_whole(self, body: Json) -> None: ...

    def blocks(self) -> list[ContentBlock]: ...

    def tokens(self, long_cache: bool, output: int | None = None) -> TokenUsage | None:
        """Return the reported usage, if any. `output` replaces a missing count of output tokens."""


Sent = AbstractContextManager[httpx2.Response]
"""A request's response, whose body is still to be read."""


class Wire(Protocol):
    SDK: Sdk
    ROUTE: str
    IMAGE_TOKENS: int
    """The most tokens that one image can count for, whatever its size in bytes."""

    def request(self, conversation: Conversation, effort: str, long_cache: bool) -> Json:
        """Build the builtin loop's streaming request, without the model or an output limit."""

    def allowed(self, body: Json) -> Json:
        """Return the part of an engine's request whose cost can be bounded in tokens."""

    def parts(self, body: Json) -> Iterable[Part]:
        """Yield every part of an allowed request that counts towards its prompt."""

    def has_tools(self, body: Json) -> bool: ...

    def results(self, body: Json) -> dict[str, tuple[str, bool]]:
        """Return (text, is_error) for each tool result in a request, by call id."""

    def limit_asked(self, body: Json) -> int | None: ...

    def limited(self, body: Json, max_tokens: int) -> Json: ...

    def adapted(self, body: Json, price: Price) -> Json:
        """Return a request in the form that the server of a model with this price needs."""

    def send(self, client: Any, body: Json, headers: Mapping[str, str]) -> Sent:
        """Send a request through the provider's SDK, with only the `headers` that the API needs."""

    def reader(self) -> Reader: ...


def only(fields: Collection[str], body: Json) -> Json:
    return {name: value for name, value in body.items() if name in fields and value is not None}


def text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "\n".join(piece.get("text") or f"[{piece['type']}]" for piece in content)
    return content or ""
