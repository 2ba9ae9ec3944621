"""Make one call to a model, in any wire format. Retries are left to the caller.

The SDKs' stream helpers are not used. They hide pings, so no deadline or cancellation could be
checked while the model is silent, and they raise nothing when a stream ends early.
"""

import json
import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import httpx2

from agents.budget import Bill, Quote
from agents.failures import ModelFailure, Outage, Throttled
from agents.journal import Reply
from agents.models.endpoints import sdk_of
from agents.models.errors import classify
from agents.models.prices import LIMIT_SLACK, CallSize, Price
from agents.models.wire import ErrorEvent, Json, Wire

DEADLINE_SECONDS = 900  # a stream that keeps sending pings never trips the read timeout
FASTEST_OUTPUT = 1000  # tokens a second, several times what any served model writes
EVENT_STREAM = "text/event-stream"
OUTPUT_MARKS = ('"delta":', "response.output_item.added")  # reasoning may have no delta


@dataclass(frozen=True)
class Terms:
    """The price, quote and size on which a call's reservation was based."""

    price: Price
    quote: Quote
    size: CallSize


@dataclass
class Exchange:
    wire: Wire
    key: str = field(repr=False)
    body: Json
    terms: Terms
    interrupt: Callable[[], None]
    headers: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.status, self.content_type = 200, "application/json"
        self.unsent = bytearray()
        """The bytes that `stream` read but did not yield: the reply's end, or an error's body."""
        self._reader = self.wire.reader()
        self._started = time.monotonic()
        self._bytes = 0
        self._has_output = False

    def stream(self) -> Iterator[bytes]:
        """Make the call and yield the reply's bytes, except the last ones, which go in `unsent`."""
        try:
            yield from self._receive()
            self.outcome = self._outcome()
        except Exception as error:
            if (failure := self._failure(error)) is None:
                raise
            failure.model = self.body["model"]
            raise failure from error

    def _receive(self) -> Iterator[bytes]:
        body = self.wire.limited(self.body, self.terms.size.max_tokens)
        with self.wire.send(self.key, body, self.headers) as sent:
            response = sent.http_response
            self.content_type = response.headers.get("content-type", self.content_type)
            lines = self._lines(response)
            if not self.content_type.startswith(EVENT_STREAM):
                self._reader.add_whole(json.loads(b"".join(lines)))
                return
            headers = {"content-type": EVENT_STREAM}
            copy = httpx2.Response(200, headers=headers, content=lines, request=response.request)
            for event in httpx2.EventSource(copy, max_event_size=None):
                if event.data and event.data != "[DONE]":
                    self._reader.add(json.loads(event.data))
                    self._has_output |= any(mark in event.data for mark in OUTPUT_MARKS)
                if not self._reader.is_complete:
                    yield bytes(self.unsent)
                    self.unsent.clear()

    def _lines(self, response: httpx2.Response) -> Iterator[bytes]:
        for chunk in response.iter_bytes():
            self._bytes += len(chunk)
            for line in chunk.splitlines(keepends=True):
                self.unsent += line
                yield line
            self.interrupt()
            if time.monotonic() - self._started > DEADLINE_SECONDS:
                return

    def _outcome(self) -> tuple[Reply, Bill]:
        reader, terms, size = self._reader, self.terms, self.terms.size
        if not reader.is_complete:
            raise EOFError
        if usage := reader.tokens(size.long_cache):
            bill = terms.price.bill(usage, size)
        else:
            bill = Bill(terms.quote.worst_case(size.max_tokens), assumed=True)
        # llama.cpp reports a reply as complete even when the limit cut it short.
        if 0 <= bill.output_tokens - size.max_tokens <= LIMIT_SLACK:
            reader.stop_reason = "max_tokens"
        prompt_tokens = bill.prompt_tokens or size.prompt_tokens
        reply = Reply(reader.blocks(), str(reader.stop_reason), prompt_tokens, bill.output_tokens)
        return reply, bill

    def _failure(self, error: Exception) -> ModelFailure | None:
        endpoint = self.wire.ENDPOINT
        sdk = sdk_of(endpoint)
        if isinstance(error, sdk.APIStatusError):
            self.status, self.unsent = error.status_code, bytearray(error.response.content)
            return failure_of(self.wire, error.response)
        if isinstance(error, ErrorEvent):
            failure = classify(endpoint, None, error.error)
            # A failing server may have generated unseen output. Other errors are free until output.
            has_failed = isinstance(failure, Outage) and not isinstance(failure, Throttled)
            if has_failed or self._has_output or self._reader.tokens(self.terms.size.long_cache):
                failure.bill = self._bill_so_far()
            return failure
        if isinstance(error, sdk.APIConnectionError | httpx2.HTTPError):
            never_sent = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            problem = f"The connection to the model failed: {error.__cause__ or error}"
            return Outage(problem, Bill() if never_sent else None)
        if isinstance(error, EOFError):
            return Outage("The model's reply was cut off.", None)
        if isinstance(error, ValueError | LookupError | TypeError | AttributeError):
            return Outage(f"The model's reply could not be read: {error!r}"[:500], None)
        return None

    def _bill_so_far(self) -> Bill:
        """Return an upper bound on the bill for a reply that an error event ended."""
        terms = self.terms
        most = math.ceil(time.monotonic() - self._started) * FASTEST_OUTPUT
        most = min(max(most, self._bytes), terms.size.max_tokens)
        if usage := self._reader.tokens(terms.size.long_cache, output=most):
            # Not `price.bill`: the tier may not be reported yet, so no surcharge can be learned.
            return Bill(
                terms.price.cost(usage), usage.prompt, usage.read, usage.output, assumed=True
            )
        was_first_event = len(self.unsent) == self._bytes
        return Bill() if was_first_event else Bill(terms.quote.worst_case(most), assumed=True)


def failure_of(wire: Wire, response: httpx2.Response) -> ModelFailure:
    try:
        error = dict(response.json()["error"])
    except (ValueError, LookupError, TypeError):  # such as a gateway's HTML error page
        error = {"message": f"{response.status_code} {response.text}"}
    wait = response.headers.get("retry-after", "")
    return classify(wire.ENDPOINT, response.status_code, error, wait)
