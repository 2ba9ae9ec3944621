"""What a model costs: as its user stated, or from genai-prices' offline table."""

import math
from dataclasses import asdict, dataclass
from decimal import Decimal

import genai_prices
from genai_prices import Usage
from genai_prices.types import ModelPrice, PriceCalculation

from agents.budget import MICROS, Bill, Quote
from agents.models.endpoints import SERVED_BY_OPENAI, Api

# Anthropic's documented multipliers. They stack.
ONE_REGION = Decimal("1.1")
FAST_MODE = Decimal(2)
CACHE_READ = Decimal("0.1")  # some models give a larger discount
CACHE_WRITE = Decimal("1.25")
CACHE_WRITE_1H = Decimal(2)
WEB_SEARCH_MICROS = 10_000

ANY_REGION = (None, "", "global", "not_available")  # as `usage.inference_geo` reports it
# Models that genai-prices lacks, each with a model that is documented to cost the same.
PRICED_LIKE = {"claude-mythos-5": "claude-fable-5", "claude-mythos-5-1": "claude-fable-5-1"}


class UnpricedModel(Exception):
    def __init__(self, model: str) -> None:
        super().__init__(
            f"No price is known for the model {model}, so no budget could be kept. Check its name, "
            f"or copy its dollars per million tokens from the provider's price list into "
            f"devorch.yaml: models: {{{model}: {{input: …, output: …, cache_read: …}}}}"
        )


@dataclass(frozen=True)
class StatedModel:
    """Dollars per million tokens."""

    input: Decimal | None = None
    output: Decimal | None = None
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None
    context_window: int | None = None
    api: Api | None = None


@dataclass(frozen=True)
class TokenUsage:
    """What a reply says that it used. The prompt is `plain + read + written`."""

    plain: int
    read: int
    written: int
    written_1h: int
    output: int
    region: str | None = None
    fast: bool = False
    web_searches: int = 0


class Price:
    def __init__(self, model: str, stated: StatedModel) -> None:
        listed = _listing(model)
        self._has_been_fast = False  # the dearer mode, which a gateway can turn on unasked
        self._last_quote: tuple[tuple[int, int, bool, bool], Quote] | None = None
        self.listed_window = listed.model.context_window if listed else None
        if stated.input is not None and stated.output is not None:
            read, write = stated.cache_read, stated.cache_write
            if read is None:
                read = stated.input * _cache_read_share(model, listed)
            if write is None:
                write = stated.input * CACHE_WRITE
            self._rates = ModelPrice(
                input_mtok=stated.input,
                output_mtok=stated.output,
                cache_read_mtok=read,
                cache_write_mtok=write,
                cache_write_1h_mtok=max(write / CACHE_WRITE, stated.input) * CACHE_WRITE_1H,
            )
        elif listed:
            self._rates = listed.model_price
        else:
            raise UnpricedModel(model)

    def bill(self, usage: TokenUsage) -> Bill:
        self._has_been_fast |= usage.fast
        prompt_tokens = usage.plain + usage.read + usage.written
        return Bill(self.cost(**asdict(usage)), prompt_tokens, usage.read, usage.output)

    def cost(
        self,
        *,
        plain: int,
        read: int,
        written: int,
        written_1h: int,
        output: int,
        region: str | None = None,
        fast: bool = False,
        web_searches: int = 0,
    ) -> int:
        usage = Usage(
            input_tokens=plain + read + written,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=written_1h,
            output_tokens=output,
        )
        scale = MICROS * _surcharge(one_region=region not in ANY_REGION, fast=fast)
        tokens = math.ceil(self._rates.calc_price(usage)["total_price"] * scale)
        return tokens + web_searches * WEB_SEARCH_MICROS

    def quote(
        self, prompt_tokens: int, max_tokens: int, long_cache: bool, fast: bool = False
    ) -> Quote:
        """The worst case: the whole prompt at its dearest rate, for that size, in one region.

        An account can make one region its default, which only the reply reveals.
        """
        terms = (prompt_tokens, max_tokens, long_cache, fast or self._has_been_fast)
        if (last := self._last_quote) is None or last[0] != terms:  # each call is quoted twice
            self._last_quote = last = (terms, self._quote(*terms))
        return last[1]

    def _quote(self, prompt_tokens: int, max_tokens: int, long_cache: bool, fast: bool) -> Quote:
        usage = Usage(
            input_tokens=prompt_tokens,
            cache_write_tokens=prompt_tokens,
            cache_write_1h_tokens=prompt_tokens if long_cache else 0,
            output_tokens=max_tokens,
        )
        written = self._rates.calc_price(usage)
        plain = self._rates.calc_price(Usage(input_tokens=prompt_tokens))
        read = self._rates.calc_price(
            Usage(input_tokens=prompt_tokens, cache_read_tokens=prompt_tokens)
        )
        prompt_price = max(price["input_price"] for price in (written, plain, read))
        scale = MICROS * _surcharge(one_region=True, fast=fast)
        per_token = written["output_price"] * scale / max_tokens
        return Quote(math.ceil(prompt_price * scale), per_token, max_tokens)


def _listing(model: str) -> PriceCalculation | None:
    name = PRICED_LIKE.get(model, model)
    maker = "openai" if SERVED_BY_OPENAI.match(model) else "anthropic"
    try:
        return genai_prices.calc_price(Usage(input_tokens=0), name, provider_id=maker)
    except LookupError:
        return None


def _cache_read_share(model: str, listed: PriceCalculation | None) -> Decimal:
    """What a cached token costs, as a share of a plain one. Other makers may give no discount."""
    if listed is None:
        return CACHE_READ if model.startswith("claude-") else Decimal(1)
    plain = listed.model_price.calc_price(Usage(input_tokens=1))
    read = listed.model_price.calc_price(Usage(input_tokens=1, cache_read_tokens=1))
    return read["input_price"] / plain["input_price"]


def _surcharge(*, one_region: bool, fast: bool) -> Decimal:
    return (ONE_REGION if one_region else Decimal(1)) * (FAST_MODE if fast else 1)
