"""Prices, and the most that a model call can cost. Money is in integer micro-dollars."""

import math
from dataclasses import dataclass
from decimal import Decimal

MICROS = 1_000_000
SHORTEST_USEFUL_REPLY = 256  # tokens, here and below
HAND_OVER_REPLY = 1500
FIRST_OUTPUT_LIMIT = 16_000  # room to think; more would be money at risk in a cut stream
HIGHEST_OUTPUT_LIMIT = 64_000
DEFAULT_WINDOW = 128_000


def dollars(micros: int) -> str:
    return f"${micros / MICROS:,.4f}" if 0 < micros < 10_000 else f"${micros / MICROS:,.2f}"


def output_limit(cut_replies: int) -> int:
    """It doubles each time that it has cut a reply short."""
    return min(FIRST_OUTPUT_LIMIT << cut_replies, HIGHEST_OUTPUT_LIMIT)


@dataclass(frozen=True)
class Surcharges:
    """The most that one account's calls of one model have cost beyond the list price."""

    account: str
    """A digest of the address, the key and the model."""
    factor: Decimal = Decimal(1)
    """The dearest tier's rates, as a multiple of the standard ones."""
    ignores_limit: bool = False
    """The server wrote more than the output limit, as one does that leaves reasoning out of it."""
    extra_micros: int = 0
    """What else one call cost, such as for a prompt that a gateway adds."""

    def __or__(self, other: "Surcharges") -> "Surcharges":
        return Surcharges(
            self.account,
            max(self.factor, other.factor),
            self.ignores_limit or other.ignores_limit,
            max(self.extra_micros, other.extra_micros),
        )


@dataclass(frozen=True)
class Bill:
    micros: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    assumed: bool = False
    """The API did not report the usage, so this bill is an upper bound."""
    surcharges: Surcharges | None = None
    """Set if this call showed something new about its account."""
    surprises: str = ""
    """What the reply reported that devorch had not asked for, as sentences."""
    model: str = ""

    @property
    def is_worst_case(self) -> bool:
        """It follows from the quote alone."""
        return self.assumed and not self.prompt_tokens


@dataclass(frozen=True)
class PriceGuess:
    """A quote's basis while its account has shown nothing about its model."""

    model: str
    account: str
    factor: Decimal
    """The dearest tier that is possible, which the quote includes."""
    doubts_limit: bool
    """Nothing says that the server keeps to an output limit."""


@dataclass(frozen=True)
class Quote:
    prompt_micros: int
    micros_per_output_token: Decimal
    max_tokens: int
    guess: PriceGuess | None = None
    caveat: str = ""
    """Why it is far above the list price, as sentences."""

    def worst_case(self, max_tokens: int) -> int:
        return self.prompt_micros + math.ceil(self.micros_per_output_token * max_tokens)

    def affordable_tokens(self, available: int) -> int | None:
        """The longest reply that `available` pays for, or None if it is too short for use."""
        if self.worst_case(self.max_tokens) <= available:
            return self.max_tokens
        if self.worst_case(SHORTEST_USEFUL_REPLY) > available:
            return None
        return int((available - self.prompt_micros) / self.micros_per_output_token)

    def tokens_before_hand_over(self, available: int) -> int:
        """The longest reply that still leaves money for one more turn, with a longer prompt."""
        spare = available - self.worst_case(HAND_OVER_REPLY) - self.prompt_micros // 4
        if not self.micros_per_output_token:
            return self.max_tokens if spare >= 0 else 0
        return min(self.max_tokens, int(spare / self.micros_per_output_token))
