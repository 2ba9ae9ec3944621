from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

from agents.prices import Price, StatedModel

prices = st.sampled_from(
    [
        Price("claude-sonnet-5-5", StatedModel()),
        Price("claude-sonnet-4-5", StatedModel()),  # dearer past 200,000 tokens
        Price("stated", StatedModel(Decimal("0.333"), Decimal("7.77"))),
        Price("free", StatedModel(Decimal(0), Decimal(0))),
    ]
)
tokens = st.integers(0, 150_000)


@given(prices, tokens, tokens, tokens, st.booleans(), st.integers(0, 3_000_000))
def test_no_usage_within_a_quote_costs_more_than_was_available(
    price, plain, read, written, long_cache, available
):
    quote = price.quote(plain + read + written, 8_000, long_cache)
    output = quote.affordable_tokens(available)
    if output is None:
        assert quote.worst_case(256) > available
    else:
        cost = price.cost(
            plain=plain, read=read, written=written, written_1h=written * long_cache, output=output
        )
        assert cost <= quote.worst_case(output) <= available
