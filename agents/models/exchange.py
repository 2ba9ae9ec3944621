"""Make one call to a model, in any wire format. Retries are left to the caller.

The SDKs' stream helpers are not used. They hide pings, so no deadline or cancellation could be
checked while the model is silent, and they raise nothing when a stream ends early.
"""

import json
import math
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from itertools import takewhile
from queue import Empty, SimpleQueue
from typing import Any, Protocol

import httpx2

from agents.budget import HIGHEST_OUTPUT_LIMIT, Bill, Quote
from agents.failures import ModelFailure, ModelUnfit, Outage, RequestRejected, Throttled
from agents.journal import Reply
from agents.models.endpoints import sdk_of
from agents.models.errors import classify, failure_of
from agents.models.prices import LIMIT_SLACK, CallSize, Price, TokenUsage
from agents.models.servers import Server, unreachable
from agents.models.wire import ErrorEvent, Json, Wire
from agents.prompt_size import was_truncated
from agents.unfit import DROPS_TOOLS, WINDOW_REMEDY

FASTEST_OUTPUT = 1000  # tokens a second, several times what any served model writes
CHARACTERS_PER_TOKEN = 4  # as a rule
MOST_CHARACTERS = HIGHEST_OUTPUT_LIMIT * 16  # which no reply within its limit reaches
TICK_SECONDS = 0.25
EVENT_STREAM = "text/event-stream"
OUTPUT_MARKS = ('"delta":', "response.output_item.added")  # reasoning may have no delta


class Caller(Protocol):
    """Whoever waits for a call. Either method may raise to give up."""

    def slot(
        self, server: Server, interrupt: Callable[[], None] = ...
    ) -> AbstractContextManager[None]:
        """Wait until the server takes another call, and keep that place during the block."""

    def tick(self, tokens: int) -> None:
        """Called often during a call, with about how many tokens of the reply have arrived."""


@dataclass(frozen=True)
class Terms:
    """The price, quote and size on which a call's reservation was based."""

    price: Price
    quote: Quote
    size: CallSize
    fewest_tokens: int = 0
    """The fewest tokens that the whole prompt can have."""


