"""Quote and bill model calls, at the user's stated prices or those in genai-prices' table."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import ROUND_UP, Decimal
from typing import Any

from genai_prices import Usage
from genai_prices.types import ModelPrice, PriceCalculation
from propcache import cached_property

from agents.budget import DEFAULT_WINDOW, MICROS, Bill, PriceGuess, Quote, Surcharges, dollars
from agents.models.endpoints import Api
from agents.models.names import api_of, is_in_one_region, maker_of
from agents.models.price_table import base_of, cache_read_share, listing_of, rising

# The providers' documented price multipliers. They stack.
ONE_REGION = Decimal("1.1")
CACHE_WRITE = Decimal("1.25")
LONG_CACHE_WRITE = Decimal(2)  # for Anthropic's one hour, and OpenAI's twelve
# The highest multiplier that any model has in each tier, used for a model that lists none.
TIERS = {"fast": Decimal(2), "priority": Decimal("2.5"), "ultrafast": Decimal(6)}
WEB_SEARCH_MICROS = 10_000
# Of a stated cost, what is beyond this multiple of the price is taken for a fee on each call.
HIGHEST_MARKUP = Decimal(20)
FACTOR_STEP = Decimal("0.0001")  # the database's precision

LIMIT_SLACK = 16  # tokens by which even a well-behaved server may exceed an output limit
ANY_REGION = (None, "", "global", "not_available")  # as `usage.inference_geo` reports it


class UnpricedModel(Exception):
    def __init__(self, model: str) -> None:
        super().__init__(
            f"No price is known for the model {model}, so no budget could be kept. Check its name, "
            f"or copy its dollars per million tokens from the provider's price list into "
            f"the project's settings: models: {{{model}: {{input: …, output: …, cache_read: …}}}}"
        )


@dataclass(frozen=True)
class StatedModel:
    """A model's entry under `models` in devorch.yaml. Prices are in dollars per million tokens."""

    input: Decimal | None = None
    output: Decimal | None = None
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None
    context_window: int | None = None
    api: Api | None = None
    endpoint: str | None = None
    parallel: int | None = None

    @property
    def is_free(self) -> bool:
        return self.input == self.output == 0


@dataclass(frozen=True)
class TokenUsage:
    """The usage that a reply reports. The prompt's tokens are `plain + read + written`."""

    plain: int = 0
    read: int = 0
    written: int = 0
    written_long: int = 0
    """The part of `written` that is cached for longer, at a higher rate."""
    output: int = 0
    region: str | None = None
    tier: str | None = None
    web_searches: int = 0
    stated_cost: Decimal = Decimal(0)
    """What the reply says that it cost, in dollars."""

    @property
    def prompt(self) -> int:
        return self.plain + self.read + self.written


@dataclass(frozen=True)
class CallSize:
    """The most tokens that a call is expected to use, and whether it asks for the long cache."""

    prompt_tokens: int
    max_tokens: int
    long_cache: bool


