"""Quotes, bills and output limits for model calls. Money is in integer micro-dollars."""

import math
from dataclasses import dataclass
from decimal import Decimal

MICROS = 1_000_000
SHORTEST_USEFUL_REPLY = 256  # tokens, here and below
HAND_OVER_REPLY = 1500
FIRST_OUTPUT_LIMIT = 16_000  # leaves room to think, but limits what a cut stream can cost
HIGHEST_OUTPUT_LIMIT = 64_000
DEFAULT_WINDOW = 128_000


def dollars(micros: int) -> str:
    return f"${micros / MICROS:,.4f}" if 0 < micros < 10_000 else f"${micros / MICROS:,.2f}"


def output_limit(cut_replies: int) -> int:
    """Return the most tokens for a reply. The limit doubles each time a reply is cut short."""
    return min(FIRST_OUTPUT_LIMIT << cut_replies, HIGHEST_OUTPUT_LIMIT)


@dataclass(frozen=True)
class Surcharges:
    """The highest charges beyond the list price that were seen for one model on one account."""

    account: str
    """A digest of the address, the key and the model."""
    factor: Decimal = Decimal(1)
    """The dearest tier's rates, as a multiple of the standard ones."""
    ignores_limit: bool = False
    """Whether the server has exceeded an output limit, as when it does not count reasoning."""
    extra_micros: int = 0
    """The highest other extra cost of one call, such as for a prompt that a gateway adds."""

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
    """Whether this bill is an upper bound, because the API did not report the usage."""
    surcharges: Surcharges | None = None
    """The account's updated surcharges, if this call changed what is known of them."""
    surprises: str = ""
    """Sentences that describe any usage in the reply that devorch had not asked for."""
    model: str = ""

    @property
    def is_worst_case(self) -> bool:
        """Whether this bill comes from the quote alone, with no reported usage."""
        return self.assumed and not self.prompt_tokens


@dataclass(frozen=True)
class PriceGuess:
    """What a quote assumes while the model account's surcharges are still unknown."""

    model: str
    account: str
    factor: Decimal
    """The multiplier of the dearest possible tier, which the quote includes."""
    doubts_limit: bool
    """Whether the server might ignore an output limit."""


@dataclass(frozen=True)
class Quote:
    prompt_micros: int
    micros_per_output_token: Decimal
    max_tokens: int
    model: str = ""
    guess: PriceGuess | None = None
    caveat: str = ""
    """Sentences that explain why the quote is far above the list price, if it is."""

    def worst_case(self, max_tokens: int) -> int:
        return self.prompt_micros + math.ceil(self.micros_per_output_token * max_tokens)

    def affordable_tokens(self, available: int) -> int | None:
        """Return the longest reply that `available` pays for, or None if too short to be useful."""
        if self.worst_case(self.max_tokens) <= available:
            return self.max_tokens
        if self.worst_case(SHORTEST_USEFUL_REPLY) > available:
            return None
        return int((available - self.prompt_micros) / self.micros_per_output_token)

    def tokens_before_hand_over(self, available: int) -> int:
        """Return the largest output limit that leaves money for a final hand-over turn."""
        spare = available - self.worst_case(HAND_OVER_REPLY) - self.prompt_micros // 4
        if not self.micros_per_output_token:
            return self.max_tokens if spare >= 0 else 0
        # The reply is paid for again in the next prompt, at about a quarter of its price.
        return min(self.max_tokens, int(spare / self.micros_per_output_token * 4 / 5))
