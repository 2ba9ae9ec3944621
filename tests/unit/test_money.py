from decimal import Decimal

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents.models.prices import Price, StatedModel

prices = st.sampled_from(
    [
        Price("claude-sonnet-5-5", StatedModel()),
        Price("claude-sonnet-4-5", StatedModel()),  # dearer past 200,000 tokens
        Price("stated", StatedModel(Decimal("0.333"), Decimal("7.77"))),
        Price("claude-haiku-5-5", StatedModel()),  # dearer past 100,000
        Price("dear-reads", StatedModel(Decimal(1), Decimal(1), cache_read=Decimal(9))),
        Price("free", StatedModel(Decimal(0), Decimal(0))),
    ]
)
tokens = st.integers(0, 150_000)


@given(prices, tokens, tokens, tokens, st.booleans(), st.booleans(), st.integers(0, 3_000_000))
def test_no_usage_within_a_quote_costs_more_than_was_available(
    price, plain, read, written, long_cache, fast, available
):
    quote = price.quote(plain + read + written, 8_000, long_cache, fast)
    output = quote.affordable_tokens(available)
    if output is None:
        assert quote.worst_case(256) > available
    else:
        cost = price.cost(
            plain=plain,
            read=read,
            written=written,
            written_1h=written * long_cache,
            output=output,
            region="us",
            fast=fast,
        )
        assert cost <= quote.worst_case(output) <= available


NOTHING = {"plain": 0, "read": 0, "written": 0, "written_1h": 0, "output": 0}


@pytest.mark.parametrize(
    ("model", "micros"), [("claude-opus-5-5", 500), ("claude-opus-9", 1_000), ("other", 10_000)]
)
def test_a_stated_price_gets_only_the_cache_discount_that_is_known(model, micros):
    price = Price(model, StatedModel(Decimal(10), Decimal(50)))
    assert price.cost(**NOTHING | {"read": 1_000}) == micros


def test_a_stated_price_keeps_the_listed_window():
    assert Price("claude-haiku-4-5", StatedModel(Decimal(1), Decimal(5))).listed_window == 200_000


@pytest.mark.parametrize("model", ["claude-fable-5-2", "claude-opus-5-5", "claude-opus-4-8"])
def test_fast_mode_is_charged_as_it_is_listed(model):
    usage = genai_prices.Usage(input_tokens=1_000, output_tokens=1_000)
    listed = genai_prices.calc_price(usage, model, price_context={"speed": "fast"})
    cost = Price(model, StatedModel()).cost(
        **NOTHING | {"plain": 1_000, "output": 1_000}, fast=True
    )
    assert cost == listed.total_price * 1_000_000


def test_the_surcharge_for_a_region_is_on_tokens_and_not_on_searches():
    price = Price("claude-mythos-5-1", StatedModel())
    assert price.cost(**NOTHING | {"output": 100}, region="us", web_searches=2) == 5_500 + 20_000
