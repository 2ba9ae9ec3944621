"""The endpoints that serve models: the address, key and SDK client of each."""

import functools
import importlib
import os
import re
from enum import StrEnum
from types import ModuleType
from typing import Any, Literal

Api = Literal["anthropic", "openai-chat", "openai-responses"]

# gpt-oss is served only by other providers, each at its own price.
SERVED_BY_OPENAI = re.compile(r"gpt-(?!oss)|o\d|codex-")
REGIONAL_URL = re.compile(r"https://(\w+)\.api\.openai\.com\b", re.IGNORECASE)
SILENCE_SECONDS = 300


class Endpoint(StrEnum):
    ANTHROPIC = "anthropic"
    OPENAI = "openai"

    @staticmethod
    def of(api: Api) -> "Endpoint":
        return Endpoint.ANTHROPIC if api == "anthropic" else Endpoint.OPENAI

    @property
    def key_variable(self) -> str:
        return f"{self.name}_API_KEY"

    @property
    def url_variable(self) -> str:
        return f"{self.name}_BASE_URL"

    @property
    def url(self) -> str | None:
        return os.environ.get(self.url_variable)

    @property
    def region(self) -> str | None:
        """The region in the endpoint's URL, if any. OpenAI's replies do not report a region."""
        return found[1] if (found := REGIONAL_URL.match(self.url or "")) else None


def api_of(model: str, stated: Api | None) -> Api:
    return stated or ("openai-responses" if SERVED_BY_OPENAI.match(model) else "anthropic")


def sdk_of(endpoint: Endpoint) -> ModuleType:
    """Import an SDK when it is first needed, since that takes a second."""
    return importlib.import_module(endpoint.value)


def client_of(endpoint: Endpoint, key: str) -> Any:
    return _client(endpoint, key, endpoint.url)


@functools.cache
def _client(endpoint: Endpoint, key: str, url: str | None) -> Any:
    sdk = sdk_of(endpoint)
    timeout = sdk.Timeout(SILENCE_SECONDS, connect=10)
    # The SDK's own retries would hide attempts, each of which can be billed.
    return sdk.Client(api_key=key, base_url=url, max_retries=0, timeout=timeout)
