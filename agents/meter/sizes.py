"""The most tokens that an engine's prompt can have.

No token is shorter than a byte, but counting so would strand most of a budget. So a prompt is
measured against one that the API has counted: that count, and a token for each byte that is new.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic_core import to_json

from agents.conversation import ENTRY_OVERHEAD, PROMPT_OVERHEAD, tokens_known_after
from agents.journal import Reply
from agents.models.wire import Part
from gitops.stored import Schema, UnreadableData

REMEMBERED = 8  # conversations: the main one, and those of sub-agents


@dataclass(frozen=True)
class Counted:
    """A prompt that the API has counted."""

    model: str
    parts: dict[str, int]
    """How often it held each part, by digest."""
    tokens: int


@dataclass(frozen=True)
class Counts:
    prompts: list[Counted]


COUNTS = Schema("sizes of prompts", Counts)


class Measured:
    """A prompt that is yet to be sent."""

    def __init__(self, model: str, parts: Iterable[Part], image_tokens: int) -> None:
        self.model = model
        self.parts: Counter[str] = Counter()
        self._most: dict[str, int] = {}  # tokens, by digest
        self._deferred = 0
        for part in parts:
            text = to_json(part.content)
            most = (part.images * image_tokens or len(text)) + ENTRY_OVERHEAD
            if part.is_deferred:
                self._deferred += most
            else:
                digest = hashlib.blake2b(text, digest_size=10).hexdigest()
                self.parts[digest] += 1
                self._most[digest] = most

    def bound_from(self, known: Counted) -> int:
        new = (
            max(0, count - known.parts.get(digest, 0)) * self._most[digest]
            for digest, count in self.parts.items()
        )
        return known.tokens + self._deferred + sum(new)


class Sizes:
    def __init__(self, file: Path) -> None:
        """The file carries the counts over a crash or an approval. No agent may write to it."""
        self._file = file
        self._known: list[Counted] = []
        with suppress(OSError, UnreadableData):
            self._known = COUNTS.from_file(file).prompts

    def bound(self, prompt: Measured) -> int:
        nothing = Counted(prompt.model, {}, PROMPT_OVERHEAD)
        alike = [known for known in self._known if known.model == prompt.model]
        return min(map(prompt.bound_from, [nothing, *alike]))

    def learn(self, prompt: Measured, reply: Reply) -> None:
        counted = Counted(prompt.model, dict(prompt.parts), tokens_known_after(reply))
        others = [known for known in self._known if not known.parts.keys() <= prompt.parts.keys()]
        self._known = [*others, counted][-REMEMBERED:]
        with suppress(OSError):  # without the file, a bound is only looser
            self._file.parent.mkdir(parents=True, exist_ok=True)
            COUNTS.to_file(Counts(self._known), self._file)
