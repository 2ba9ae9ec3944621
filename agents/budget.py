"""Prices, and the most that a model call can cost. Money is in integer micro-dollars."""

import math
from dataclasses import dataclass
from decimal import Decimal

MICROS = 1_000_000
SHORTEST_USEFUL_REPLY = 256  # tokens


def dollars(micros: int) -> str:
    return f"${micros / MICROS:,.4f}" if 0 < micros < 10_000 else f"${micros / MICROS:,.2f}"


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
