"""The secrets that devorch knows of, kept out of everything that it stores or logs."""

import functools
import os
from typing import Any

from django.conf import settings

from agents.masking import SECRET_NAME, Masker, Setting, credentials_in, is_distinctive
from agents.sandbox.variables import PROXY
from agents.text import printable
from gitops.runner import SECRET


@functools.cache
def own_secrets() -> list[str]:
    variables = [Setting(name, value.strip()) for name, value in os.environ.items()]
    ours = [each for each in variables if each.name.startswith(SECRET)]
    proxies = [each for each in variables if PROXY.fullmatch(each.name)]
    in_urls = [found for each in ours + proxies for found in credentials_in(each)]
    secrets = [
        settings.SECRET_KEY,
        str(settings.ENV.webhook_url or ""),
        *(each.value for each in ours + in_urls if SECRET_NAME.search(each.name)),
    ]
    return list(filter(is_distinctive, secrets))


def masked(data: Any) -> Any:
    """For lists and dicts, before they are encoded or cut short."""
    return Masker(own_secrets()).within(data)


def sanitize(text: str) -> str:
    """Fit to store and to show."""
    return printable(Masker(own_secrets())(text))
