"""The model client of the builtin loop, for any wire format, and a free check of an API key."""

import functools
from collections import deque
from collections.abc import Callable

from agents.budget import DEFAULT_WINDOW, HIGHEST_OUTPUT_LIMIT, Bill, Quote, output_limit
from agents.conversation import Conversation
from agents.failures import Outage
from agents.journal import Reply
from agents.models import anthropic, openai_chat, openai_responses
from agents.models.endpoints import Api, Endpoint, api_of, client_of, sdk_of
from agents.models.exchange import Exchange, Terms, failure_of
from agents.models.prices import CallSize, Price
from agents.models.wire import Wire

WIRES: dict[Api, Wire] = {
    "anthropic": anthropic,
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
}


@functools.cache
def _served_limits(endpoint: Endpoint, api_key: str, model: str) -> tuple[int | None, int | None]:
    """Return the model's context window and output limit, if the server reports them."""
    if endpoint != Endpoint.ANTHROPIC:
        return None, None
    try:
        served = client_of(endpoint, api_key).models.retrieve(model, timeout=10)
    except sdk_of(endpoint).APIError:  # local servers often lack this route
        return None, None
    return getattr(served, "max_input_tokens", None), getattr(served, "max_tokens", None)


def accepts_key(api_key: str, model: str, api: Api = "anthropic") -> bool:
    """Return True if a free call accepts the key, or False if unsure. Raises if it is refused."""
    endpoint = Endpoint.of(api)
    sdk = sdk_of(endpoint)
    try:
        client_of(endpoint, api_key).models.retrieve(model, timeout=10)
    except (sdk.AuthenticationError, sdk.PermissionDeniedError) as error:
        raise failure_of(WIRES[api], error.response) from error
    except sdk.APIConnectionError as error:
        advice = f"Check the network and {endpoint.url_variable}."
        raise Outage(f"{error.request.url.host} cannot be reached. {advice}", Bill()) from error
    except sdk.APIError:
        return False
    return True


class ApiModel:
    def __init__(
        self,
        name: str,
        price: Price,
        api_key: str,
        interrupt: Callable[[], None] = lambda: None,
        effort: str = "",
        long_cache: Callable[[], bool] = lambda: False,
    ) -> None:
        self.name, self._price, stated = name, price, price.stated
        self._wire = WIRES[api_of(name, stated.api)]
        self._key, self._effort, self._interrupt = api_key, effort, interrupt
        self._long_cache = long_cache if self._wire is anthropic else lambda: False
        window, longest_reply = _served_limits(self._wire.ENDPOINT, api_key, name)
        self.window = stated.context_window or window or self._price.listed_window or DEFAULT_WINDOW
        self._longest_reply = min(longest_reply or HIGHEST_OUTPUT_LIMIT, self.window // 4)

    def quote(self, conversation: Conversation) -> Quote:
        max_tokens = min(output_limit(conversation.cut_replies), self._longest_reply)
        return self._price.quote(CallSize(conversation.size.bound, max_tokens, self._long_cache()))

    def ask(self, conversation: Conversation, max_tokens: int) -> tuple[Reply, Bill]:
        long_cache, quote = self._long_cache(), self.quote(conversation)
        body = {"model": self.name} | self._wire.request(conversation, self._effort, long_cache)
        terms = Terms(self._price, quote, CallSize(conversation.size.bound, max_tokens, long_cache))
        exchange = Exchange(self._wire, self._key, body, terms, self._interrupt)
        deque(exchange.stream(), maxlen=0)
        return exchange.outcome
