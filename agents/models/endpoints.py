"""The endpoints that serve models: the address, key and SDK client of each."""

import functools
import importlib
import os
import re
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal
from urllib.parse import urlsplit

Api = Literal["anthropic", "openai-chat", "openai-responses"]
Sdk = Literal["anthropic", "openai"]

NAMED = "DEVORCH_ENDPOINT_"
REGIONAL_URL = re.compile(r"https://(\w+)\.api\.openai\.com\b", re.IGNORECASE)
ROUTE_IN_URL = re.compile(r"/(chat/completions|responses|messages)$")


@dataclass(frozen=True, order=True)
class Endpoint:
    sdk: Sdk
    name: str = ""
    """A model's `endpoint`. With none, the SDK's own variables give the address and the key."""

    @staticmethod
    def of(api: Api, name: str | None = None) -> "Endpoint":
        sdk: Sdk = "anthropic" if api == "anthropic" else "openai"
        return Endpoint(sdk, (name or "").upper().replace("-", "_"))

    @property
    def key_variable(self) -> str:
        return f"{NAMED}{self.name}_KEY" if self.name else f"{self.sdk.upper()}_API_KEY"

    @property
    def url_variable(self) -> str:
        return f"{NAMED}{self.name}_URL" if self.name else f"{self.sdk.upper()}_BASE_URL"

    @property
    def variables(self) -> tuple[str, str]:
        return self.url_variable, self.key_variable

    @property
    def url(self) -> str | None:
        """The address as this SDK wants it. One named endpoint can serve all the formats."""
        url = os.environ.get(self.url_variable, "").strip()
        if not (url and self.name):
            return url or None
        base = ROUTE_IN_URL.sub("", url := url.rstrip("/"))
        if self.sdk == "anthropic":
            return base.removesuffix("/v1")
        return base if base != url or re.search(r"/v\d", urlsplit(base).path) else f"{base}/v1"

    @property
    def region(self) -> str | None:
        """The region in the endpoint's URL, if any. OpenAI's replies do not report a region."""
        return found[1] if (found := REGIONAL_URL.match(self.url or "")) else None


def sdk_of(name: Sdk) -> ModuleType:
    """Import an SDK when it is first needed, since that takes a second."""
    return importlib.import_module(name)


def client_of(endpoint: Endpoint, key: str, silence: float = 10, keep_alive: bool = True) -> Any:
    """Return an SDK client that gives up when the server sends nothing for `silence` seconds."""
    return _client(endpoint, key, endpoint.url, silence, keep_alive)


@functools.cache
def _client(endpoint: Endpoint, key: str, url: str | None, silence: float, keep_alive: bool) -> Any:
    sdk = sdk_of(endpoint.sdk)
    timeout = sdk.Timeout(silence, connect=10)
    headers = {} if keep_alive else {"connection": "close"}
    # The SDK's own retries would hide attempts, each of which can be billed.
    options = {"max_retries": 0, "timeout": timeout, "default_headers": headers}
    client = sdk.Client(api_key=key, base_url=url, **options)
    if endpoint.name:  # the SDK's variables add headers, which may hold another server's secrets
        vars(client).update(_custom_headers=headers, organization=None, project=None)
    return client
