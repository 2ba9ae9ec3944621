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


def test_replies_of_thirty_cents_stay_within_fifty(shop, model):
    model.default = lambda request: THIRTY_CENTS
    shop.run("a", **DEAR)
    assert shop.statuses() == {"a": "budget_exceeded"}
    assert 450_000 < model.bill() <= shop.task("a").spent_micros <= 500_000
    assert model.requests[1].body["max_tokens"] < 5_000


def test_a_huge_tool_result_is_paid_for_before_it_is_sent(shop, model):
    model.default = lambda request: sum([sh("seq 9999")] * 5, sh("true"))
    shop.run("a", limits={"task_budget": 0.10})
    assert shop.statuses() == {"a": "budget_exceeded"}
    assert model.bill() <= 100_000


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
    assert [request.body["cache_control"].get("ttl") for request in (quick, slow)] == [None, "1h"]
    assert 0 <= shop.task("slow").spent_micros - model.bill("slow") < 1
