"""The model client of the builtin loop, for any wire format, and a free check of an API key."""

from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager

from agents.budget import SHORTEST_USEFUL_REPLY, Bill, Quote, output_limit
from agents.conversation import Conversation
from agents.failures import NoAccess, UnknownModel
from agents.journal import Reply
from agents.models import anthropic, openai_chat, openai_responses
from agents.models.endpoints import Api, Endpoint, client_of, sdk_of
from agents.models.errors import failure_of
from agents.models.exchange import Caller, Exchange, Terms
from agents.models.names import api_of
from agents.models.prices import CallSize, Price
from agents.models.servers import Server, unreachable
from agents.models.wire import Wire

WIRES: dict[Api, Wire] = {
    "anthropic": anthropic,
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
}


def accepts_key(endpoint: Endpoint, key: str, model: str) -> bool:
    """Return True if a free call accepts the key, or False if unsure. Raises if it is refused."""
    sdk = sdk_of(endpoint.sdk)
    try:
        client_of(endpoint, key).models.retrieve(model)
    except sdk.APIStatusError as error:
        failure = failure_of(endpoint, error.response)
        if isinstance(failure, NoAccess) and not isinstance(failure, UnknownModel):
            raise failure from error
        return False
    except sdk.APIConnectionError as error:
        raise unreachable(endpoint, error.__cause__ or error) from error
    except sdk.APIError:
        return False
    return True


class ApiModel:
    def __init__(
        self,
        name: str,
        price: Price,
        server: Server,
        caller: Caller,
        effort: str = "",
        long_cache: Callable[[], bool] = lambda: False,
    ) -> None:
        self.name, self.server, self.window = name, server, server.window
        self._price, self._caller, self._effort = price, caller, effort
        self._wire = WIRES[api_of(name, price.stated.api)]
        self._long_cache = long_cache if self._wire is anthropic else lambda: False

    def slot(self) -> AbstractContextManager[None]:
        return self._caller.slot(self.server)

    def quote(self, conversation: Conversation) -> Quote:
        # Some servers refuse a call whose prompt and output limit together exceed the window.
        room = max(self.window - conversation.size.estimate, SHORTEST_USEFUL_REPLY)
        max_tokens = min(output_limit(conversation.cut_replies), self.server.longest_reply, room)
        return self._price.quote(CallSize(conversation.size.bound, max_tokens, self._long_cache()))

    def ask(self, conversation: Conversation, max_tokens: int) -> tuple[Reply, Bill]:
        long_cache, quote = self._long_cache(), self.quote(conversation)
        body = {"model": self.name} | self._wire.request(conversation, self._effort, long_cache)
        size = CallSize(conversation.size.bound, max_tokens, long_cache)
        terms = Terms(self._price, quote, size, conversation.size.floor.tokens)
        exchange = Exchange(self._wire, self.server, body, terms, self._caller)
        deque(exchange.stream(), maxlen=0)
        return exchange.outcome
