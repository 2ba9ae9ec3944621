import pytest

from tests.support.metering import HOUSE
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
    assert (agent.hold.cause, agent.blocks_in_a_row, shop.task("a").blocked) == ("outage", 0, False)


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
        return say("MY NOTES") if "nearly full" in request.text else sh(f"seq {request.turn} 2000")

    model.window, model.default = 20_000, reply
    shop.run("a", model="claude-haiku-4-5")
    assert shop.statuses() == {"a": "in_review"}
    assert (model.requests[-1].turn, len(shop.events("dev.compacted"))) == (0, 1)


def test_a_prompt_that_the_server_finds_too_long_is_compacted_too(shop, model):
    model.window = 6_000
    model.default = lambda request: FINISH if "work so far" in request.text else sh("seq 2000")
    shop.run("a")
    assert shop.statuses() == {"a": "in_review"}


def test_a_rate_limit_inside_a_stream_is_free_and_its_wait_is_kept(shop, model):
    said = "Rate limit reached for gpt-5.5 on tokens per min. Please try again in 1.5s."
    model.script("a", Failure(200, message=said, code="rate_limit_exceeded"), FINISH)
    shop.run("a", model="gpt-5.5")
    assert shop.statuses() == {"a": "in_review"}
    assert shop.task("a").spent_micros == pytest.approx(model.bill("a"), abs=1)
    assert model.heard("a")[1].received - model.heard("a")[0].received >= 1.5


TOO_LARGE = "Request too large for gpt-5.2 on tokens per min (TPM): Limit 30000, Requested 41000."


@pytest.mark.parametrize(
    ("failure", "sent"),
    [
        (Failure(200, message="This was flagged.", code="cyber_policy"), 1),
        (Failure(429, "tokens", TOO_LARGE, "rate_limit_exceeded"), 1),
        (Failure(200, message="No reason is given.", code="unheard_of"), 7),
        (Failure(503), 7),
        (Failure(403, "permission_error", "The firewall refused this request."), 3),
        (Failure(404, "invalid_request_error", "Item with id 'rs_1' not found."), 3),
    ],
    ids=lambda value: getattr(value, "message", value),
)
def test_an_error_that_only_one_conversation_draws_blocks_only_its_task(shop, model, failure, sent):
    model.default = lambda request: failure if request.task == "a" else FINISH
    shop.run("a", "b", model="gpt-5.2", limits={"task_budget": 5})
    assert shop.statuses() == {"a": "model_error", "b": "in_review"}
    assert len(model.heard("a")) == sent
    assert failure.message in shop.task("a").blocked_reason


def test_a_free_conversation_whose_every_reply_is_cut_ends(shop, model):
    model.default = lambda request: sh("true").but(cut="silently")
    free = {"local-model": HOUSE["house-coder"] | {"input": 0, "output": 0, "cache_read": 0}}
    shop.run("a", model="local-model", models=free)
    assert shop.statuses() == {"a": "model_error"}


def test_an_outage_that_ends_just_before_the_tiny_call_blames_no_task(shop, model):
    model.script("a", *[Failure(500)] * 7, FINISH)
    model.script("", Failure(500), say("Yes."), Failure(500))
    shop.run("a")
    assert shop.statuses() == {"a": "in_review"}


def test_a_rejection_that_the_tiny_call_draws_too_holds_the_work(shop, model):
    model.default = lambda request: write(f"{request.task}.txt") + done()
    model.trouble = Failure(400, "invalid_request_error", "Accept the new terms for made-up-1.")
    shop.repo.write({".env": "LOGIN=made-up-1\n"})  # so that the hold's reason is masked
    shop.run("a", "b", copy=[".env"])
    assert shop.statuses() == {"a": "todo", "b": "todo"}
    hold = shop.wait(shop.project.holds.filter(failures__gt=1).first)
    assert "Accept the new terms for [masked secret]" in hold.reason
    assert shop.project.runs.count() == 1
    model.trouble = None
    shop.wait(lambda: set(shop.statuses().values()) == {"in_review"})
