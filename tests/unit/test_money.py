from decimal import Decimal

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents.engines.programs import PROGRAMS
from agents.models.endpoints import Endpoint
from agents.models.price_table import is_listed, published_entry
from agents.models.prices import (
    CallSize,
    Price,
    StatedModel,
    TokenUsage,
    stated_cost,
)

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


@pytest.mark.parametrize(
    ("name", "listed", "factor"),
    [
        ("anthropic/claude-haiku-4.5", "claude-haiku-4-5", 1),
        ("openrouter/openai/gpt-5.2", "gpt-5.2", 1),
        ("azure/gpt-5.5", "gpt-5.5", 1),
        ("global.anthropic.claude-opus-5-5", "claude-opus-5-5", 1),
        ("eu.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5", 1.1),
        ("bedrock/anthropic.claude-sonnet-5-6", "claude-sonnet-5-6", 1.1),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.openai.gpt-5.5", "gpt-5.5", 1.1),
    ],
)
def test_a_listed_model_keeps_its_prices_under_a_clouds_or_a_gateways_name(name, listed, factor):
    usage = TokenUsage(plain=1000, read=50_000, written=2000, output=3000)
    theirs, makers = Price(name, StatedModel()), Price(listed, StatedModel())
    assert theirs.cost(usage) == pytest.approx(makers.cost(usage) * factor, abs=1)
    assert theirs.listed_window == makers.listed_window


@pytest.mark.parametrize(
    "name",
    [
        "openai/gpt-oss-20b",
        "anthropic/claude-sonnet-5.5:online",
        "us-gov.anthropic.claude-opus-5-5",
    ],
)
def test_a_name_that_may_cost_something_else_has_no_price(name):
    assert not is_listed(name)


def test_a_price_from_the_table_holds_for_every_prompt_that_fits_the_window_it_comes_with():
    entry = published_entry("gemini-3-pro-preview", "https://generativelanguage.googleapis.com/v1")
    assert entry == {"input": 2, "output": 12, "cache_read": 0.2, "context_window": 200_000}


@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        ({"cost": 0.25}, "0.25"),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, "0.21"),
        ({"cost": 0.2, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.2}}, "0.2"),
        ({"cost_in_usd_ticks": 5_000_000}, "0.0005"),
        ({"cost": -1}, "0"),
        ({"cost": float("nan")}, "0"),
    ],
)
def test_the_cost_that_a_reply_states(usage, dollars):
    assert stated_cost(usage) == Decimal(dollars)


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


def test_a_markup_that_a_short_reply_has_shown_is_reserved_for_a_long_one():
    price, size = Price("x", StatedModel(Decimal(2), Decimal(10))), CallSize(10_000, 16_000, False)
    price.bill(TokenUsage(plain=10_000, output=10, stated_cost=Decimal("0.0804")), size)
    assert price.quote(size).worst_case(16_000) >= 4 * 180_000
    assert price.most_for(TokenUsage(plain=10_000)) == 4 * 20_000
