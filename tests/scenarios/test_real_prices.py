"""The budget holds where the provider bills more than the list price."""

import pytest

from devorch.execution.activation import try_again
from devorch.execution.transcripts import latest
from tests.support.engines import BUILTIN, OLDER_CODEX
from tests.support.metering import HOUSE
from tests.support.replies import done, say, sh, write
from tests.support.servers import OPENAI_KEY

GPT = {"model": "gpt-5.5"}  # whose fast tier costs 2.5 times as much


def finish(request):
    return write(f"{request.task}.txt") + done()


def test_the_standard_tier_is_asked_for_where_the_accounts_default_is_fast(shop, model):
    model.default_tier = "priority"
    model.script("a", sh("true"), finish)
    shop.run("a", **GPT)
    assert [request.body["service_tier"] for request in model.requests] == ["default"] * 2
    assert shop.task("a").spent_micros == pytest.approx(model.bill(), abs=2)


def test_a_server_that_knows_no_tiers_is_asked_for_none(shop, model):
    model.default, model.default_tier = finish, None
    shop.run("a", model="gpt-5.2")
    assert shop.statuses() == {"a": "in_review"}


@pytest.mark.parametrize("dialect", [BUILTIN, OLDER_CODEX], ids=lambda dialect: dialect.engine)
def test_a_fast_tier_that_cannot_be_declined_is_reserved_from_the_first_call(shop, model, dialect):
    model.speed = "fast"
    model.default = lambda request: dialect.sh("true").but(output_tokens=16_000)
    shop.run("a", "b", **dialect.settings | GPT, limits={"task_budget": 1})
    assert set(shop.statuses().values()) == {"budget_exceeded"}
    for key in "ab":
        assert 300_000 < model.bill(key) <= 1_000_000
        assert shop.task(key).spent_micros == pytest.approx(model.bill(key), abs=9)


def test_what_an_account_has_shown_outlasts_its_worker_and_the_key_is_not_stored(shop, model):
    model.default = finish
    shop.run("a", **GPT)
    shop.crash()
    shop.run("a", "b", **GPT)
    first, second = (model.heard(key)[0].body["max_output_tokens"] for key in "ab")
    assert first * 2.5 < second
    assert OPENAI_KEY[-10:] not in str(list(shop.project.surcharges.values()))


def test_a_budget_too_small_for_the_dearest_rate_is_still_usable(shop, model):
    model.default = finish
    shop.run("a", **GPT, limits={"task_budget": 0.08})
    assert (shop.statuses(), [r.task for r in model.requests]) == ({"a": "in_review"}, ["", "a"])


@pytest.mark.both_stacks
@pytest.mark.parametrize("dialect", [BUILTIN, OLDER_CODEX], ids=lambda dialect: dialect.engine)
def test_a_call_that_costs_more_than_was_reserved_is_kept_and_holds_the_work(shop, model, dialect):
    def after_a_gateway_changed(request):
        model.added_prompt = 150_000
        return say("Paid for.") + dialect.sh("echo > a.txt")

    model.script("a", dialect.sh("true"), after_a_gateway_changed)
    model.default = lambda request: dialect.sh("echo > b.txt") + dialect.done()
    shop.run("a", "b", **dialect.settings | GPT, limits={"task_budget": 9})
    hold = shop.wait(shop.project.holds.filter(failures__gt=2).first)  # it does not lift by itself
    assert (shop.statuses(), len(model.requests)) == ({"a": "in_progress", "b": "todo"}, 2)
    assert shop.task("a").spent_micros == pytest.approx(model.bill(), abs=2)
    assert f"cost ${model.requests[1].micros / 1e6:.2f}, and only" in hold.reason
    assert "tokens in the prompt" in hold.reason
    assert "Paid for." in [line.text for line in latest(shop.task("a")).lines]

    try_again(shop.owner, shop.project)  # and now it is reserved for
    shop.settle()
    assert set(shop.statuses().values()) == {"in_review"}
    assert "Paid for." in model.heard("a")[2].text


def test_a_server_whose_limit_leaves_out_reasoning_is_found_out_by_a_tiny_call(shop, model):
    def think_at_length(request):
        model.unlimited_reasoning = 90_000
        return finish(request)

    model.default, model.unlimited_reasoning = think_at_length, 300
    shop.run("a", model="house-coder", models=HOUSE)
    assert "output limit" in shop.project.holds.get().reason
    assert (shop.statuses(), model.heard("a")) == ({"a": "todo"}, [])
    assert shop.project.spent_micros == pytest.approx(model.bill(), abs=1)

    try_again(shop.owner, shop.project)
    shop.settle()
    assert (shop.statuses(), model.heard("a")) == ({"a": "budget_exceeded"}, [])
    assert "output limit" in shop.task("a").blocked_reason

    shop.run("a", "b", model="house-coder", models=HOUSE, limits={"task_budget": 2})
    assert (shop.task("b").status, shop.project.holds.count()) == ("in_review", 0)
    assert 900_000 < model.bill("b") <= shop.task("b").spent_micros < 2_000_000


@pytest.mark.both_stacks
def test_a_first_call_that_is_cut_is_charged_at_the_tier_that_the_account_then_shows(shop, model):
    model.script("a", sh("true").but(cut="silently"), sh("true"), finish)
    shop.run("a", model="claude-sonnet-9", models={"claude-sonnet-9": {"input": 2, "output": 10}})
    project, cut = shop.project, shop.project.charges.get(assumed=True)
    assert 16_000 * 11 < cut.micros < 16_000 * 11 * 1.2  # its whole output, in one region
    assert project.spent_micros == sum(charge.micros for charge in project.charges.all())
    assert shop.task("a").spent_micros == sum(c.micros for c in project.charges.exclude(run=None))
    assert shop.statuses() == {"a": "in_review"}
