"""The loop on OpenAI's two formats, and projects that use two makers' APIs at once."""

import pytest

from devorch.errors import BadInput
from tests.support import model_openai
from tests.support.metering import HOUSE
from tests.support.replies import Failure, call, done, say, sh, write
from tests.support.servers import OPENAI_KEY


@pytest.mark.parametrize("name", ["house-coder", "gpt-5.2"])
def test_a_task_is_delivered_and_the_ledger_equals_the_bill(shop, model, name):
    shop.repo.commit({"leak.txt": OPENAI_KEY})
    look = say("Let me look.") + call("read_file", path="leak.txt") + sh("env; seq 2000")
    model.script("a", look, write("a.txt"), done())
    shop.run("a", model=name, models=HOUSE, effort="low")
    assert shop.statuses() == {"a": "in_review"}
    assert shop.task("a").spent_micros == pytest.approx(model.bill("a"), abs=3)
    assert shop.project.runs.get().cached_tokens > 2000
    last = model.requests[-1]
    assert (last.body.get("reasoning_effort") or last.body["reasoning"]["effort"]) == "low"
    assert (last.turn, "2000" in last.text, OPENAI_KEY in last.text) == (2, True, False)


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (Failure(429, "insufficient_quota", code="insufficient_quota"), "account"),
        (Failure(503, "server_error"), "outage"),
    ],
)
def test_trouble_with_one_maker_holds_only_the_agents_that_call_it(shop, model, failure, cause):
    model.default = lambda request: failure
    model.script("", *[lambda request: model.default(request)] * 50)
    model.script("b", write("b.txt"), done())
    tasks = [{"key": "a", "title": "A", "module": "app"}]
    modules = [{"name": "app", "model": "gpt-5.2"}, {"name": "web"}]
    shop.start(tasks=tasks, modules=modules)
    hold = shop.wait(lambda: shop.project.holds.first())
    assert (hold.cause, hold.subject) == (cause, "OPENAI_BASE_URL")

    shop.load(tasks=[*tasks, {"key": "b", "title": "B", "module": "web"}], modules=modules)
    shop.activate()
    shop.wait(lambda: shop.statuses()["b"] == "in_review" and shop.project.holds.exists())
    model.default = lambda request: write("a.txt") + done()
    shop.wait(lambda: shop.statuses()["a"] == "in_review")


def test_the_key_that_the_budget_guards_cannot_be_passed_to_agents(shop, sandbox):
    shop.load("a", sandbox={"env": ["OPENAI_API_KEY"]})
    shop.activate(impl="real")
    shop.load("a", model="gpt-5.2", sandbox={"env": ["OPENAI_API_KEY"]})
    with pytest.raises(BadInput, match="agents must not see it"):
        shop.activate(impl="real")


@pytest.mark.parametrize("name", ["house-coder", "gpt-5.2"])
def test_output_before_any_error_is_charged(shop, model, monkeypatch, name):
    monkeypatch.setattr(model_openai, "SERVER_ERROR", {"code": "invalid_prompt", "message": "No."})
    model.script("a", sh("true").but(cut="overload"))
    shop.run("a", model=name, models=HOUSE)
    assert shop.statuses() == {"a": "model_error"}
    assert shop.task("a").spent_micros >= model.bill() > 0
