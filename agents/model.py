"""One streamed call to the Messages API, with every retry left to the caller."""

import functools
import threading
from collections.abc import Callable

import anthropic
import httpx2
from anthropic.types import Message

from agents.budget import Bill, Quote
from agents.conversation import Conversation
from agents.failures import ModelFailure, NoAccess, Outage, PromptTooLong, RequestRejected
from agents.journal import Block, Reply
from agents.prices import Price, StatedModel

DEFAULT_WINDOW = 128_000
MAX_TOKENS = 8_000
SILENCE_SECONDS = 300
DEADLINE_SECONDS = 900  # a stream that keeps sending pings never trips the read timeout


@functools.cache
def _client(api_key: str) -> anthropic.Anthropic:
    timeout = anthropic.Timeout(SILENCE_SECONDS, connect=10)
    return anthropic.Anthropic(api_key=api_key, max_retries=0, timeout=timeout)


@functools.cache
def _served_window(api_key: str, model: str) -> int | None:
    try:
        served = _client(api_key).models.retrieve(model, timeout=10)
    except anthropic.APIError:  # local servers often lack this route
        return None
    return getattr(served, "max_input_tokens", None)


def accepts_key(api_key: str, model: str) -> bool:
    """A free trial of the key. False where the server cannot say; raises where it says no."""
    try:
        _client(api_key).models.retrieve(model, timeout=10)
    except (anthropic.AuthenticationError, anthropic.PermissionDeniedError) as error:
        raise _classify(error, Bill()) from error
    except anthropic.APIConnectionError as error:
        advice = "Check the network and ANTHROPIC_BASE_URL."
        raise Outage(f"{error.request.url.host} cannot be reached. {advice}", Bill()) from error
    except anthropic.APIError:
        return False
    return True


class AnthropicModel:
    def __init__(
        self,
        name: str,
        stated: StatedModel,
        api_key: str,
        long_cache: Callable[[], bool],
        interrupt: Callable[[], None],
    ) -> None:
        self.name = name
        self._price = Price(name, stated)
        self._client = _client(api_key)
        self._long_cache = long_cache
        self._interrupt = interrupt
        self.window = (
            stated.context_window
            or _served_window(api_key, name)
            or self._price.listed_window
            or DEFAULT_WINDOW
        )

    def quote(self, conversation: Conversation) -> Quote:
        max_tokens = min(MAX_TOKENS, self.window // 4)
        return self._price.quote(conversation.token_bound, max_tokens, self._long_cache())

    def ask(self, conversation: Conversation, max_tokens: int) -> tuple[Reply, Bill]:
        message = self._stream(self._body(conversation), max_tokens)
        bill = self._bill(message)
        blocks: list[Block] = [block.to_dict() for block in message.content]
        reply = Reply(
            list(filter(_can_be_sent_back, blocks)),
            str(message.stop_reason),
            bill.prompt_tokens,
            bill.output_tokens,
        )
        return reply, bill

    def _body(self, conversation: Conversation) -> Block:
        marker = {"type": "ephemeral", "ttl": "1h"} if self._long_cache() else {"type": "ephemeral"}
        messages = list(conversation.messages)
        if len(messages) >= 3:
            # The cache looks back only 20 blocks, so mark where the last request ended as well.
            *earlier, last = messages[-3]["content"]
            messages[-3] = {"role": "user", "content": [*earlier, last | {"cache_control": marker}]}
        return {
            "system": [
                {"type": "text", "text": conversation.prompt.system, "cache_control": marker}
            ],
            "tools": conversation.prompt.tools,
            "messages": messages,
            "cache_control": marker,
        }

    def _stream(self, body: Block, max_tokens: int) -> Message:
        began = complete = False
        try:
            # `extra_body` is sent as it is; `messages=` would be re-validated whole on every turn.
            with self._client.messages.stream(
                model=self.name, max_tokens=max_tokens, messages=[], extra_body=body
            ) as stream:
                deadline = threading.Timer(DEADLINE_SECONDS, stream.close)
                deadline.daemon = True
                deadline.start()
                try:
                    for event in stream:
                        began, complete = True, event.type == "message_stop"
                        self._interrupt()
                finally:
                    deadline.cancel()
                # A stream that ends early raises nothing, and half a tool call parses as a whole.
                if not complete or stream.current_message_snapshot.stop_reason is None:
                    raise Outage("The model's reply was cut off.", None)
                return stream.current_message_snapshot
        except anthropic.APIStatusError as error:
            raise _classify(error, None if began else Bill()) from error
        except (anthropic.APIConnectionError, httpx2.HTTPError, httpx2.StreamError) as error:
            never_sent = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            message = f"The connection to the model failed: {error.__cause__ or error}"
            raise Outage(message, Bill() if never_sent else None) from error
        except ValueError as error:
            raise Outage(f"The model's reply could not be read: {error}"[:500], None) from error

    def _bill(self, message: Message) -> Bill:
        usage = message.usage
        read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
        written_1h = written if self._long_cache() else 0
        if usage.cache_creation:
            written_1h = min(written, usage.cache_creation.ephemeral_1h_input_tokens)
        micros = self._price.cost(
            plain=usage.input_tokens,
            read=read,
            written=written,
            written_1h=written_1h,
            output=usage.output_tokens,
        )
        return Bill(micros, usage.input_tokens + read + written, read, usage.output_tokens)


def _can_be_sent_back(block: Block) -> bool:
    if block["type"] == "text":
        return bool(block["text"].strip())
    return block["type"] != "thinking" or bool(block.get("signature"))


def _classify(error: anthropic.APIStatusError, bill: Bill | None) -> ModelFailure:
    status, said = error.status_code, str(error.api_message or error.message)[:500]
    spend_limit = (error.error_code or "").endswith("spend_limit_reached")
    if status == 402 or spend_limit or (status == 400 and "credit balance" in said.lower()):
        return NoAccess(f"The model account is out of credit. Add some. The API said: {said}", bill)
    if status in (401, 403):
        return NoAccess(f"The API refused ANTHROPIC_API_KEY. Replace it. It said: {said}", bill)
    if status == 404:
        advice = "Check `model` and ANTHROPIC_BASE_URL."
        return NoAccess(f"The API does not know this model. {advice} It said: {said}", bill)
    if status == 413 or (status == 400 and ("too long" in said or "context" in said)):
        return PromptTooLong(said, bill)
    if status in (200, 408, 409, 429) or status >= 500:  # 200 is an error in mid-stream
        wait = error.response.headers.get("retry-after", "")
        return Outage(
            f"The model is unavailable: {said}", bill, int(wait) if wait.isdecimal() else 0
        )
    return RequestRejected(f"The API rejected the request: {said}", bill)
