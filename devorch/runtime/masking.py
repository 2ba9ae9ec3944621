"""The secrets that devorch knows of, kept out of everything that it stores or logs."""

import functools
import os
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote, urlsplit

from django.conf import settings

from agents.text import SECRET_NAME, Masker, printable
from gitops.runner import SECRET


@functools.cache
def own_secrets() -> list[str]:
    urls = (settings.ENV.database_url, settings.ENV.broker_url)
    return [
        settings.SECRET_KEY,
        str(settings.ENV.webhook_url or ""),
        *(unquote(urlsplit(url).password or "") for url in urls),
        *passed_secrets(name for name in os.environ if name.startswith(SECRET)),
    ]


def passed_secrets(variables: Iterable[str]) -> list[str]:
    return [os.environ.get(name, "").strip() for name in variables if SECRET_NAME.search(name)]


def masked(data: Any) -> Any:
    """For lists and dicts, before they are encoded or cut short."""
    return Masker(own_secrets()).within(data)


def sanitize(text: str) -> str:
    """Fit to store and to show."""
    return printable(Masker(own_secrets())(text))
