"""Making untrusted text safe to store and show."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL", re.IGNORECASE)
MASK = "[masked secret]"
# Masking a value such as "test" or "postgres" would garble the code that the model reads.
SHORTEST_SECRET = 8
PLAIN_WORD = re.compile("[a-z]{1,12}")

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Without the characters that steer a terminal, or that a database refuses."""
    plain = text.replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROL.sub("\ufffd", plain)


def clip(text: str, limit: int, head: float = 0.5) -> str:
    """At most about `limit` characters: the start and the end, with the cut marked."""
    if len(text) <= limit:
        return text
    start = int(limit * head)
    cut = f"\n[… {len(text) - limit:,} characters left out …]\n"
    return text[:start] + cut + text[len(text) - (limit - start) :]


def bullets(items: Iterable[str], limit: int = 30) -> str:
    lines = [f"- {item}" for item in items]
    if len(lines) > limit:
        lines[limit:] = [f"- and {len(lines) - limit:,} more"]
    return "\n".join(lines)


def first_few(names: Sequence[str], limit: int = 5) -> str:
    more = f" and {len(names) - limit:,} more" if names[limit:] else ""
    return ", ".join(names[:limit]) + more


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        maskable = {s for s in secrets if len(s) >= SHORTEST_SECRET and not PLAIN_WORD.fullmatch(s)}
        # A command may print one inside JSON, and its output has been through `printable`.
        in_json = {json.dumps(s, ensure_ascii=a)[1:-1] for s in maskable for a in (True, False)}
        spellings = {*maskable, *in_json, *map(printable, maskable)}
        self.secrets = sorted(spellings, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, MASK)
        return text

    def within(self, data: Any) -> Any:
        """Mask each string in lists and dicts. Do it before encoding, which may escape a secret."""
        match data:
            case str():
                return self(data)
            case dict():
                return {self.within(key): self.within(value) for key, value in data.items()}
            case list() | tuple():
                return [self.within(item) for item in data]
            case _:
                return data
