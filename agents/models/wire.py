"""What each wire format knows. Its module satisfies `Wire` with plain functions."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import httpx2

from agents.conversation import Conversation
from agents.journal import ContentBlock
from agents.models.endpoints import Endpoint
from agents.models.prices import TokenUsage
from agents.prompt_size import Part

Json = dict[str, Any]

# Stands in for an attachment. A refusal would end the conversation, which repeats it every turn.
REMOVED = "[An attachment was removed here, because its cost cannot be known beforehand.]"


class NotAllowed(Exception):
    """A request that could cost more than was reserved for it."""


@dataclass
class ErrorEvent(Exception):
    """The server ended its stream with an error."""

    error: Json


class Reader(Protocol):
    """Folds a reply, streamed or plain, into the journal's form."""

    is_complete: bool
    stop_reason: str | None

    def add(self, event: Json) -> None: ...

    def add_whole(self, body: Json) -> None: ...

    def blocks(self) -> list[ContentBlock]: ...

    def tokens(self, long_cache: bool, output: int | None = None) -> TokenUsage | None:
        """None if the server did not tell. `output` stands in for a count that is yet to come."""


class Response(Protocol):
    http_response: httpx2.Response


class Wire(Protocol):
    ENDPOINT: Endpoint
    ROUTE: str
    IMAGE_TOKENS: int
    """The most that one image counts for, whatever its size in bytes."""

    def request(self, conversation: Conversation, effort: str, long_cache: bool) -> Json:
        """The loop's streamed request, without the model or an output limit."""

    def allowed(self, body: Json) -> Json:
        """An engine's request, less all that is billed apart from tokens or escapes the bound."""

    def parts(self, body: Json) -> Iterable[Part]:
        """All of an allowed request that counts towards its prompt."""

    def has_tools(self, body: Json) -> bool: ...

    def results(self, body: Json) -> dict[str, tuple[str, bool]]:
        """The text of each tool result in a request, and whether it is an error, by call id."""

    def limit_asked(self, body: Json) -> int | None: ...

    def limited(self, body: Json, max_tokens: int) -> Json: ...

    def send(
        self, key: str, body: Json, headers: Mapping[str, str]
    ) -> AbstractContextManager[Response]:
        """Through the maker's SDK, with those of an engine's `headers` that the API needs."""

    def reader(self) -> Reader: ...


def only(fields: Collection[str], body: Json) -> Json:
    return {name: value for name, value in body.items() if name in fields and value is not None}


def text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "\n".join(piece.get("text") or f"[{piece['type']}]" for piece in content)
    return content or ""
