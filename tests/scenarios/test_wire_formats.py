"""The loop's model on each wire format, through the makers' SDKs and with no workers."""

import json
from decimal import Decimal

import pytest

from agents.conversation import Conversation
from agents.failures import Outage, PromptTooLong
from agents.journal import Note, Prompt, Result, decode, encode
from agents.models import openai_chat, openai_responses
from agents.models.client import WIRES, ApiModel
from agents.models.endpoints import Endpoint
from agents.models.prices import Price, StatedModel
from agents.models.servers import Server
from agents.models.wire import ErrorEvent
from devorch.operations.doctor import Doctor
from devorch.runtime.model_calls import CallWatcher
from tests.support.replies import say, sh
from tests.support.servers import API_KEY, OPENAI_KEY

pytestmark = pytest.mark.quick

TOOL = {"name": "terminal", "description": "Runs it.", "input_schema": {"type": "object"}}
every_api = pytest.mark.parametrize("api", WIRES)


def begin():
    return Conversation([Prompt("house-coder", "Be good.", [TOOL], "# Task a: Do it.")])


def take_turn(api, conversation, max_tokens=1000, name="house-coder"):
    """The reply goes through the journal's stored form, as after a crash."""
    stated = StatedModel(Decimal(2), Decimal(10), Decimal("0.5"), api=api)
    server = Server(Endpoint.of(api), API_KEY if api == "anthropic" else OPENAI_KEY)
    model = ApiModel(name, Price(name, stated), server, CallWatcher())
    reply, bill = model.ask(conversation, max_tokens)
    conversation.add(decode(*encode(reply)))
    for call in list(conversation.unanswered):
        conversation.add(Result(call.key, "Fine. " * 1000))
    if not conversation.awaits_reply:
        conversation.add(Note("Go on."))
    return reply, bill


@every_api
def test_reasoning_is_carried_on_and_cached_and_reasoning_tokens_are_priced(model, api):
    model.default, conversation = lambda request: say("So.") + sh("ls") + sh("pwd"), begin()
    bills = [take_turn(api, conversation)[1] for _ in range(4)]
    assert json.dumps(model.requests[-1].body).count("Hm.") == 3
    assert bills[-1].cached_tokens > 2000
    for bill, request in zip(bills, model.requests, strict=True):
        assert bill.micros == pytest.approx(request.micros, abs=1)


def test_a_conversation_goes_on_when_its_models_api_is_changed(model):
    conversation = begin()
    model.default = lambda request: say("So.") + sh("ls")
    model.thinks = False  # an API may insist on its own reasoning, which no other can give
    for api in [*WIRES, *reversed(WIRES)]:
        take_turn(api, conversation)
    assert [request.turn for request in model.requests] == list(range(6))


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses"])
def test_the_messages_api_is_not_sent_another_formats_reasoning(model, api):
    model.default, conversation = lambda request: sh("ls"), begin()
    take_turn(api, conversation)
    take_turn("anthropic", conversation)
    assert "Hm." not in json.dumps(model.requests[-1].body)


@every_api
def test_each_way_that_a_reply_can_stop(model, api):
    thought_only, long = say(""), sh("ls").but(output_tokens=5000)
    model.script("a", thought_only, long, say("No.", stop="refusal"), sh("ls"))
    model.script("a", sh("rm -r half").but(cut="silently"))
    conversation = begin()
    stops = [take_turn(api, conversation)[0].stop_reason for _ in range(4)]
    assert stops == ["end_turn", "max_tokens", "refusal", "tool_use"]
    with pytest.raises(Outage, match="cut off") as cut:
        take_turn(api, conversation)
    assert cut.value.bill is None
    model.window = 10
    with pytest.raises(PromptTooLong):
        take_turn(api, conversation)


@pytest.mark.parametrize("name", ["gpt-5.2", "house-coder"])
def test_a_chat_server_gets_the_output_limit_under_the_name_that_it_obeys(model, name):
    model.script("a", sh("ls").but(output_tokens=5000))
    assert take_turn("openai-chat", begin(), 300, name)[1].output_tokens == 300


def test_arguments_that_are_not_json_reach_the_tool_as_a_wrong_argument():
    call = {"name": "terminal", "arguments": '{"command": "rm -r ha'}
    chat, responses = openai_chat.reader(), openai_responses.reader()
    message = {"tool_calls": [{"id": "c", "function": call}]}
    chat.add_whole({"choices": [{"message": message, "finish_reason": "stop"}]})
    item = call | {"type": "function_call", "call_id": "c"}
    responses.add_whole({"status": "completed", "output": [item]})
    for reader in (chat, responses):
        [block] = reader.blocks()
        assert block["input"] == {"invalid_json": call["arguments"]}


def test_doctor_checks_the_key_of_each_api_in_use_and_no_other(database, model, repo, monkeypatch):
    def key_finding(**settings):
        findings = Doctor(repo.describe("doctored", "a", model="gpt-5.2", **settings)).examine()
        return next(finding for finding in findings if finding.subject == "key")

    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert key_finding().level == "ok"
    assert "ANTHROPIC_API_KEY is not set" in key_finding(review={"model": "claude-haiku-4-5"}).text
    monkeypatch.setenv("OPENAI_API_KEY", "wrong")
    assert "refused OPENAI_API_KEY" in key_finding().text
    assert model.requests == []


def test_a_cost_that_comes_with_an_error_is_read():
    reader, usage = openai_chat.reader(), {"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.05}
    with pytest.raises(ErrorEvent):
        reader.add({"error": {"message": "It broke."}, "usage": usage})
    assert reader.tokens(long_cache=False).stated_cost == Decimal("0.05")


def test_tools_that_codex_sends_in_the_input_survive_under_a_gateways_own_name():
    tools = {"type": "additional_tools", "role": "developer", "tools": [{"type": "custom"}]}
    body = {"input": [tools, {"role": "user", "content": "Go."}]}
    price = Price("team/gpt-6.2-sol", StatedModel(Decimal(2), Decimal(10)))
    assert tools in openai_responses.adapted(body, price)["input"]
