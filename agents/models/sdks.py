"""The providers' SDKs and clients. Each SDK takes a second to import, so imports are lazy."""

import functools
import importlib
from types import ModuleType
from typing import Any

from agents.models.endpoints import Endpoint

SILENCE_SECONDS = 300


def sdk_of(endpoint: Endpoint) -> ModuleType:
    return importlib.import_module(endpoint.value)


def client_of(endpoint: Endpoint, key: str) -> Any:
    return _client(endpoint, key, endpoint.url)


@functools.cache
def _client(endpoint: Endpoint, key: str, url: str | None) -> Any:
    sdk = sdk_of(endpoint)
    timeout = sdk.Timeout(SILENCE_SECONDS, connect=10)
    # The SDK's own retries would hide attempts, each of which can be billed.
    return sdk.Client(api_key=key, base_url=url, max_retries=0, timeout=timeout)