@dataclass
class Exchange:
    wire: Wire
    server: Server
    body: Json
    terms: Terms
    caller: Caller
    headers: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.status, self.content_type = 200, "application/json"
        self.unsent = bytearray()
        """The bytes that `stream` read but did not yield: the reply's end, or an error's body."""
        self._reader = self.wire.reader()
        self._started = self._last_output = time.monotonic()
        self._bytes = self._written = 0
        self._has_output = False

    def stream(self) -> Iterator[bytes]:
        """Make the call and yield the reply's bytes, except the last ones, which go in `unsent`."""
        body = self.wire.limited(self.body, self.terms.size.max_tokens)
        body = self.wire.adapted(body, self.terms.price)
        try:
            if not self.server.report.takes_tools and self.wire.has_tools(body):
                raise ModelUnfit(DROPS_TOOLS, Bill())
            with closing(_read_in_a_thread(self._download(body), self._watch)) as download:
                yield from self._receive(next(download), download)
            self.outcome = self._outcome()
        except Exception as error:
            if (failure := self._failure(error)) is None:
                raise
            failure.model = self.body["model"]
            raise failure from (None if failure is error else error)

    def _download(self, body: Json) -> Generator[Any, None, None]:
        """Yield the response, and then each chunk of its body."""
        with self.wire.send(self.server.client, body, self.headers) as response:
            yield response
            yield from response.iter_bytes()

    def _watch(self) -> None:
        """Report progress, and end a call that makes none or never ends. A slow one goes on."""
        written, now = self._reader.written, time.monotonic()
        self.caller.tick(math.ceil(written / CHARACTERS_PER_TOKEN))
        if written > MOST_CHARACTERS:
            bill = Bill(self.terms.quote.worst_case(written // 3), assumed=True)
            problem = "The model wrote without end, and its server ignored the output limit."
            raise RequestRejected(problem, bill)
        if written > self._written:
            self._written, self._last_output = written, now
        elif now - self._last_output > self.server.stall:
            raise Outage(f"The model wrote nothing for {self.server.stall:,.0f} seconds.", None)

    def _receive(self, response: httpx2.Response, chunks: Iterator[bytes]) -> Iterator[bytes]:
        self.content_type = response.headers.get("content-type", self.content_type)
        lines = self._lines(chunks)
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

    def _lines(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self._bytes += len(chunk)
            for line in chunk.splitlines(keepends=True):
                self.unsent += line
                yield line

    def _tokens(self, output: int | None = None) -> TokenUsage | None:
        usage = self._reader.tokens(self.terms.size.long_cache, output)
        return usage and replace(usage, region=usage.region or self.server.endpoint.region)

    def _outcome(self) -> tuple[Reply, Bill]:
        reader, terms, size = self._reader, self.terms, self.terms.size
        if not reader.is_complete:
            raise EOFError
        if usage := self._tokens():
            bill = terms.price.bill(usage, size)
        else:
            bill = Bill(terms.quote.worst_case(size.max_tokens), assumed=True)
        # Hosted services refuse a prompt that is too long, and may add text of varying length.
        is_hosted = terms.price.maker or (usage and usage.stated_cost)
        if not is_hosted and was_truncated(bill.prompt_tokens, terms.fewest_tokens):
            problem = (
                f"The server cut the prompt without saying so: it read {bill.prompt_tokens:,} "
                f"tokens of at least {terms.fewest_tokens:,}, so its reply was not used."
            )
            raise ModelUnfit(f"{problem} {WINDOW_REMEDY}", bill)
        # llama.cpp reports a reply as complete even when the limit or the window cut it short.
        has_filled_window = bill.prompt_tokens + bill.output_tokens == self.server.report.window
        if has_filled_window or 0 <= bill.output_tokens - size.max_tokens <= LIMIT_SLACK:
            reader.stop_reason = "max_tokens"
        prompt_tokens = bill.prompt_tokens or size.prompt_tokens
        reply = Reply(reader.blocks(), str(reader.stop_reason), prompt_tokens, bill.output_tokens)
        return reply, bill

    def _failure(self, error: Exception) -> ModelFailure | None:
        endpoint = self.server.endpoint
        sdk = sdk_of(endpoint.sdk)
        if isinstance(error, ModelFailure):
            return error
        if isinstance(error, sdk.APIStatusError):
            self.status, self.unsent = error.status_code, bytearray(error.response.content)
            return failure_of(endpoint, error.response)
        if isinstance(error, ErrorEvent):
            failure = classify(endpoint, None, error.error)
            # A failing server may have generated unseen output. Other errors are free until output.
            has_failed = isinstance(failure, Outage) and not isinstance(failure, Throttled)
            if has_failed or self._has_output or self._tokens():
                failure.bill = self._bill_so_far()
            return failure
        if isinstance(error, sdk.APIConnectionError | httpx2.HTTPError):
            return self._connection_failure(error)
        if isinstance(error, EOFError):
            return Outage("The model's reply was cut off.", None)
        if isinstance(error, ValueError | LookupError | TypeError | AttributeError):
            return Outage(f"The model's reply could not be read: {error!r}"[:500], None)
        return None

    def _connection_failure(self, error: Exception) -> Outage:
        cause = error if isinstance(error, httpx2.HTTPError) else error.__cause__ or error
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            return unreachable(self.server.endpoint, cause)
        if isinstance(cause, httpx2.ReadTimeout):
            problem = f"The model's server sent nothing for {self.server.silence:,.0f} seconds."
            advice = "If it was busy with other calls, state `parallel` under `models`."
            return Outage(f"{problem} {advice}", None)
        return Outage(f"The connection to the model failed: {cause}", None)

    def _bill_so_far(self) -> Bill:
        """Return an upper bound on the bill for a reply that an error event ended."""
        terms = self.terms
        most = math.ceil(time.monotonic() - self._started) * FASTEST_OUTPUT
        most = min(max(most, self._bytes), terms.size.max_tokens)
        if usage := self._tokens(output=most):
            # Not `price.bill`: the tier may not be reported yet, so no surcharge can be learned.
            return Bill(
                terms.price.most_for(usage), usage.prompt, usage.read, usage.output, assumed=True
            )
        was_first_event = len(self.unsent) == self._bytes
        return Bill() if was_first_event else Bill(terms.quote.worst_case(most), assumed=True)


def _read_in_a_thread(
    source: Generator[Any, None, None], watch: Callable[[], None]
) -> Generator[Any, None, None]:
    """Yield the source's items, and call `watch` meanwhile, also while the source is blocked."""
    items: SimpleQueue[Any] = SimpleQueue()
    unwanted = threading.Event()

    def read() -> None:
        try:
            with closing(source):
                for item in takewhile(lambda _: not unwanted.is_set(), source):
                    items.put(item)
            items.put(None)
        except Exception as error:
            items.put(error)

    threading.Thread(target=read, name="model-call", daemon=True).start()
    try:
        while True:
            try:
                item = items.get(timeout=TICK_SECONDS)
            except Empty:
                watch()
                continue
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            yield item
            watch()
    finally:
        unwanted.set()
