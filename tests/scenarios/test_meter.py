"""The meter, on a real run's money. The test plays the engine, over the meter's socket."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from agents.account import MoneyInUse, OutOfMoney
from agents.budget import Bill, Quote
from agents.failures import NoAccess, Outage, PromptTooLong, RequestRejected
from agents.meter.calls import TooManyTurns
from devorch.backlog.tasks import cancel
from devorch.execution.activation import pause
from devorch.models import Project, Reservation
from devorch.runtime.leases import HandOff, LeaseLost
from tests.support.metering import ASK, CHAT, MESSAGES, REQUESTS, RESPONSES, engine_of
from tests.support.replies import Failure, say, sh
from tests.support.servers import API_KEY, wait_for
from tests.support.shop import Shop

pytestmark = pytest.mark.quick

every_format = pytest.mark.parametrize("route", REQUESTS)


@pytest.fixture
def shop(repo, database):
    """With no workers."""
    shop = Shop(repo, None)
    yield shop
    Project.objects.filter(slug=shop.slug).update(state=Project.State.PAUSED)


def spent(shop):
    return shop.task("a").spent_micros


@every_format
def test_replies_pass_through_and_the_ledger_equals_the_bill(shop, model, route):
    model.default, calls = lambda request: say("Well.") + sh("ls"), []
    with engine_of(shop, route, on_reply=calls.append) as engine:
        streamed, plain = engine.ask(), engine.ask(stream=False)
        assert spent(shop) == pytest.approx(model.bill("a"), abs=2)  # before the meter is left
    assert streamed.headers["content-type"] == "text/event-stream"
    assert streamed.text.rstrip().splitlines()[-1].startswith("data:")
    assert plain.json()["usage"] == model.heard("a")[1].usage
    for call in calls:
        assert (call.reply.text, call.reply.blocks[-1]["input"]) == ("Well.", {"command": "ls"})
    run = shop.project.runs.get()
    assert (len(calls), run.turns, run.reserved_micros, engine.meter.stop) == (2, 2, 0, None)


@every_format
@pytest.mark.both_stacks
def test_calls_side_by_side_spend_most_of_the_budget_and_no_more(shop, model, route):
    model.default = lambda request: sh("ls").but(output_tokens=9000, seconds=0.02)
    with engine_of(shop, route, budget=0.5) as engine, ThreadPoolExecutor(8) as pool:
        statuses = set(pool.map(lambda _: engine.ask().status_code, range(12)))
    assert (statuses, type(engine.meter.stop)) == ({200, 402}, OutOfMoney)
    assert 400_000 < model.bill("a") <= spent(shop) <= 500_000


def test_no_reservation_passes_what_is_left_of_the_budget_or_the_cap(shop, sandbox):
    """The last guard of the budget: every call is made on one of these grants."""
    up_to_thirty_cents = Quote(100_000, Decimal(20), max_tokens=10_000)
    with engine_of(shop, budget=0.5) as engine:
        account = engine.meter.account
        first = account.reserve(up_to_thirty_cents)
        with pytest.raises(MoneyInUse):
            account.reserve(up_to_thirty_cents)
        account.settle(first, Bill(300_000))

        last = account.reserve(up_to_thirty_cents)
        assert (last.micros, last.max_tokens) == (200_000, 5_000)
        account.settle(last, Bill(100_000))
        with pytest.raises(OutOfMoney):
            account.reserve(up_to_thirty_cents)

        Project.objects.filter(slug=shop.slug).update(project_budget_micros=450_000)
        assert account.reserve(Quote(0, Decimal(20), 10_000)).micros == 50_000


def test_codex_can_say_which_form_its_request_has(shop, model):
    lite = "x-openai-internal-codex-responses-lite"
    with engine_of(shop, RESPONSES) as engine:
        engine.client.headers.update({lite: "true", "openai-project": "another"})
        engine.ask()
    headers = model.requests[0].headers
    assert (headers.get(lite), headers.get("openai-project")) == ("true", None)


def test_each_call_in_flight_has_its_own_reservation_and_a_cancel_forfeits_all(shop, model):
    answer = threading.Event()
    model.default = lambda request: sh("ls").but(gate=answer)
    with ThreadPoolExecutor(2) as pool, engine_of(shop) as engine:
        asked = [pool.submit(engine.ask) for _ in range(2)]
        wait_for(lambda: len(model.requests) == 2)
        held = [reservation.micros for reservation in shop.project.runs.get().reservations.all()]
        cancel(shop.owner, shop.task("a"))
        answer.set()
        for reply in asked:
            assert "message_stop" not in reply.result().text
        assert (engine.ask().status_code, type(engine.meter.stop)) == (402, LeaseLost)
    assert (len(held), spent(shop)) == (2, sum(held))
    assert not Reservation.objects.filter(run__project=shop.project).exists()


IMAGE_BY_URL = {"type": "image", "source": {"type": "url", "url": "http://127.0.0.1/a.png"}}
ESCAPES = {
    MESSAGES: {
        "speed": "fast",
        "mcp_servers": [{"type": "url"}],
        "thinking": {"type": "enabled", "budget_tokens": 100_000},
        "tools": [{"type": "web_search_20250305", "name": "web_search"}],
        "messages": [ASK, {"role": "user", "content": [IMAGE_BY_URL]}],
    },
    CHAT: {"n": 50, "web_search_options": {}, "max_completion_tokens": 10**6},
    RESPONSES: {"background": True, "store": True, "tools": [{"type": "web_search"}]},
}


@every_format
def test_what_would_escape_the_bound_is_dropped(shop, model, route):
    with engine_of(shop, route) as engine:
        assert engine.ask(service_tier="priority", **ESCAPES[route]).status_code == 200
    [body] = (request.body for request in model.heard("a"))
    assert (body.get("max_tokens") or body["max_output_tokens"]) == 16_000
    assert not any(word in str(body) for word in ("web_search", "a.png", "priority"))
    assert not body.get("store")


def test_a_request_that_cannot_be_bounded_is_refused_and_the_next_is_served(shop, model):
    with engine_of(shop, RESPONSES) as engine:
        for fields in (
            {"previous_response_id": "resp_1"},
            {"input": [{"type": "item_reference", "id": "msg_1"}]},
            {"model": "gpt-unheard-of"},
            {"model": "gpt-4o-search-preview"},
            {"model": None},
            {"input": 7},
            {"max_output_tokens": -1},
        ):
            assert engine.ask(**fields).status_code == 400, fields
        post = engine.client.post
        for content in (b"{", b"[]", b"[" * 5000):
            assert post(RESPONSES, content=content).status_code == 400
        for path in ("/v1/files", "/v1/batches", MESSAGES):
            assert post(path, json={}).status_code == 404
        assert post(RESPONSES, json={}, headers={"authorization": "Bearer x"}).status_code == 401
        with socket.socket(socket.AF_UNIX) as raw:  # a client would send the body before it reads
            raw.connect(str(engine.socket))
            raw.sendall(b"POST /v1/responses HTTP/1.1\r\nContent-Length: 40000000\r\n\r\n")
            assert raw.recv(12) == b"HTTP/1.1 413"
        assert (model.requests, spent(shop)) == ([], 0)
        assert engine.ask().status_code == 200


@every_format
@pytest.mark.parametrize("cut", ["silently", "overload", "dropped"])
def test_a_cut_reply_closes_the_meter_and_is_not_free(shop, model, route, cut):
    model.script("a", sh("ls").but(cut=cut))
    with engine_of(shop, route) as engine:
        engine.ask()
        assert (engine.ask().status_code, isinstance(engine.meter.stop, Outage)) == (402, True)
    charge = shop.project.charges.get(assumed=True)
    assert model.bill() <= charge.micros
    assert (charge.micros < 100_000) == (cut == "overload")


@every_format
def test_a_reply_with_no_usage_counts_at_its_worst_case(shop, model, route):
    model.script("a", sh("ls").but(has_usage=False))
    with engine_of(shop, route) as engine:
        assert (engine.ask().status_code, engine.meter.stop) == (200, None)
    assert shop.project.charges.get(assumed=True).micros > 160_000


def test_the_engine_hears_a_rejection_without_the_key_but_not_trouble_with_the_account(shop, model):
    model.script("a", Failure(400, message=f"Odd, for {API_KEY}."), Failure(401, message=API_KEY))
    with engine_of(shop) as engine:
        rejected = engine.ask()
        assert (engine.meter.stop, type(engine.meter.rejection)) == (None, RequestRejected)
        refused = engine.ask()
    assert (rejected.status_code, rejected.json()["error"]["message"]) == (400, "Odd, for [key].")
    assert (refused.status_code, API_KEY in refused.text) == (402, False)
    assert (type(engine.meter.stop), spent(shop)) == (NoAccess, 0)


def test_a_pause_closes_the_meter(shop, model):
    with engine_of(shop) as engine:
        pause(shop.owner, shop.project)
        assert (engine.ask().status_code, type(engine.meter.stop)) == (402, HandOff)
    assert model.requests == []


def test_only_calls_with_tools_count_as_turns(shop, model):
    with engine_of(shop, iterations=1) as engine:
        replies = [engine.ask(tools=[], model="claude-haiku-4-5"), engine.ask(), engine.ask()]
    assert [reply.status_code for reply in replies] == [200, 200, 402]
    assert type(engine.meter.stop) is TooManyTurns


def test_a_long_prompt_is_bounded_by_its_last_count_and_not_by_its_bytes(shop, model):
    def reply(request):
        held.append(shop.project.runs.get().reserved_micros)
        return say("Go on.")

    held, model.default = [], reply
    messages = [ASK, {"role": "user", "content": "word " * 40_000}]
    with engine_of(shop) as engine:
        engine.ask(messages=messages, max_tokens=100)
        messages += [{"role": "assistant", "content": "Go on."}, ASK]
        engine.ask(messages=messages, max_tokens=100)
    assert model.requests[1].micros < held[1] < held[0] / 3


def test_an_engine_that_hangs_up_is_still_billed_what_the_call_cost(shop, model):
    model.default = lambda request: say("word " * 200_000).but(output_tokens=100)
    body = REQUESTS[MESSAGES] | {"stream": True}
    with engine_of(shop) as engine, engine.client.stream("POST", MESSAGES, json=body):
        pass
    assert spent(shop) == pytest.approx(model.bill(), abs=1)


def marked(piece, marker):
    return [{"role": "user", "content": [piece | marker]}]


BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit", "ttl": "12h"}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
LONG_LIVED = {"cache_control": {"type": "ephemeral", "ttl": "12h"}}
DEARER_CACHES = {
    MESSAGES: {"messages": marked({"type": "text", "text": "Hi."}, LONG_LIVED), **LONG_LIVED},
    CHAT: {
        "messages": marked(IMAGE, BREAKPOINT),
        "tools": [REQUESTS[CHAT]["tools"][0] | LONG_LIVED],
    },
    RESPONSES: {"input": marked({"type": "input_text", "text": "Hi."}, BREAKPOINT)},
}


@every_format
def test_a_cache_lifetime_with_no_known_price_does_not_pass(shop, model, route):
    with engine_of(shop, route) as engine:
        assert engine.ask(**DEARER_CACHES[route]).status_code == 200
    assert "12h" not in str(model.requests[-1].body)


def test_a_fault_of_devorchs_own_is_not_called_a_malformed_request(shop, model):
    with engine_of(shop, on_request=lambda wire, body: {}["oops"]) as engine:
        assert "malformed" in engine.ask(messages=7).text
        assert "malformed" not in engine.ask().text
    assert type(engine.meter.stop) is KeyError


TOO_LONG = Failure(400, "invalid_request_error", "prompt is too long")


@pytest.mark.parametrize(
    ("reply", "fields", "stop"),
    [
        (say("A title."), {"tools": []}, TooManyTurns),
        (TOO_LONG, {}, PromptTooLong),
        (Failure(400, "invalid_request_error", "Odd."), {}, RequestRejected),
        (Failure(404), {"model": "claude-haiku-4-5"}, TooManyTurns),
        (say("Unheard."), {"max_tokens": -1}, RequestRejected),
    ],
    ids=["no tools", "too long", "rejected", "another model", "refused by the meter"],
)
def test_calls_that_are_no_turns_have_a_limit_too(shop, model, reply, fields, stop):
    model.default = lambda request: reply
    with engine_of(shop, iterations=3) as engine:
        statuses = [engine.ask(**fields).status_code for _ in range(20)]
    assert (statuses[-1], type(engine.meter.stop)) == (402, stop)


def test_the_engine_is_not_invited_to_retry_what_can_never_succeed(shop, model):
    model.script("a", Failure(429, "tokens", "Request too large for gpt-5.2."))
    with engine_of(shop, RESPONSES) as engine:
        assert (engine.ask().status_code, engine.meter.stop) == (400, None)


def test_a_side_call_that_succeeds_does_not_excuse_a_failing_conversation(shop, model):
    with engine_of(shop) as engine:
        shop.project.runs.update(outages=4)
        engine.ask(tools=[])
        assert shop.project.runs.get().outages == 4
        engine.ask()
        assert shop.project.runs.get().outages == 0
