"""Compute bounds on a prompt's tokens, for the builtin loop and for the meter.

One token for each byte is a safe bound, but so loose that most of a budget could not be spent. So
the bound is the API's count for an earlier prompt, plus one token for each new byte.

The lower bound shows when a server has dropped part of a prompt without saying so.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic_core import to_json

from agents.journal import Entry, Note, Prompt, Reply, Result, encode
from gitops.stored import Schema, UnreadableData

REMEMBERED = 8  # counted prompts to keep, for the main conversation and those of sub-agents
# Tokens that the API itself adds: instructions on tool use, and markup around each block.
PROMPT_OVERHEAD = 1000
ENTRY_OVERHEAD = 30
WORD = re.compile(r"[^\W_]{1,12}")  # which no tokenizer joins to the next word
UNKNOWN_OUTPUT = 10**9
TEXT_FIELDS = ("text", "content", "output")
SMALLEST_TRUNCATED = 1000  # tokens. No window is this small, so a lower count means something else


@dataclass(frozen=True)
class Part:
    """A piece of a prompt, such as a tool, a block of a message, or the settings."""

    content: object
    images: int = 0
    is_deferred: bool = False
    """Whether the API loads this part only on demand, so that no earlier count covers it."""


@dataclass(frozen=True)
class Floor:
    """The fewest tokens that a conversation's prompt can have."""

    tokens: int = 0
    output: int = 0
    """The tokens of its replies. A server may leave their reasoning out of a later prompt."""

    def with_text(self, *texts: str) -> "Floor":
        fewest = sum(min(len(WORD.findall(text)), len(text) // 5) for text in texts)
        return Floor(self.tokens + fewest, self.output)

    def with_reply(self, reply: Reply, bound: int) -> "Floor":
        """Learn from the count of a prompt, unless that is above the prompt's upper bound."""
        if not reply.output_tokens:  # the server gave no counts
            return Floor(self.tokens, output=UNKNOWN_OUTPUT)
        counted = reply.prompt_tokens - self.output if reply.prompt_tokens <= bound else 0
        return Floor(max(self.tokens, counted), self.output + reply.output_tokens)


def was_truncated(counted: int, fewest: int) -> bool:
    # A gateway may send each call to another provider, whose count differs a little.
    return SMALLEST_TRUNCATED <= counted < 0.9 * fewest


def carried_tokens(reply: Reply) -> int:
    """Return the tokens carried into the next prompt, hidden thinking included."""
    # We get a summary of the model's thinking, but the next prompt is billed for all of it.
    return reply.prompt_tokens + max(0, reply.output_tokens - len(encode(reply)[1]))


class ConversationSize:
    """Tracks the size in tokens of the builtin loop's next prompt, as entries are appended."""

    def __init__(self) -> None:
        self._counted, self._new_bytes = PROMPT_OVERHEAD, 0
        self.floor = Floor()

    def add(self, entry: Entry) -> None:
        match entry:
            case Reply():
                self.floor = self.floor.with_reply(entry, self.bound)
                self._counted, self._new_bytes = carried_tokens(entry), 0
            case Prompt():
                self.floor = self.floor.with_text(entry.system, entry.task, entry.summary)
            case Result() | Note():
                self.floor = self.floor.with_text(entry.text)
        self.add_text(encode(entry)[1])

    def add_text(self, text: str) -> None:
        self._new_bytes += len(text.encode()) + ENTRY_OVERHEAD

    @property
    def bound(self) -> int:
        return self._counted + self._new_bytes

    @property
    def estimate(self) -> int:
        return self._counted + self._new_bytes // 3


@dataclass(frozen=True)
class CountedPrompt:
    """A prompt that the API has counted."""

    model: str
    parts: dict[str, int]
    """How many times each part occurs, by its digest."""
    tokens: int
    floor: Floor = Floor()


@dataclass(frozen=True)
class Counts:
    prompts: list[CountedPrompt]


COUNTS = Schema("sizes of prompts", Counts)


class MeasuredPrompt:
    """A prompt that has not been sent yet, with a token bound for each of its parts."""

    def __init__(self, model: str, parts: Iterable[Part], image_tokens: int) -> None:
        self.model = model
        self.parts: Counter[str] = Counter()
        self._bounds: dict[str, int] = {}  # each part's most tokens, by digest
        self._contents: dict[str, object] = {}
        self._deferred = 0
        for part in parts:
            text = to_json(part.content)
            most = (part.images * image_tokens or len(text)) + ENTRY_OVERHEAD
            if part.is_deferred:
                self._deferred += most
            else:
                digest = hashlib.blake2b(text, digest_size=10).hexdigest()
                self.parts[digest] += 1
                self._bounds[digest], self._contents[digest] = most, part.content

    def bound_from(self, known: CountedPrompt) -> int:
        new = (
            max(0, count - known.parts.get(digest, 0)) * self._bounds[digest]
            for digest, count in self.parts.items()
        )
        return known.tokens + self._deferred + sum(new)

    @property
    def has_replies(self) -> bool:
        parts = (part for part in self._contents.values() if isinstance(part, dict))
        return any(part.get("role") == "assistant" or "call_id" in part for part in parts)

    def floor_from(self, known: CountedPrompt) -> Floor:
        new = (self.parts - Counter(known.parts)).elements()
        return known.floor.with_text(*(t for digest in new for t in _texts(self._contents[digest])))


def _texts(content: object) -> Iterator[str]:
    """Yield the text in a part that any server would keep, which leaves out the model's own."""
    match content:
        case str():
            yield content
        case {"role": "assistant"} | {"type": "reasoning_text" | "output_text" | "summary_text"}:
            pass
        case dict():
            yield from (text for name in TEXT_FIELDS if isinstance(text := content.get(name), str))


class MeteredSizes:
    """The API's counts of an outside engine's recent prompts, which bound its next ones."""

    def __init__(self, file: Path) -> None:
        """`file` stores the counts for when the run resumes. It must be out of agents' reach."""
        self._file = file
        self._known: list[CountedPrompt] = []
        with suppress(OSError, UnreadableData):
            self._known = COUNTS.from_file(file).prompts

    def bound(self, prompt: MeasuredPrompt) -> int:
        nothing = CountedPrompt(prompt.model, {}, PROMPT_OVERHEAD)
        alike = [known for known in self._known if known.model == prompt.model]
        return min(map(prompt.bound_from, [nothing, *alike]))

    def floor(self, prompt: MeasuredPrompt) -> Floor:
        """Return the prompt's floor, from the longest counted prompt that it contains in whole."""
        alike = (known for known in self._known if known.model == prompt.model)
        within = (known for known in alike if Counter(known.parts) <= prompt.parts)
        # An engine may have edited its conversation, whose earlier replies are then unknown.
        nothing = CountedPrompt(prompt.model, {}, 0, Floor(0, UNKNOWN_OUTPUT * prompt.has_replies))
        return prompt.floor_from(max(within, key=lambda known: len(known.parts), default=nothing))

    def learn(self, prompt: MeasuredPrompt, reply: Reply) -> None:
        floor = self.floor(prompt).with_reply(reply, self.bound(prompt))
        counted = CountedPrompt(prompt.model, dict(prompt.parts), carried_tokens(reply), floor)
        others = [known for known in self._known if not known.parts.keys() <= prompt.parts.keys()]
        self._known = [*others, counted][-REMEMBERED:]
        with suppress(OSError):  # without the file, a bound is only looser
            self._file.parent.mkdir(parents=True, exist_ok=True)
            COUNTS.to_file(Counts(self._known), self._file)
