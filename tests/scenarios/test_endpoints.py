"""Hosted models at addresses of their own: gateways, clouds, and what they want back."""

import json
from dataclasses import replace

import pytest

from agents.models.endpoints import Endpoint, client_of
from devorch.adapters.model import api_key
from devorch.errors import BadInput
from tests.support.engines import BUILTIN, OPENCODE
from tests.support.metering import CHAT, HOUSE, engine_of
from tests.support.replies import Failure, call, done, say, sh, write
from tests.support.servers import OPENAI_KEY, ROUTER_KEY

ROUTED = {"api": "openai-chat", "endpoint": "router"}
CODER = {"house-coder": HOUSE["house-coder"] | ROUTED}
SIGNING = {
    "gemini-3-pro": ROUTED | {"input": 2, "output": 12, "cache_read": 0.2},
    "anthropic/claude-sonnet-5.5": ROUTED,
}


def keys_sent(model):
    return {r.body["model"]: r.headers["authorization"].split()[-1] for r in model.requests}


def assert_ledger_is_the_bill(shop, model):
    assert 0 <= shop.project.spent_micros - round(model.bill()) <= len(model.requests)


def test_a_coder_and_a_reviewer_on_one_api_each_get_their_own_key(shop, model):
    shop.repo.commit({"leak.txt": ROUTER_KEY})
    review = call("report_review", summary="Read it.", findings=[])
    model.script("a", sh("env; cat leak.txt") + write("a.txt"), done(), review)
    shop.run("a", model="house-coder", models=CODER, review={"model": "gpt-5.2"})
    assert shop.statuses() == {"a": "in_review"}
    assert keys_sent(model) == {"house-coder": ROUTER_KEY, "gpt-5.2": OPENAI_KEY}
    assert "[masked secret]" in model.results("a")[0]
    assert not any(ROUTER_KEY in request.text for request in model.requests)


def test_trouble_with_one_endpoint_holds_only_the_agents_that_call_it(shop, model):
    refused = Failure(401, "authentication_error")
    model.script("", *[refused] * 50)
    model.script("b", write("b.txt"), done())
    tasks = [{"key": key, "title": key, "module": name} for key, name in ["ax", "by"]]
    modules = [{"name": "x", "model": "house-coder"}, {"name": "y", "model": "gpt-5.2"}]
    shop.run(tasks=tasks, modules=modules, models=CODER)
    assert shop.statuses() == {"a": "todo", "b": "in_review"}
    hold = shop.project.holds.get()
    assert hold.subject == "DEVORCH_ENDPOINT_ROUTER_URL"
    assert "refused DEVORCH_ENDPOINT_ROUTER_KEY" in hold.reason


def test_a_key_is_sent_nowhere_until_its_endpoint_has_a_whole_address(monkeypatch):
    endpoint = Endpoint.of("anthropic", "my-gateway")
    monkeypatch.setenv("DEVORCH_ENDPOINT_MY_GATEWAY_KEY", "for-the-gateway-only")
    for url, problem in [("", "is not set"), ("localhost:4000", "whole"), ("http://[", "whole")]:
        monkeypatch.setenv("DEVORCH_ENDPOINT_MY_GATEWAY_URL", url)
        with pytest.raises(BadInput, match=f"DEVORCH_ENDPOINT_MY_GATEWAY_URL .*{problem}"):
            api_key(endpoint)


@pytest.mark.parametrize("typed", ["", "/", "/v1", "/v1/ ", "/v1/chat/completions", "/v1/messages"])
def test_one_address_serves_all_formats_however_it_is_typed(monkeypatch, typed):
    for root in ("http://127.0.0.1:4000", "http://127.0.0.1:4000/api"):
        monkeypatch.setenv("DEVORCH_ENDPOINT_X_URL", root + typed)
        urls = [Endpoint.of(api, "x").url for api in ("anthropic", "openai-chat")]
        assert urls == [root, f"{root}/v1"]


@pytest.mark.parametrize("sdk", ["anthropic", "openai"])
def test_the_headers_for_a_makers_address_do_not_go_to_another(monkeypatch, sdk):
    monkeypatch.setenv(f"{sdk.upper()}_CUSTOM_HEADERS", "x-gate-token: private-1")
    monkeypatch.setenv("OPENAI_ORG_ID", "private-2")
    assert "private" in str(client_of(Endpoint(sdk), "a-new-key").default_headers)
    assert "private" not in str(client_of(Endpoint(sdk, "ROUTER"), "a-new-key").default_headers)


