"""Meter each model call: validate it, reserve its worst-case cost, forward it, and settle."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from pydantic_core import to_json

from agents.account import Account, Grant, MoneyInUse
from agents.budget import Bill, Quote, output_limit
from agents.failures import ModelFailure, ModelUnfit, NoAccess, Outage, RequestRejected
from agents.journal import Reply
from agents.models import namespaces
from agents.models.exchange import Caller, Exchange, Terms
from agents.models.prices import CallSize, Price, UnpricedModel
from agents.models.servers import Server
from agents.models.wire import Json, NotAllowed, Wire
from agents.prompt_size import MeasuredPrompt, MeteredSizes

POLL_SECONDS = 0.25  # how often a waiting call checks for freed money or a cancelled run
SPARE_CALLS = 10  # refused or tool-less calls allowed, on top of one for each turn left
MOST_REJECTIONS = 5  # in a row; more than one, since an engine may retry without some feature


class TooManyTurns(Exception):
    """The engine used up its turns or, if there is a message, its allowance of other calls."""


class Closed(Exception):
    """The meter has closed, and forwards no more calls."""


class MeterAccount(Account, Protocol):
    """The account as the meter needs it. An exception from any method closes the meter."""

    def release_thread(self) -> None:
        """Release what this thread acquired for a request, such as a database connection."""

    def forfeit(self) -> None:
        """Charge in full each reservation that was never settled."""

    def read_money_left(self) -> int:
        """Return what is left of the task's budget now."""

    def shortage(self, quote: Quote) -> Exception:
        """Return the error for whichever budget was too small for the whole of this quote."""


@dataclass(frozen=True)
class SettledCall:
    wire: Wire
    request: Json
    """The request as it was forwarded, in the wire's own format."""
    reply: Reply
    bill: Bill
    is_turn: bool
    """False for a call that offers no tools, such as one that generates a session's title."""


@dataclass(frozen=True)
class Answer:
    status: int
    content_type: str
    first: bytes
    rest: Iterator[bytes]
    """The remaining chunks. Read them all even if the engine disconnects: the usage comes last."""


