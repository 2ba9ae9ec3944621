"""What `init` writes for a model, and what `doctor` finds out about one."""

import os

import pytest
import yaml

from devorch.backlog.detection.model import guess_model
from devorch.errors import BadInput
from devorch.operations.doctor import Doctor
from tests.support.replies import Failure, call, say
from tests.support.servers import OPENAI_KEY, ROUTER_KEY, free_port

FREE = {"api": "openai-chat", "input": 0, "output": 0}
OLLAMA = {"data": [{"id": "nomic-embed-text"}, {"id": "local-model", "owned_by": "library"}]}


@pytest.fixture
def only(monkeypatch, model):
    """Leave only these model variables set. `{url}` stands for the stand-in's address."""

    def only(**variables):
        for name in list(os.environ):
            if name.startswith(("ANTHROPIC_", "OPENAI_", "DEVORCH_ENDPOINT_")):
                monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(url=model.url))

    return only


def guess(name="", engine="builtin", api=None, endpoint=""):
    guessed = guess_model(engine, name, api, endpoint)
    return guessed.name, guessed.entry


def test_with_no_model_named_the_key_that_is_set_decides(only):
    only(OPENAI_API_KEY="k")
    assert guess() == guess(engine="opencode") == ("gpt-6.2-sol", {})
    assert guess(engine="claude-code") == ("claude-sonnet-5-5", {})
    only(OPENAI_API_KEY="k", ANTHROPIC_API_KEY="k")
    assert guess() == ("claude-sonnet-5-5", {})
    only()
    assert guess_model("builtin", "", None, "").remarks == [
        "Export ANTHROPIC_API_KEY before you go on."
    ]


def test_a_local_server_is_asked_for_its_model_which_is_free_unless_it_is_a_gateway(only, model):
    only(OPENAI_API_KEY=OPENAI_KEY, OPENAI_BASE_URL="{url}/v1", ANTHROPIC_API_KEY="")
    model.pages["/v1/models"] = OLLAMA
    assert guess() == guess("local-model") == ("local-model", FREE)
    assert guess(engine="codex") == ("local-model", FREE | {"api": "openai-responses"})
    model.pages["/v1/models"] = {"data": [{"id": "fast", "owned_by": "openai"}]}
    unpriced = FREE | {"input": None, "output": None}
    assert (guess(), guess("not-listed")) == (("fast", unpriced), ("not-listed", unpriced))
    model.pages["/v1/models"] = OLLAMA
    only(OPENAI_BASE_URL="{url}/v1")  # which refuses to say anything without its key
    assert guess("local-model") == ("local-model", unpriced)
    only(OPENAI_BASE_URL=f"http://127.0.0.1:{free_port()}/v1")
    assert guess("local-model") == ("local-model", unpriced)


def test_a_gateways_name_for_a_listed_model_needs_no_price(only, model):
    only(DEVORCH_ENDPOINT_ROUTER_URL="{url}/router/v1", DEVORCH_ENDPOINT_ROUTER_KEY=ROUTER_KEY)
    names = ["qwen/qwen3-coder", "openai/gpt-5.2", "anthropic/claude-sonnet-5.5"]
    model.pages["/v1/models"] = {"data": [{"id": name} for name in names]}
    assert guess() == (names[2], {"endpoint": "router"})
    assert guess(names[1]) == (names[1], {"api": "openai-responses", "endpoint": "router"})


def test_a_model_that_the_engine_cannot_call_is_refused_before_anything_is_written(devorch, repo):
    for arguments, problem in [
        (["--engine", "codex", "--model", "claude-sonnet-5-5"], "speaks openai-responses"),
        (["--endpoint", "http://127.0.0.1:8080"], "must be a short name"),
        (["--model", " "], "model: "),
    ]:
        assert problem in devorch("init", *arguments, status=2).stderr
    assert not (repo.path / "devorch.yaml").exists()


def test_an_address_with_no_scheme_is_refused(only):
    only(OPENAI_API_KEY="k", OPENAI_BASE_URL="localhost:11434")
    with pytest.raises(BadInput, match="OPENAI_BASE_URL must be a whole address"):
        guess()


def test_a_price_that_init_cannot_know_is_left_to_fill_in_and_is_never_free(devorch, repo):
    printed = devorch("init", "--model", "qwen3:30b", "--endpoint", "office").stdout
    assert "Fill in its prices" in printed
    assert "Export DEVORCH_ENDPOINT_OFFICE_URL and DEVORCH_ENDPOINT_OFFICE_KEY" in printed
    written = yaml.safe_load((repo.path / "devorch.yaml").read_text())
    assert written["models"][written["model"]]["endpoint"] == "office"
    report = devorch("doctor", status=2).stdout
    assert "FAIL  price     No price is known for the model qwen3:30b" in report


@pytest.fixture
def finding(database, model, repo):
    def finding(name="local-model", **stated):
        file = repo.describe("doctored", "a", model=name, models={name: FREE | stated})
        found = next(each for each in Doctor(file).examine() if each.subject == "model")
        return f"{found.level} {found.text}"

    return finding


READY = call("say_ready", word="ready")


@pytest.mark.parametrize("api", ["anthropic", "openai-chat", "openai-responses"])
def test_doctor_makes_one_round_trip_with_a_free_model(finding, model, api):
    model.script("", READY, say("Ready."))
    assert finding(api=api, context_window=8192).startswith("ok local-model calls tools")
    assert len(model.requests) == 2
    assert "Noted." in model.requests[1].text


def test_doctor_never_calls_a_paid_model_and_says_if_its_window_is_a_guess(finding, model):
    assert "does not say its window" in finding("house-coder", input=0, output=0.01)
    model.pages["/v1/models"] = {"data": [{"id": "house-coder", "context_length": 65536}]}
    assert finding("house-coder", input=2, output=10).startswith(
        "ok house-coder has a window of 65"
    )
    assert model.requests == []


def test_doctor_reads_ollamas_window_once_the_call_has_loaded_the_model(finding, model):
    def load(request):
        model.pages["/api/ps"] = {
            "models": [{"name": "local-model:latest", "context_length": 2048}]
        }
        return READY

    model.script("", load)
    assert "FAIL local-model: its window is 2,048 tokens" in finding(context_window=32768)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (say("I am ready."), "only said: I am ready."),
        (say("<tool_call>\n<function=say_ready>"), "wrote a tool call as text"),
        (say("so so so", output_tokens=10**5), "wrote 4,096 tokens without calling a tool"),
        (Failure(500, message="tools param requires --jinja flag"), "takes no tools"),
        (Failure(503, "unavailable_error", "Loading model"), "still loading"),
    ],
)
def test_doctor_fails_a_model_that_cannot_work_and_names_the_cause(finding, model, reply, cause):
    model.script("", reply)
    found = finding()
    assert (found[:4], cause in found) == ("FAIL", True)


def test_doctor_fails_a_paid_server_that_is_loading(finding, model):
    model.pages["/v1/models"] = Failure(503, "unavailable_error", "Loading model")
    assert finding("house-coder", input=2, output=10).startswith("FAIL house-coder: The server is")
