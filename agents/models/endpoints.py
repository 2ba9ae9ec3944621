"""Choose the API for a model, and name the environment variables for its address and key."""

import os
import re
from enum import StrEnum
from typing import Literal

Api = Literal["anthropic", "openai-chat", "openai-responses"]

# gpt-oss is served only by other providers, each at its own price.
SERVED_BY_OPENAI = re.compile(r"gpt-(?!oss)|o\d|codex-")
REGIONAL_URL = re.compile(r"https://(\w+)\.api\.openai\.com\b", re.IGNORECASE)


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
        """The region in an OpenAI regional address, if any. Replies do not report it."""
        return found[1] if (found := REGIONAL_URL.match(self.url or "")) else None


def api_of(model: str, stated: Api | None) -> Api:
    return stated or ("openai-responses" if SERVED_BY_OPENAI.match(model) else "anthropic")