@dataclass
class Meter:
    account: MeterAccount
    model: str
    """The run's model. An engine may also call any other model that has a price."""
    server: Server
    caller: Caller
    price_of: Callable[[str], Price]
    sizes: MeteredSizes
    turns_left: int
    on_reply: Callable[[SettledCall], None] = lambda call: None
    """Called with each answered call, one at a time, before the engine gets the reply's end."""
    on_request: Callable[[Wire, Json], Json] = lambda wire, body: body
    """Called with each allowed request before it is measured. Returns the body to send."""
    before_turn: Callable[[Quote, int, int], Quote] = lambda quote, money_left, turns_left: quote
    """Called before each turn is paid for. Returns the quote to use."""
    token: str = field(default_factory=lambda: f"devorch-{secrets.token_hex(24)}", repr=False)
    stop: Exception | None = None
    """The exception that closed the meter, for the caller to raise once the engine has exited."""
    rejection: ModelFailure | None = None
    """The latest refusal of a call to the run's model. A later reply clears it."""

    def __post_init__(self) -> None:
        self._changed = threading.Condition()
        self._is_open = True
        self._in_flight = 0
        self._cut_replies = 0
        self._rejections = 0
        self._other_calls_left = max(0, self.turns_left) + SPARE_CALLS
        self.last_heard = time.monotonic()
        self._prices: dict[str, Price] = {}

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self.account.release_thread()  # the lock's owner may be waiting for a database connection
        with self._changed:
            yield

    def close(self, why: Exception | None = None) -> None:
        """Refuse further calls. Only the first reason is kept."""
        with self._locked():
            self._is_open, self.stop = False, self.stop or why
            self._changed.notify_all()

    @property
    def silence(self) -> float:
        """The seconds since the engine's last request ended, or 0 while one is in flight."""
        return 0 if self._in_flight else time.monotonic() - self.last_heard

    def _check_open(self) -> None:
        self.last_heard = time.monotonic()
        if not self._is_open:
            raise Closed

    def finish(self) -> None:
        """Close the meter, and wait for calls in flight to settle. Raises if the lease is lost."""
        self.close()
        with self._locked():
            while self._in_flight:
                self.account.check()
                self._changed.wait(POLL_SECONDS)

    def call_route(self, route: Callable[[Json], Json], body: Json) -> Json:
        """Answer a request that is not a model call. It counts as in flight, so `finish` waits."""
        with self._locked():
            self._check_open()
            self._in_flight += 1
        try:
            return route(body)
        except Exception as stop:
            self.close(stop)
            raise Closed from stop
        finally:
            self._end_request()

    def _end_request(self) -> None:
        with self._locked():
            self.last_heard = time.monotonic()
            self._in_flight -= 1
            self._changed.notify_all()

    def call(self, wire: Wire, asked: Json, headers: Mapping[str, str]) -> Answer:
        """Forward a model call. NotAllowed refuses only this call; other errors close the meter."""
        self._check_open()
        try:
            body, price, limit = self._validate(wire, asked)
        except NotAllowed as error:
            refusal = RequestRejected(f"devorch refused a call of the engine's. {error}", Bill())
            refusal.model = str(asked.get("model"))
            with self._locked():
                self._count_refusal(refusal)
            raise
        with ExitStack() as slot:
            slot.enter_context(self.caller.slot(self.server, self._check_open))
            body = self.on_request(wire, body)
            prompt = MeasuredPrompt(body["model"], wire.parts(body), wire.IMAGE_TOKENS)
            long_cache = b'"ttl":"1h"' in to_json(body)  # cannot match in text: quotes are escaped
            is_turn = wire.has_tools(body)
            grant, terms = self._wait_for_money(prompt, price, limit, long_cache, is_turn)
            exchange = Exchange(wire, self.server, body, terms, self.caller, headers)
            chunks = self._relay(exchange, grant, prompt, is_turn, slot.pop_all())
        if names := namespaces.names_in(body):
            chunks = (namespaces.restored(chunk, names) for chunk in chunks)
        first = next(chunks, None)
        if first is None:
            raise Closed
        return Answer(exchange.status, exchange.content_type, first, chunks)

    def _wait_for_money(
        self, prompt: MeasuredPrompt, price: Price, limit: int, long_cache: bool, is_turn: bool
    ) -> tuple[Grant, Terms]:
        with self._locked():
            while True:
                bound = self.sizes.bound(prompt)  # a call that ends meanwhile may tighten this
                quote = price.quote(CallSize(bound, limit, long_cache))
                if is_turn and self.turns_left > 0 and self._is_open:
                    quote = self.before_turn(quote, self.account.read_money_left(), self.turns_left)
                fewest = self.sizes.floor(prompt).tokens
                if grant := self._reserve(quote, is_turn):
                    size = CallSize(bound, grant.max_tokens, long_cache)
                    return grant, Terms(price, quote, size, fewest)
                self._changed.wait(POLL_SECONDS)

    def _validate(self, wire: Wire, asked: Json) -> tuple[Json, Price, int]:
        """Return the allowed part of a request, its model's price, and its output limit."""
        with _as_malformed():
            body, limit = wire.allowed(asked), self._limit(wire.limit_asked(asked))
            # Parse it all now, so that a later bug of ours is not blamed on a malformed request.
            list(wire.parts(body)), wire.results(body), wire.limited(body, limit)
            namespaces.names_in(body)
        if not isinstance(body.get("model"), str):
            raise NotAllowed("The request names no model.")
        try:
            price = self._price(body["model"])
        except UnpricedModel as error:
            raise NotAllowed(str(error)) from None
        with _as_malformed():
            wire.adapted(body, price)
        return body, price, limit

    def _count_refusal(self, failure: ModelFailure) -> None:
        """Count a refused call, and close the meter after too many. Call with the lock acquired."""
        if failure.model == self.model:
            self.rejection = failure
            self._rejections += isinstance(failure, RequestRejected)
            if self._rejections >= MOST_REJECTIONS:
                self.close(failure)
        self._count_other_call()

    def _count_other_call(self) -> None:
        """Count a call that is not a turn, and close the meter after too many. Needs the lock."""
        self._other_calls_left -= 1
        if self._other_calls_left <= 0:
            reason = (
                "The engine kept making calls that were refused or offered no tools. It does that "
                "when the model's context window is too small for it."
            )
            self.close(self.rejection or TooManyTurns(reason))

    def _price(self, model: str) -> Price:
        if model not in self._prices:
            self._prices[model] = self.price_of(model)
        return self._prices[model]

    def _limit(self, asked: int | None) -> int:
        if asked is not None and (type(asked) is not int or asked < 1):
            raise NotAllowed("The limit on output must be a whole number above zero.")
        ours = output_limit(self._cut_replies)
        return min(ours, asked or ours, self.server.longest_reply)

    def _reserve(self, quote: Quote, is_turn: bool) -> Grant | None:
        self._check_open()
        if is_turn and self.turns_left <= 0:
            raise TooManyTurns
        try:
            grant = self.account.reserve(quote)
        except MoneyInUse:
            self.account.check()
            return None
        self.turns_left -= is_turn
        self._in_flight += 1
        return grant

    def _relay(
        self,
        exchange: Exchange,
        grant: Grant,
        prompt: MeasuredPrompt,
        is_turn: bool,
        slot: ExitStack,
    ) -> Iterator[bytes]:
        """Stream the reply to the engine, holding back its end until the call is settled."""
        has_failed = False  # an error's body may quote the key, which must then be masked
        try:
            try:
                self.account.check()
                yield from exchange.stream()
            except ModelFailure as failure:
                has_failed = True
                self._settle_failure(grant, failure, is_turn)
                if failure is self.rejection and exchange.status not in (200, 413):
                    exchange.status = 400  # the engine would retry after a 429 or a 500
            else:
                self._settle_reply(exchange, grant, prompt, is_turn)
        except Exception as stop:
            self.close(stop)
            return
        finally:
            slot.close()
            self._end_request()
        end = bytes(exchange.unsent)
        yield end.replace(self.server.key.encode(), b"[key]") if has_failed else end

    def _settle_failure(self, grant: Grant, failure: ModelFailure, is_turn: bool) -> None:
        """Settle a failed call. If the failure must stop the run, close the meter and raise it."""
        with self._locked():
            self.account.settle(grant, failure.bill)
            self.turns_left += is_turn
            is_own, was_free = failure.model == self.model, failure.bill == Bill()
            if isinstance(failure, Outage | NoAccess | ModelUnfit) and (is_own or not was_free):
                self.close(failure)  # under the lock, so that no waiting call follows it
                raise failure
            self._count_refusal(failure)

    def _settle_reply(
        self, exchange: Exchange, grant: Grant, prompt: MeasuredPrompt, is_turn: bool
    ) -> None:
        reply, bill = exchange.outcome
        with self._locked():
            self.account.settle(grant, bill, reply if is_turn else None)
            if not bill.assumed:
                self.sizes.learn(prompt, reply)
            if prompt.model == self.model:
                self.rejection, self._rejections = None, 0
            if not is_turn:
                self._count_other_call()
            self.on_reply(SettledCall(exchange.wire, exchange.body, reply, bill, is_turn))
            if reply.stop_reason != "max_tokens":
                return
            quote = exchange.terms.quote
            if grant.max_tokens < quote.max_tokens:
                if not quote.guess:  # a guess assumes the dearest tier, so money may be left
                    self.close(self.account.shortage(quote))
            elif grant.max_tokens == output_limit(self._cut_replies):
                self._cut_replies += 1


@contextmanager
def _as_malformed() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise NotAllowed(f"The request is malformed: {error!r}"[:300]) from None
