import pytest

from tests.support.replies import OVERLOADED, Failure, done, say, sh, write

FINISH = write("a.txt") + done()


def test_overload_and_rate_limits_are_waited_out_and_cost_nothing(shop, model):
    limited = Failure(429, "rate_limit_error", headers={"retry-after": "1"})
    model.script("a", OVERLOADED, limited, Failure(500), FINISH)
    shop.run("a")
    assert shop.statuses() == {"a": "in_review"}
    assert model.requests[2].received - model.requests[1].received >= 1
    assert shop.task("a").spent_micros == pytest.approx(model.bill(), abs=1)


@pytest.mark.parametrize("cut", ["silently", "overload"])
@pytest.mark.both_stacks
def test_half_a_tool_call_never_runs_and_its_worst_case_counts_as_spent(shop, model, cut):
    model.script("a", sh("touch half.txt # and much more").but(cut=cut), FINISH)
    shop.run("a")
    assert shop.repo.files("feature/a") == {"README.md", "a.txt"}
    assert shop.project.charges.get(assumed=True).micros >= model.requests[0].micros


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (Failure(401, "authentication_error"), "refused ANTHROPIC_API_KEY"),
        (Failure(402, "billing_error"), "out of credit"),
        (Failure(400, "invalid_request_error", "Your credit balance is too low."), "out of credit"),
        (Failure(429, "rate_limit_error", code="enforced_spend_limit_reached"), "out of credit"),
    ],
)
@pytest.mark.both_stacks
def test_what_no_retry_can_cure_pauses_the_agent_and_keeps_the_task(shop, model, failure, message):
    def fail_from_now_on(request):
        model.trouble = failure
        return failure

    model.script("a", write("a.txt"), fail_from_now_on, done())
    shop.run("a", "b")
    assert (shop.statuses(), len(model.heard("a"))) == ({"a": "todo", "b": "todo"}, 2)
    assert message in shop.agent().pause_reason
    model.trouble = None
    shop.activate()
    shop.settle()
    assert "a.txt" in shop.repo.files("feature/a")


def test_a_long_outage_pauses_the_agent_without_blaming_the_task(shop, model):
    model.default = lambda request: OVERLOADED
    shop.start("a")
    agent = shop.wait(lambda: shop.events("dev.paused") and shop.project.agents.exclude(hold=None))[
        0
    ]
    assert (agent.paused_for, agent.blocks_in_a_row, shop.task("a").blocked) == ("outage", 0, False)


def test_a_budget_that_cut_streams_ate_does_not_trip_the_breaker(shop, model):
    model.default = lambda request: sh("true").but(cut="silently")
    shop.run("a", limits={"task_budget": 0.15})
    assert (shop.task("a").blocked_origin, shop.agent().blocks_in_a_row) == ("infra", 0)


def test_every_stop_reason_leads_somewhere_and_only_tool_use_runs_a_tool(shop, model):
    risky = ["max_tokens", "schema_enforcement_failed", "end_turn"]
    model.script("a", *(write("unwanted.txt").but(stop=stop) for stop in risky))
    model.script(
        "a",
        say("", stop="pause_turn"),
        say("Well", stop="max_tokens"),
        say("x", stop="stop_sequence"),
    )
    model.script("a", say("Full", stop="model_context_window_exceeded"), FINISH)
    model.script("b", say("I would rather not.", stop="refusal"))
    model.script("c", Failure(400, "invalid_request_error", "Something odd."))
    shop.run("a", "b", "c")
    assert shop.statuses() == {"a": "in_review", "b": "stopped", "c": "model_error"}
    assert shop.repo.files("feature/a") == {"README.md", "a.txt"}
    assert model.heard("a")[-1].turn == 0


def test_near_the_served_context_window_it_starts_afresh_from_a_summary(shop, model):
    def reply(request):
        if "MY NOTES" in request.text:
            return FINISH
        return say("MY NOTES") if "nearly full" in request.text else sh("seq 2000")

    model.window, model.default = 20_000, reply
    shop.run("a", model="claude-haiku-4-5")
    assert shop.statuses() == {"a": "in_review"}
    assert (model.requests[-1].turn, len(shop.events("dev.compacted"))) == (0, 1)


def test_a_prompt_that_the_server_finds_too_long_is_compacted_too(shop, model):
    model.window = 6_000
    model.default = lambda request: FINISH if "work so far" in request.text else sh("seq 2000")
    shop.run("a")
    assert shop.statuses() == {"a": "in_review"}
