"""Prices, and the most that a model call can cost. Money is in integer micro-dollars."""

import math
from dataclasses import dataclass
from decimal import Decimal

MICROS = 1_000_000
SHORTEST_USEFUL_REPLY = 256  # tokens, here and below
HAND_OVER_REPLY = 1500
FIRST_OUTPUT_LIMIT = 16_000  # room to think; more would be money at risk in a cut stream
HIGHEST_OUTPUT_LIMIT = 64_000


def dollars(micros: int) -> str:
    return f"${micros / MICROS:,.4f}" if 0 < micros < 10_000 else f"${micros / MICROS:,.2f}"


def output_limit(cut_replies: int) -> int:
    """It doubles each time that it has cut a reply short."""
    return min(FIRST_OUTPUT_LIMIT << cut_replies, HIGHEST_OUTPUT_LIMIT)


@dataclass(frozen=True)
class Bill:
    micros: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    assumed: bool = False
    """The API did not report the usage, so this bill is an upper bound."""


@dataclass(frozen=True)
class Quote:
    prompt_micros: int
    micros_per_output_token: Decimal
    max_tokens: int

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