class Price:
    """One model's rates, with the surcharges seen so far on its account."""

    def __init__(
        self,
        model: str,
        stated: StatedModel,
        account: str = "",
        recall: Callable[[str], Surcharges | None] = lambda account: None,
    ) -> None:
        """`recall` loads the account's stored surcharges. `quote` calls it until they are known."""
        self._model, self._account, self._recall = model, account, recall
        self.stated, self.is_free = stated, stated.is_free
        self.maker = None if self.is_free else maker_of(model)
        """Whose own hosted model this is, if Anthropic's or OpenAI's."""
        self.needs_cache_markers = self.maker == "anthropic" or bool(
            stated.cache_write and not self.maker
        )
        self._is_regional = is_in_one_region(model) and stated.input is None
        self._listed = listed = listing_of(model)
        self._is_anthropic = api_of(model, stated.api) == "anthropic"
        self._known: Surcharges | None = None
        self._last_list_price: tuple[CallSize, tuple[Decimal, Decimal]] | None = None
        self.listed_window = listed.model.context_window if listed else None
        self._window = stated.context_window or self.listed_window or DEFAULT_WINDOW
        self._rates = _rates(model, stated, listed)

    def cost(self, usage: TokenUsage) -> int:
        counts = Usage(
            input_tokens=usage.prompt,
            cache_read_tokens=usage.read,
            cache_write_tokens=usage.written,
            cache_write_1h_tokens=usage.written_long,
            output_tokens=usage.output,
        )
        scale = MICROS * self._factor(usage.tier)
        if usage.region not in ANY_REGION or self._is_regional:
            scale *= ONE_REGION
        tokens = math.ceil(self._rates.calc_price(counts)["total_price"] * scale)
        counted = tokens + usage.web_searches * WEB_SEARCH_MICROS
        return max(counted, math.ceil(usage.stated_cost * MICROS))

    def quote(self, size: CallSize) -> Quote:
        """Quote a call's worst case. Until a reply shows the service tier, assume the dearest."""
        if not any(self._list_price(size)):
            return Quote(0, Decimal(0), size.max_tokens, self._model)
        self._known = known = self._known or self._recall(self._account)
        if known:
            return replace(self._quote(size, known), caveat=self._caveat(size, known))
        factor = max(self._listed_factors.values())
        if self._is_anthropic and self._listed and factor == 1:  # it has no fast mode
            return self._quote(size, Surcharges(self._account))
        factor = max(factor, self._factor("fast" if self._is_anthropic else "priority"))
        doubts_limit = not (self._is_anthropic or self._listed)
        guess = PriceGuess(self._model, self._account, factor, doubts_limit)
        return replace(self._quote(size, Surcharges(self._account, factor)), guess=guess)

    def bill(self, usage: TokenUsage, size: CallSize) -> Bill:
        """Return a reply's bill, and remember any surcharge in it for later quotes."""
        counted = self.cost(replace(usage, stated_cost=Decimal(0)))
        micros = self.cost(usage) if usage.stated_cost else counted
        bill = Bill(micros, usage.prompt, usage.read, usage.output, model=self._model)
        if not bill.micros:
            return bill
        has_passed_limit = usage.output > size.max_tokens + LIMIT_SLACK
        markup = min(max(Decimal(1), usage.stated_cost * MICROS / (counted or 1)), HIGHEST_MARKUP)
        factor = (self._factor(usage.tier) * markup).quantize(FACTOR_STEP, ROUND_UP)
        shown = Surcharges(self._account, factor, has_passed_limit)
        output = usage.output if has_passed_limit else min(usage.output, size.max_tokens)
        explained = self._quote(size, Surcharges(self._account, shown.factor)).worst_case(output)
        shown = replace(shown, extra_micros=max(0, bill.micros - explained))
        before, self._known = self._known, shown | (self._known or shown)
        news = None if self._known == before else self._known
        surprises = list(_surprises(usage, size))
        if bill.micros > counted:
            surprises.append("The reply itself stated that cost, which is above the model's price.")
        return replace(bill, surcharges=news, surprises=" ".join(surprises))

    def most_for(self, usage: TokenUsage) -> int:
        """Return the cost of a reply that broke off before it could show its tier or its cost."""
        plain = self.cost(replace(usage, tier=None, stated_cost=Decimal(0)))
        return max(self.cost(usage), math.ceil(plain * (self._known.factor if self._known else 1)))

    def _quote(self, size: CallSize, surcharges: Surcharges) -> Quote:
        """Quote a call at the list price plus `surcharges` and the premium for a fixed region."""
        scale = MICROS * ONE_REGION * surcharges.factor  # an account may fix its region at any time
        prompt, per_token = (price * scale for price in self._list_price(size))
        if surcharges.ignores_limit:
            prompt += per_token * self._window
        prompt_micros = math.ceil(prompt) + surcharges.extra_micros
        return Quote(prompt_micros, per_token, size.max_tokens, self._model)

    def _list_price(self, size: CallSize) -> tuple[Decimal, Decimal]:
        """Return two prices in dollars: the whole prompt at its dearest, and one output token."""
        if (last := self._last_list_price) and last[0] == size:  # one call needs it many times
            return last[1]
        tokens = size.prompt_tokens
        usage = Usage(
            input_tokens=tokens,
            cache_write_tokens=tokens,
            cache_write_1h_tokens=tokens if size.long_cache else 0,
            output_tokens=size.max_tokens,
        )
        written = self._rates.calc_price(usage)
        plain = self._rates.calc_price(Usage(input_tokens=tokens))
        read = self._rates.calc_price(Usage(input_tokens=tokens, cache_read_tokens=tokens))
        prompt = max(price["input_price"] for price in (written, plain, read))
        prices = prompt, written["output_price"] / size.max_tokens
        self._last_list_price = size, prices
        return prices

    def _caveat(self, size: CallSize, known: Surcharges) -> str:
        if not (known.ignores_limit or known.extra_micros):
            return ""
        why = "passed its output limit" if known.ignores_limit else "cost more than its list price"
        least = dollars(self._quote(size, known).prompt_micros)
        return f"A call of {self._model} has {why}, so the next needs at least {least} set aside."

    def _factor(self, tier: str | None) -> Decimal:
        if tier not in TIERS:
            return Decimal(1)
        listed = self._listed_factors[tier]
        return listed if listed > 1 else TIERS[tier]

    @cached_property
    def _listed_factors(self) -> dict[str, Decimal]:
        """Each tier's rates as a multiple of the standard rates, or 1 if the tier is not listed."""
        if not (listed := self._listed):
            return dict.fromkeys(TIERS, Decimal(1))
        standard = {name: base_of(rate) for name, rate in vars(listed.model_price).items() if rate}

        def factor(tier: str) -> Decimal:
            context = {"speed": tier, "service_tier": tier}
            rates = vars(listed.model.get_prices(datetime.now(UTC), context))
            most = max(
                (base_of(rates[n]) / rate for n, rate in standard.items()), default=Decimal(1)
            )
            return most.quantize(FACTOR_STEP, ROUND_UP)

        return {tier: factor(tier) for tier in TIERS}


