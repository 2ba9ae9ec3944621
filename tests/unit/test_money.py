from decimal import Decimal

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents.engines.programs import PROGRAMS
from agents.models.endpoints import Endpoint
from agents.models.prices import CallSize, Price, StatedModel, TokenUsage

models = st.sampled_from(
    [
        ("claude-sonnet-5-5", StatedModel()),
        ("claude-sonnet-4-5", StatedModel()),  # dearer past 200,000 tokens
        ("stated", StatedModel(Decimal("0.333"), Decimal("7.77"))),
        ("claude-haiku-5-5", StatedModel()),  # dearer past 100,000
        ("dear-reads", StatedModel(Decimal(1), Decimal(1), cache_read=Decimal(9))),
        ("claude-opus-5-6", StatedModel()),
        ("gpt-5.5", StatedModel()),
        ("gpt-5.5", StatedModel(Decimal(4), Decimal(24))),
        ("free", StatedModel(Decimal(0), Decimal(0))),
    ]
)
tokens = st.integers(0, 150_000)


@given(models, tokens, tokens, tokens, st.booleans(), st.booleans(), st.integers(0, 30_000_000))
def test_no_usage_within_a_quote_costs_more_than_was_available(
    model, plain, read, written, long_cache, fast, available
):
    price = Price(*model)
    quote = price.quote(CallSize(plain + read + written, 8_000, long_cache))
    output = quote.affordable_tokens(available)
    if output is None:
        assert quote.worst_case(256) > available
    else:
        has_fast_tier = fast and not model[0].startswith(("claude-sonnet", "claude-haiku"))
        tier = ("priority" if model[0].startswith("gpt") else "fast") if has_fast_tier else None
        usage = TokenUsage(plain, read, written, written * long_cache, output, "us", tier)
        assert price.cost(usage) <= quote.worst_case(output) <= available


@pytest.mark.parametrize(
    ("model", "micros"), [("claude-opus-5-5", 500), ("claude-opus-9", 1_000), ("other", 10_000)]
)
def test_a_stated_price_gets_only_the_cache_discount_that_is_known(model, micros):
    price = Price(model, StatedModel(Decimal(10), Decimal(50)))
    assert price.cost(TokenUsage(read=1_000)) == micros


def test_a_stated_price_keeps_the_listed_window():
    assert Price("claude-haiku-4-5", StatedModel(Decimal(1), Decimal(5))).listed_window == 200_000


@pytest.mark.parametrize(
    ("model", "tier"),
    [
        ("claude-fable-5-2", "fast"),
        ("claude-opus-5-5", "fast"),
        ("claude-opus-4-8", "fast"),
        ("gpt-5.2", "priority"),
        ("gpt-5.5", "priority"),
    ],
)
def test_a_fast_tier_is_charged_as_it_is_listed(model, tier):
    usage = genai_prices.Usage(input_tokens=1_000, output_tokens=1_000)
    context = {"speed": tier, "service_tier": tier}
    listed = genai_prices.calc_price(usage, model, price_context=context)
    cost = Price(model, StatedModel()).cost(TokenUsage(plain=1_000, output=1_000, tier=tier))
    assert cost == listed.total_price * 1_000_000


def test_the_surcharge_for_a_region_is_on_tokens_and_not_on_searches():
    price = Price("claude-mythos-5-1", StatedModel())
    assert price.cost(TokenUsage(output=100, region="us", web_searches=2)) == 5_500 + 20_000


def test_a_stated_price_rises_for_long_prompts_as_the_listed_one_does():
    price = Price("claude-sonnet-4-5", StatedModel(Decimal(3), Decimal(15)))
    assert price.cost(TokenUsage(plain=100_000, output=1_000)) == 300_000 + 15_000
    assert price.cost(TokenUsage(plain=300_000, output=1_000)) == 1_800_000 + 22_500


@pytest.mark.parametrize(("host", "micros"), [("api", 14_000), ("eu.api", 15_400)])
def test_openais_regional_addresses_cost_a_tenth_more(monkeypatch, host, micros):
    monkeypatch.setenv("OPENAI_BASE_URL", f"https://{host}.openai.com/v1")  # which is not called
    usage = TokenUsage(plain=8_000, region=Endpoint("openai").region)
    assert Price("gpt-5.2", StatedModel()).cost(usage) == micros


@pytest.mark.parametrize(
    "model", ["claude-sonnet-5-6", "claude-opus-5-6", *(p.usual_model for p in PROGRAMS.values())]
)
def test_the_newest_models_and_those_that_init_writes_have_a_price(model):
    assert Price(model, StatedModel()).cost(TokenUsage(output=1)) > 0
