"""Tasks and `doctor` on the real llama.cpp server, whose model recites a script."""

from dataclasses import replace

import pytest

from devorch.adapters.model import model_of
from devorch.errors import BadInput
from devorch.models import Project
from devorch.operations.model_checks import Caution, check_model
from tests.support.engines import BUILTIN, CLAUDE_CODE, OLDER_CODEX
from tests.support.llama import NAME, PRICE, Counts, llama_server, total
from tests.support.replies import say
from tests.support.servers import LLAMA_KEY

pytestmark = pytest.mark.usefixtures("sandbox")

APIS = ["anthropic", "openai-chat", "openai-responses"]
FREE = {"input": 0, "output": 0}


def settings(dialect, api, price=PRICE):
    models = {NAME: {"api": api, "endpoint": "llama", **price}}
    return replace(dialect, model=NAME).settings | {"models": models}


def doctor(api="openai-chat", engine="builtin", **stated):
    project = Project(stated_models={NAME: {"api": api, "endpoint": "llama", **FREE, **stated}})
    return check_model(project, NAME, [engine])


@pytest.mark.parametrize(
    ("dialect", "api", "template"),
    [
        *((BUILTIN, api, "mistral") for api in APIS),
        (OLDER_CODEX, "openai-responses", "qwen"),
        (OLDER_CODEX, "openai-responses", "mistral"),
        (CLAUDE_CODE, "anthropic", "mistral"),
    ],
    ids=lambda value: getattr(value, "engine", value),
)
def test_a_task_is_delivered_through_a_strict_template_and_the_ledger_equals_the_servers_counts(
    shop, dialect, api, template
):
    script = [
        say("Let me look.") + dialect.sh("ls") + dialect.sh("seq 200"),
        dialect.sh("echo fine > a.txt"),
        dialect.done("Said with the tool."),  # after the note that this is the last turn
    ]
    with llama_server(*script, template=template) as llama:
        shop.run("a", **settings(dialect, api), limits={"iterations": 3})
        calls = llama.calls()

    assert shop.own_files("a") == {"a.txt"}
    run = shop.project.runs.get()
    assert run.summary == "Said with the tool."
    assert run.journal.filter(kind="note", content__contains="last turn").exists()
    assert shop.project.spent_micros == total(calls).micros
    used = total(calls[-3:])  # on OpenAI's formats the tiny call comes first
    assert Counts(*(getattr(run, name) for name in Counts._fields)) == used
    assert (run.spent_micros, used.cached_tokens > 0) == (used.micros, True)


def test_init_doctor_and_run_need_only_the_servers_address(devorch, repo):
    others = [name for name in devorch.env if name.startswith(("ANTHROPIC_", "DEVORCH_ENDPOINT"))]
    devorch.env = {name: value for name, value in devorch.env.items() if name not in others}
    with llama_server(BUILTIN.sh("echo > a.txt"), BUILTIN.done(), context=16384) as llama:
        devorch.env |= {"OPENAI_BASE_URL": f"{llama.url}/v1", "OPENAI_API_KEY": LLAMA_KEY}
        assert f"model   {NAME}\n" in devorch("init").stdout
        file = repo.path / "devorch.yaml"
        file.write_text(file.read_text().replace("test: ''", "test: 'true'"))
        found = "calls tools, has a window of 16,384 tokens, takes 1 call at a time"
        assert f"ok    model     {NAME} {found}" in devorch("doctor").stdout
        assert "FAIL  model" in devorch("doctor", status=2, OPENAI_API_KEY="wrong").stdout
        devorch("add", "shop", "Add a file")
        devorch("run")
    assert devorch.query("select status from devorch_task") == [("in_review",)]


@pytest.mark.parametrize("api", APIS)
def test_doctor_reads_the_window_of_one_slot_and_fails_an_engine_that_needs_more(database, api):
    with llama_server(context=16384, slots=2, template="mistral"):
        assert "window of 8,192 tokens, takes 2 calls" in doctor(api)
        with pytest.raises(Caution, match="less than the stated `context_window`"):
            doctor(api, context_window=32768)
        with pytest.raises(
            BadInput, match=r"8,192 tokens, and the engine opencode needs.*`-c` for"
        ):
            doctor(api, "opencode")


@pytest.mark.parametrize("price", [FREE, PRICE], ids=["free", "paid"])
def test_doctor_fails_a_template_that_drops_tools_without_a_call(database, price):
    with llama_server(template="no-tools") as llama:
        with pytest.raises(BadInput, match=r"drops all tools.*--jinja"):
            doctor(**price)
        assert llama.calls() == []


def test_babble_is_named_as_the_cause(shop):
    with llama_server(say("Unused."), context=4096, babbles=True) as llama:
        shop.run("a", **settings(BUILTIN, "openai-responses", FREE))
        assert (len(llama.calls()), model_of(shop.project, NAME).window) == (3, 4096)
    assert "wrote without end" in shop.task("a").blocked_reason


def test_a_template_that_drops_tools_holds_the_work_before_any_call(shop):
    with llama_server(template="no-tools") as llama:
        shop.run("a", **settings(BUILTIN, "openai-chat", FREE))
        assert (shop.statuses(), llama.calls()) == ({"a": "todo"}, [])
    assert "drops all tools" in shop.project.holds.get().reason