def stated_cost(usage: dict[str, Any]) -> Decimal:
    """Return the dollars that a reply's usage says it cost, as OpenRouter's and xAI's do, or 0."""

    def amount(value: object) -> Decimal:
        if isinstance(value, int | float) and 0 < value < math.inf:
            return Decimal(str(float(value)))
        return Decimal(0)

    cost = amount(usage.get("cost")) or amount(usage.get("cost_in_usd_ticks")) / 10**10
    if usage.get("is_byok"):  # the maker bills the user's own key, and `cost` is only a fee
        cost += amount((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    return cost


def _surprises(usage: TokenUsage, size: CallSize) -> Iterator[str]:
    if usage.tier in TIERS:
        yield f"It was billed at the {usage.tier} tier, which devorch did not ask for."
    if usage.output > size.max_tokens:
        yield f"It had {usage.output:,} output tokens, with an output limit of {size.max_tokens:,}."
    if usage.prompt > size.prompt_tokens:
        sent = f"devorch sent at most {size.prompt_tokens:,}"
        yield f"The API counted {usage.prompt:,} tokens in the prompt, and {sent}."
    if usage.written_long and not size.long_cache:
        yield "Its prompt was cached for longer than devorch asked."
    if usage.web_searches:
        yield "It searched the web, which devorch did not ask for."


def _rates(model: str, stated: StatedModel, listed: PriceCalculation | None) -> ModelPrice:
    """Return a model's rates, stated or else listed, with any listed premium for long prompts."""
    rates = {name: r for name, r in vars(listed.model_price).items() if r} if listed else {}
    if stated.input is not None and stated.output is not None:
        read, write = stated.cache_read, stated.cache_write
        if read is None:
            read = stated.input * cache_read_share(model, listed)
        if write is None:
            write = stated.input * CACHE_WRITE
        bases = {
            "input_mtok": stated.input,
            "output_mtok": stated.output,
            "cache_read_mtok": read,
            "cache_write_mtok": write,
            "cache_write_1h_mtok": max(write / CACHE_WRITE, stated.input) * LONG_CACHE_WRITE,
        }
        usual = rates.get("input_mtok")
        return ModelPrice(**{n: rising(base, rates.get(n, usual)) for n, base in bases.items()})
    if not listed:
        raise UnpricedModel(model)
    if plain := rates.get("input_mtok"):
        rates.setdefault("cache_write_mtok", plain)
        rates.setdefault("cache_write_1h_mtok", rising(base_of(plain) * LONG_CACHE_WRITE, plain))
    return ModelPrice(**rates)
