"""A task never costs more than it was given, by the stand-in's own bill."""

import pytest

from devorch.backlog.tasks import unblock
from devorch.models import Project
from tests.support.replies import done, sh, write

pytestmark = pytest.mark.both_stacks

DEAR = {
    "model": "dear-model",
    "models": {"dear-model": {"input": 2, "output": 40, "cache_read": 0.1}},
}
THIRTY_CENTS = sh("true").but(output_tokens=7_500)


@pytest.mark.quick
def test_replies_of_thirty_cents_stay_within_fifty(shop, model):
    model.default = lambda request: THIRTY_CENTS
    shop.run("a", **DEAR)
    assert shop.statuses() == {"a": "budget_exceeded"}
    assert 450_000 < model.bill() <= shop.task("a").spent_micros <= 500_000
    assert model.requests[1].body["max_tokens"] < THIRTY_CENTS.output_tokens


def test_inference_in_one_region_is_reserved_and_charged(shop, model):
    model.region = "us"
    model.default = lambda request: THIRTY_CENTS
    shop.run("a", **DEAR)
    assert 450_000 < model.bill() <= 500_000
    assert shop.task("a").spent_micros == pytest.approx(model.bill(), abs=len(model.requests))


def test_fast_mode_that_a_gateway_turns_on_is_charged_and_then_reserved(shop, model):
    model.speed = "fast"
    model.default = lambda request: sh("true").but(output_tokens=4_000)
    shop.run("a", **DEAR)
    assert 450_000 < model.bill() <= 500_000
    assert shop.task("a").spent_micros == pytest.approx(model.bill(), abs=len(model.requests))


def test_a_new_model_with_no_stated_cache_prices_is_charged_as_it_is_billed(shop, model):
    model.script("a", sh("seq 2000"), sh("true"), write("a.txt") + done())
    shop.run("a", model="claude-sonnet-9", models={"claude-sonnet-9": {"input": 2, "output": 10}})
    assert model.requests[-1].usage["cache_read_input_tokens"] > 2_000
    assert shop.task("a").spent_micros == pytest.approx(model.bill(), abs=len(model.requests))


def test_a_huge_tool_result_is_paid_for_before_it_is_sent(shop, model):
    # Output is free, so that nothing but the bound on the prompt keeps the second request back.
    model.default = lambda request: sum([sh("seq 9999")] * 10, sh("true"))
    prices = {"dear-model": {"input": 2, "output": 0, "context_window": 1_000_000}}
    shop.run("a", model="dear-model", models=prices, limits={"task_budget": 0.10})
    assert (shop.statuses(), len(model.requests)) == ({"a": "budget_exceeded"}, 1)

    model.default = lambda request: write("a.txt") + done()
    model.script("b", sum([sh("seq 9999")] * 10, sh("true")))
    shop.run("b", model="dear-model", models=prices, limits={"task_budget": 5})
    assert model.heard("b")[1].micros > 100_000, "That request would have fitted the budget."


def test_twenty_agents_share_a_project_cap(shop, model):
    model.default = lambda request: THIRTY_CENTS.but(seconds=0.2)
    shop.run(*(f"t{n}" for n in range(20)), agents=20, limits={"project_budget": 2}, **DEAR)
    assert 1_900_000 < model.bill() <= shop.project.spent_micros <= 2_000_000
    assert "cap of $2.00 is spent" in shop.events("dev.paused")[0]


def test_agents_wait_while_only_reservations_fill_the_cap(shop, model):
    model.default = lambda request: (write(f"{request.task}.txt") + done()).but(seconds=0.2)
    shop.run("a", "b", "c", agents=3, limits={"project_budget": 0.13})
    assert set(shop.statuses().values()) == {"in_review"}
    first, second, third = model.requests
    assert first.answered < second.received
    assert second.answered < third.received


def test_only_a_person_grants_more(shop, model):
    shop.run("a", limits={"task_budget": 0.001})
    assert (shop.statuses(), model.requests) == ({"a": "budget_exceeded"}, [])
    model.script("a", write("a.txt") + done())
    unblock(shop.owner, shop.task("a"), budget_micros=200_000)
    shop.settle()
    assert (shop.task("a").status, shop.task("a").budget_micros) == ("in_review", 200_000)


def test_a_worker_refuses_an_unpriced_model_that_was_set_after_activation(shop, model):
    shop.start()
    Project.objects.filter(slug=shop.slug).update(model="dear-model")
    shop.load("a")
    shop.settle()
    assert "No price is known for the model dear-model" in shop.agent().pause_reason
    assert (shop.statuses(), model.requests) == ({"a": "todo"}, [])


def test_the_cache_lasts_an_hour_only_where_the_suite_outlasts_five_minutes(shop, model):
    model.default = lambda request: write(f"{request.task}.txt") + done()
    shop.run("quick")
    shop.project.green_suites.update(seconds=301)
    shop.run("quick", "slow")
    [quick], [slow] = model.heard("quick"), model.heard("slow")
    markers = [each.body["messages"][-1]["content"][-1]["cache_control"] for each in (quick, slow)]
    assert [marker.get("ttl") for marker in markers] == [None, "1h"]
    assert 0 <= shop.task("slow").spent_micros - model.bill("slow") < 1
