"""What a model costs: as its user stated, or from genai-prices' offline table."""

import math
from dataclasses import dataclass
from decimal import Decimal

import genai_prices
from genai_prices import Usage
from genai_prices.types import ModelPrice

from agents.budget import MICROS, Quote


class UnpricedModel(Exception):
    def __init__(self, model: str) -> None:
        super().__init__(
            f"No price is known for the model {model}, so no budget could be kept. Check its name, "
            f"or state its dollars per million tokens in devorch.yaml: "
            f"models: {{{model}: {{input: 3, output: 15}}}}"
        )


@dataclass(frozen=True)
class StatedModel:
    """Dollars per million tokens."""

    input: Decimal | None = None
    output: Decimal | None = None
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None
    context_window: int | None = None


class Price:
    def __init__(self, model: str, stated: StatedModel) -> None:
        self.listed_window: int | None = None
        if stated.input is not None and stated.output is not None:
            # What is not stated errs on the dear side: no discount, and the usual surcharges.
            write = (
                stated.input * Decimal("1.25") if stated.cache_write is None else stated.cache_write
            )
            self._rates = ModelPrice(
                input_mtok=stated.input,
                output_mtok=stated.output,
                cache_read_mtok=stated.input if stated.cache_read is None else stated.cache_read,
                cache_write_mtok=write,
                cache_write_1h_mtok=max(write, stated.input * 2),
            )
            return
        try:
            listed = genai_prices.calc_price(Usage(input_tokens=0), model, provider_id="anthropic")
        except LookupError:
            raise UnpricedModel(model) from None
        self._rates, self.listed_window = listed.model_price, listed.model.context_window

    def cost(self, *, plain: int, read: int, written: int, written_1h: int, output: int) -> int:
        usage = Usage(
            input_tokens=plain + read + written,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=written_1h,
            output_tokens=output,
        )
        return math.ceil(self._rates.calc_price(usage)["total_price"] * MICROS)

    def quote(self, prompt_tokens: int, max_tokens: int, long_cache: bool) -> Quote:
        """The worst case is a miss: the whole prompt written to the cache, at that size's rates."""
        usage = Usage(
            input_tokens=prompt_tokens,
            cache_write_tokens=prompt_tokens,
            cache_write_1h_tokens=prompt_tokens if long_cache else 0,
            output_tokens=max_tokens,
        )
        written = self._rates.calc_price(usage)
        plain = self._rates.calc_price(Usage(input_tokens=prompt_tokens))
        prompt_price = max(written["input_price"], plain["input_price"])
        per_token = written["output_price"] * MICROS / max_tokens
        return Quote(math.ceil(prompt_price * MICROS), per_token, max_tokens)
