"""No 24 hours cost more than `daily_budget`, by the stand-in's own bill."""

from datetime import timedelta

import pytest
from django.db.models import F

from devorch.execution.model_probe import probe_model
from devorch.models import Hold
from devorch.runtime import dispatch
from devorch.runtime.leases import Lease
from tests.support.engines import CLAUDE_CODE
from tests.support.replies import burn, call, done, give_up, write

pytestmark = pytest.mark.both_stacks


def let_time_pass(shop, **length):
    shop.project.charges.update(created_at=F("created_at") - timedelta(**length))
    hold = shop.project.holds.get()
    dispatch.check_holds(shop.project, Hold.Cause.DAILY_BUDGET)
    shop.wait(lambda: not Hold.objects.filter(pk=hold.pk, failures=hold.failures).exists())
    shop.settle()


def test_agents_side_by_side_stay_within_the_day_across_a_kill_and_go_on_the_next(shop, model):
    model.default = lambda request: burn(5000)(request).but(seconds=0.2)
    shop.start(*"abcdef", agents=6, limits={"daily_budget": 1.5, "task_budget": 5})
    shop.wait(lambda: len(model.requests) > 8)
    shop.crash()
    shop.settle()
    first_day = model.bill()
    assert 0 < first_day <= shop.project.spent_micros <= 1_500_000
    assert shop.project.spent_micros > 1_450_000
    assert set(shop.statuses().values()) == {"in_progress"}
    [said] = shop.events("execution.daily_budget")
    assert "The daily budget of $1.50 is spent. Work goes on by itself at about" in said

    let_time_pass(shop, hours=23, minutes=50)
    assert model.bill() == first_day
    let_time_pass(shop, minutes=11)
    assert 1_400_000 < model.bill() - first_day <= 1_500_000
    assert shop.project.runs.count() == 6, "Each run went on with its conversation."
    assert shop.events("execution.daily_budget") == [said], "The second hold notifies nobody."


def test_a_few_cents_that_age_out_do_not_start_a_reply_that_would_be_cut(shop, model):
    model.script("a", *[burn(1000)] * 2)
    model.default = burn(15_000)
    shop.run("a", limits={"daily_budget": 0.3, "task_budget": 5})
    calls, charges = len(model.requests), shop.project.charges
    oldest = charges.filter(pk__in=list(charges.order_by("pk").values_list("pk", flat=True)[:2]))
    oldest.update(created_at=F("created_at") - timedelta(hours=25))
    let_time_pass(shop, seconds=1)
    assert len(model.requests) == calls


def test_it_covers_an_outside_engine_a_reviewer_and_a_probe(shop, model):
    review = call("report_review", summary="Fine.", findings=[]).but(output_tokens=16_000)
    model.script("a", CLAUDE_CODE.sh("echo > a.txt"), CLAUDE_CODE.done())
    model.default = lambda request: review
    limits = {"daily_budget": 0.12, "task_budget": 5}
    shop.run("a", **CLAUDE_CODE.settings, review={"model": "claude-opus-5-5"}, limits=limits)
    assert 50_000 < model.bill() <= 120_000
    hold, calls = shop.project.holds.get(), len(model.requests)
    assert set(shop.project.charges.values_list("model", flat=True)) == {
        CLAUDE_CODE.model,
        "claude-opus-5-5",
    }
    shop.project.charges.create(micros=120_000 - shop.project.spent_micros - 9)
    trouble = probe_model(shop.project, "claude-opus-5-5", Lease(shop.task("a").runs.get()))
    assert (hold.cause, trouble.cause, len(model.requests)) == (*["daily_budget"] * 2, calls)


def test_a_free_model_that_escalates_to_a_paid_one_is_capped_too(shop, model):
    model.script("a", give_up())
    model.default = burn(5000)
    free = {"model": "local-model", "models": {"local-model": {"input": 0, "output": 0}}}
    escalate = [{"model": "claude-sonnet-5-5", "task_budget": 3}]
    shop.run("a", **free, escalate=escalate, limits={"task_budget": 0, "daily_budget": 0.2})
    assert 150_000 < model.bill() <= 200_000
    assert shop.project.holds.get().cause == "daily_budget"


@pytest.mark.parametrize(
    "remedy",
    [
        {"limits": {"daily_budget": 1}},
        {"model": "local-model", "models": {"local-model": {"input": 0, "output": 0}}},
    ],
    ids=["a higher budget", "a free model"],
)
def test_a_budget_that_pays_for_no_call_waits_for_a_person(shop, model, remedy):
    model.script("a", write("a.txt") + done())
    shop.run("a", limits={"daily_budget": 0.001})
    hold = shop.project.holds.get()
    assert (hold.needs_person, model.requests) == (True, [])
    assert "cannot pay for the next call" in hold.reason
    shop.load("a", **{"limits": {"daily_budget": 0.001}} | remedy)
    shop.wait(lambda: shop.statuses() == {"a": "in_review"})
