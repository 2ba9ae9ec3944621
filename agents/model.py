"""One streamed call to the Messages API, with every retry left to the caller."""

import functools
import math
import re
import time
from collections.abc import Callable
from dataclasses import replace

import anthropic
import httpx2

from agents.budget import HIGHEST_OUTPUT_LIMIT, Bill, Quote, output_limit
from agents.conversation import Conversation
from agents.failures import (
    ModelFailure,
    NoAccess,
    Outage,
    PromptTooLong,
    RequestRejected,
    UnknownModel,
)
from agents.journal import ContentBlock, Reply
from agents.prices import Price, StatedModel
from agents.stream import StreamedMessage

DEFAULT_WINDOW = 128_000
SILENCE_SECONDS = 300
DEADLINE_SECONDS = 900  # a stream that keeps sending pings never trips the read timeout
FASTEST_OUTPUT = 1000  # tokens a second, several times what any served model writes
# These come as a 400, like a malformed request, but are about the account.
ACCOUNT_PROBLEM = re.compile(
    r"workspace[-_]id|usage limit|organization_on_hold|organization .*(on hold|disabled)"
    r"|inference_geo",
    re.IGNORECASE,
)


@functools.cache
def _client(api_key: str) -> anthropic.Anthropic:
    timeout = anthropic.Timeout(SILENCE_SECONDS, connect=10)
    return anthropic.Anthropic(api_key=api_key, max_retries=0, timeout=timeout)


@functools.cache
def _served_limits(api_key: str, model: str) -> tuple[int | None, int | None]:
    """The context window and the longest reply, where the server tells them."""
    try:
        served = _client(api_key).models.retrieve(model, timeout=10)
    except anthropic.APIError:  # local servers often lack this route
        return None, None
    return getattr(served, "max_input_tokens", None), getattr(served, "max_tokens", None)


def accepts_key(api_key: str, model: str) -> bool:
    """Check the API key at no cost. False if the server cannot tell; raises if it refuses."""
    try:
        _client(api_key).models.retrieve(model, timeout=10)
    except (anthropic.AuthenticationError, anthropic.PermissionDeniedError) as error:
        raise _classify(error) from error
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
        effort: str = "",
    ) -> None:
        self.name = name
        self._effort = {"output_config": {"effort": effort}} if effort else {}
        self._price = Price(name, stated)
        self._client = _client(api_key)
        self._long_cache = long_cache
        self._interrupt = interrupt
        self._fast = False  # the dearer fast mode, which a gateway can turn on unasked
        window, longest_reply = _served_limits(api_key, name)
        self.window = stated.context_window or window or self._price.listed_window or DEFAULT_WINDOW
        self._longest_reply = min(longest_reply or HIGHEST_OUTPUT_LIMIT, self.window // 4)

    def quote(self, conversation: Conversation) -> Quote:
        max_tokens = min(output_limit(conversation.cut_replies), self._longest_reply)
        prompt_tokens = conversation.token_bound
        return self._price.quote(prompt_tokens, max_tokens, self._long_cache(), self._fast)

    def ask(self, conversation: Conversation, max_tokens: int) -> tuple[Reply, Bill]:
        message = StreamedMessage()
        try:
            self._receive(message, self._body(conversation), max_tokens)
            blocks, bill = message.blocks(), self._bill(message.usage)
        except anthropic.APIStatusError as error:
            raise _classify(error) from error
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
            never_sent = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            problem = f"The connection to the model failed: {error.__cause__ or error}"
            raise Outage(problem, Bill() if never_sent else None) from error
        except (ValueError, LookupError, TypeError) as error:
            raise Outage(f"The model's reply could not be read: {error!r}"[:500], None) from error
        return Reply(blocks, str(message.stop_reason), bill.prompt_tokens, bill.output_tokens), bill

    def _body(self, conversation: Conversation) -> ContentBlock:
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
            **self._effort,
        }

    def _receive(self, message: StreamedMessage, body: ContentBlock, max_tokens: int) -> None:
        started = time.monotonic()
        # `extra_body` is sent as it is; `messages=` would be re-validated whole on every turn.
        with self._client.messages.with_streaming_response.create(
            model=self.name, max_tokens=max_tokens, messages=[], stream=True, extra_body=body
        ) as response:
            for event in anthropic.Stream.raw_events(response.http_response):
                if event.event == "error":
                    problem = f"The model is unavailable: {event.data[:500]}"
                    most = math.ceil(time.monotonic() - started) * FASTEST_OUTPUT
                    most = max(most, response.http_response.num_bytes_downloaded)
                    raise Outage(problem, self._bill_so_far(message, min(most, max_tokens)))
                if event.event and event.data:
                    message.add(event.json())
                self._interrupt()
                if time.monotonic() - started > DEADLINE_SECONDS:
                    break
        if not message.is_complete:  # a stream that ends early raises nothing by itself
            raise Outage("The model's reply was cut off.", None)

    def _bill_so_far(self, message: StreamedMessage, output_tokens: int) -> Bill:
        """The bill for a reply that ended in an error event, after which nothing is generated."""
        if not message.usage:
            return Bill()
        return replace(self._bill(message.usage | {"output_tokens": output_tokens}), assumed=True)

    def _bill(self, usage: ContentBlock) -> Bill:
        plain, output = usage["input_tokens"], usage["output_tokens"]
        read = usage.get("cache_read_input_tokens") or 0
        written = usage.get("cache_creation_input_tokens") or 0
        written_1h = written if self._long_cache() else 0
        if by_life := usage.get("cache_creation"):
            written_1h = min(written, by_life["ephemeral_1h_input_tokens"])
        fast = usage.get("speed") == "fast"
        self._fast |= fast
        micros = self._price.cost(
            plain=plain,
            read=read,
            written=written,
            written_1h=written_1h,
            output=output,
            region=usage.get("inference_geo"),
            fast=fast,
            web_searches=(usage.get("server_tool_use") or {}).get("web_search_requests") or 0,
        )
        return Bill(micros, plain + read + written, read, output)


def _classify(error: anthropic.APIStatusError) -> ModelFailure:
    bill = Bill()  # an error before any output costs nothing
    status, said = error.status_code, str(error.api_message or error.message)[:500]
    spend_limit = (error.error_code or "").endswith("spend_limit_reached")
    if status == 402 or spend_limit or (status == 400 and "credit balance" in said.lower()):
        return NoAccess(f"The model account is out of credit. Add some. The API said: {said}", bill)
    if status in (401, 403):
        return NoAccess(f"The API refused ANTHROPIC_API_KEY. Replace it. It said: {said}", bill)
    if status == 400 and ACCOUNT_PROBLEM.search(f"{error.error_code} {said}"):
        return NoAccess(f"The model account needs attention. The API said: {said}", bill)
    if status == 400 and "effort" in said:
        advice = "Change or remove `effort`."
        return UnknownModel(f"The model refuses this effort. {advice} The API said: {said}", bill)
    if status == 404:
        advice = "Check `model` and ANTHROPIC_BASE_URL."
        return UnknownModel(f"The API does not know this model. {advice} It said: {said}", bill)
    if status == 413 or (status == 400 and ("too long" in said or "context" in said)):
        return PromptTooLong(said, bill)
    if status in (408, 409, 429) or status >= 500:
        wait = error.response.headers.get("retry-after", "")
        return Outage(
            f"The model is unavailable: {said}", bill, int(wait) if wait.isdecimal() else 0
        )
    return RequestRejected(f"The API rejected the request: {said}", bill)
