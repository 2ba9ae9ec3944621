"""Look a model up in genai-prices' offline table."""

from decimal import Decimal

import genai_prices
from genai_prices import Usage
from genai_prices.types import PriceCalculation, Tier, TieredPrices

from agents.models.names import maker_of, makers_name

CACHE_READ = Decimal("0.1")  # some models give a larger discount
# Models that genai-prices lacks, each with a model that is documented to cost the same.
PRICED_LIKE = {"claude-mythos-5": "claude-fable-5", "claude-mythos-5-1": "claude-fable-5-1"}


def listing_of(model: str) -> PriceCalculation | None:
    name, maker = makers_name(model), maker_of(model) or "anthropic"
    if ":" in name:  # OpenRouter's variants, such as `:online`, have prices of their own
        return None
    name = PRICED_LIKE.get(name, name)
    try:
        return genai_prices.calc_price(Usage(input_tokens=0), name, provider_id=maker)
    except LookupError:
        return None


def is_listed(model: str) -> bool:
    return listing_of(model) is not None


def published_entry(model: str, url: str) -> dict[str, float]:
    """Return an entry for `models` with the table's prices for a model at this address, if any."""
    try:
        listed = genai_prices.calc_price(Usage(input_tokens=0), model, provider_api_url=url)
    except LookupError:
        return {}
    rates = {
        n: vars(listed.model_price).get(f"{n}_mtok") for n in ("input", "output", "cache_read")
    }
    if not (rates["input"] and rates["output"]):
        return {}
    # A stated price is flat, so the window ends where a longer prompt would cost more.
    steps = [t.start for r in rates.values() if isinstance(r, TieredPrices) for t in r.tiers]
    window = min(filter(None, [listed.model.context_window, *steps]), default=None)
    prices = {name: float(base_of(rate)) for name, rate in rates.items() if rate}
    return prices | ({"context_window": window} if window else {})


def cache_read_share(model: str, listed: PriceCalculation | None) -> Decimal:
    """Return a cached token's cost as a share of a plain one's, or 1 if no discount is known."""
    if listed is None:
        return CACHE_READ if maker_of(model) == "anthropic" else Decimal(1)
    plain = listed.model_price.calc_price(Usage(input_tokens=1))
    read = listed.model_price.calc_price(Usage(input_tokens=1, cache_read_tokens=1))
    return read["input_price"] / plain["input_price"]


def base_of(rate: Decimal | TieredPrices) -> Decimal:
    return rate.base if isinstance(rate, TieredPrices) else rate


def rising(base: Decimal, like: Decimal | TieredPrices | None) -> Decimal | TieredPrices:
    """Return a rate that starts at `base`, and rises for long prompts in proportion to `like`."""
    if not isinstance(like, TieredPrices):
        return base
    return TieredPrices(base, [Tier(t.start, t.price * base / like.base) for t in like.tiers])