def test_an_endpoints_key_cannot_be_passed_to_agents_under_any_name(shop, sandbox, monkeypatch):
    with pytest.raises(BadInput, match="never shown to agents"):
        shop.load("a", sandbox={"env": ["DEVORCH_ENDPOINT_ROUTER_KEY"]})
    monkeypatch.setenv("OPENROUTER_API_KEY", ROUTER_KEY)
    shop.load("a", model="house-coder", models=CODER, sandbox={"env": ["OPENROUTER_API_KEY"]})
    with pytest.raises(BadInput, match="key in OPENROUTER_API_KEY, so agents must not see it"):
        shop.activate(impl="real")


def test_an_address_in_the_file_is_refused_with_where_it_belongs(shop):
    with pytest.raises(BadInput, match="goes in the variable DEVORCH_ENDPOINT_ROUTER_URL"):
        shop.load("a", models={"mine": {"endpoint": "https://gateway.example.com/v1"}})


def test_an_engine_cannot_use_the_price_of_a_model_on_another_endpoint(shop, model):
    free = {"gpt-5.5": {"api": "openai-chat", "endpoint": "llama", "input": 0, "output": 0}}
    with engine_of(shop, CHAT, models=HOUSE | free) as engine:
        assert "another endpoint" in engine.ask(model="gpt-5.5").text
    assert model.requests == []


@pytest.mark.parametrize("name", SIGNING)
@pytest.mark.parametrize("dialect", [BUILTIN, OPENCODE], ids=lambda dialect: dialect.engine)
def test_signatures_go_back_as_they_came_also_after_a_crash(shop, model, dialect, name):
    look = say("Let me look.") + dialect.sh("seq 2000") + dialect.sh("echo > a.txt")
    model.script("a", look, dialect.sh("echo > b.txt; sleep 60"), dialect.sh("ls"), dialect.done())
    shop.start("a", **replace(dialect, model=name).settings, models=SIGNING)
    shop.wait((shop.worktree() / "b.txt").exists)
    shop.crash()
    shop.settle()

    assert shop.own_files("a") == {"a.txt", "b.txt"}
    last = model.requests[-1]
    assert json.dumps(last.body).count('"signed-') == 3
    assert last.usage["prompt_tokens_details"]["cached_tokens"] > 0.8 * last.usage["prompt_tokens"]
    assert_ledger_is_the_bill(shop, model)


def test_claude_keeps_its_price_and_its_cache_under_bedrocks_name(shop, model):
    name = "us.anthropic.claude-sonnet-5-5"
    model.script("a", sh("seq 2000"), write("a.txt"), done())
    shop.run("a", model=name, models={name: {"endpoint": "router"}})
    assert keys_sent(model) == {name: ROUTER_KEY}
    assert model.requests[-1].cached_share > 0.9
    assert_ledger_is_the_bill(shop, model)


def test_a_stated_cost_above_the_price_is_charged_and_stays_within_the_budget(shop, model):
    model.markup = 4
    model.default = lambda request: sh(f"echo {request.turn}").but(output_tokens=3000)
    shop.run("a", model="house-coder", models=CODER)
    assert shop.statuses() == {"a": "budget_exceeded"}
    assert 250_000 < model.bill("a") <= 500_000
    assert_ledger_is_the_bill(shop, model)


def test_a_stated_cost_below_the_price_does_not_lower_the_charge(shop, model):
    model.markup = 0.5
    model.script("a", write("a.txt"), done())
    shop.run("a", model="house-coder", models=CODER)
    assert shop.project.spent_micros == pytest.approx(2 * model.bill(), abs=3)


def test_a_model_that_was_called_free_and_states_a_cost_holds_the_work(shop, model):
    model.markup = 1
    model.default = lambda request: sh(f"echo {request.turn}")
    shop.run("a", model="house-coder", models={"house-coder": ROUTED | {"input": 0, "output": 0}})
    assert (len(model.requests), shop.project.holds.get().cause) == (1, "overrun")
    assert "The reply itself stated that cost" in shop.project.holds.get().reason
    assert_ledger_is_the_bill(shop, model)
