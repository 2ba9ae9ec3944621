"""A server that is slow, busy, small or untruthful, played by the stand-in."""

import itertools
import threading
import time
from dataclasses import replace
from decimal import Decimal

import pytest
from django.urls import reverse

from agents.conversation import Conversation
from agents.failures import Outage, RequestRejected
from agents.journal import Prompt
from agents.models.client import WIRES, ApiModel
from agents.models.endpoints import Endpoint
from agents.models.prices import Price, StatedModel
from agents.models.servers import Server
from devorch.backlog.tasks import cancel
from devorch.execution.activation import resume
from devorch.runtime.model_calls import CallWatcher, progress_of
from tests.support.engines import BUILTIN, CLAUDE_CODE, OPENCODE
from tests.support.replies import Failure, call, done, say, sh, write
from tests.support.repo import Repo
from tests.support.servers import ROUTER_KEY
from tests.support.shop import Shop

FREE = {"api": "openai-chat", "endpoint": "router", "input": 0, "output": 0}
PROSE = "".join(
    f"Line {n} says that the shop sells its goods at a fair price.\n" for n in range(900)
)


def local(dialect=BUILTIN, **stated):
    settings = replace(dialect, model="local-model").settings
    return settings | {"models": {"local-model": FREE | stated}}


def ask(api, **patience):
    """Make one call of a paid model, whose server may be slow only within these limits."""
    server = Server(Endpoint.of(api, "router"), ROUTER_KEY, **patience)
    price = Price("house-coder", StatedModel(Decimal(2), Decimal(10), api=api))
    conversation = Conversation([Prompt("house-coder", "Be good.", [], "# Task a: Do it.")])
    return ApiModel("house-coder", price, server, CallWatcher()).ask(conversation, 1000)


@pytest.mark.parametrize("api", WIRES)
def test_a_reply_that_is_still_arriving_is_never_cut(model, api):
    ask(api)  # which imports the SDK
    model.script("a", (sh("a") + sh("b") + sh("c") + sh("d")).but(pause=lambda _: time.sleep(0.2)))
    reply, bill = ask(api, stall=2, silence=2)
    assert model.requests[1].answered - model.requests[1].received > 2
    assert (reply.stop_reason, bill.assumed) == ("tool_use", False)


@pytest.mark.parametrize("api", WIRES)
def test_a_connection_that_the_server_is_about_to_close_is_not_used_again(model, monkeypatch, api):
    """llama.cpp offers to keep a connection open, and closes it just after a streamed reply."""
    answer, used = model.answer, []

    def answer_once(http):
        http.close_connection |= http in used
        if http not in used:
            used.append(http)
            answer(http)

    monkeypatch.setattr(model, "answer", answer_once)
    assert [ask(api, parallel=1)[1].assumed for _ in range(2)] == [False, False]


def test_a_stream_that_only_pings_or_is_silent_or_never_ends_is_given_up(model):
    def events_then(extra, seconds):
        def answer(http):
            http.trickle(itertools.repeat(extra), lambda _: time.sleep(seconds))

        return answer

    words = b'data: {"choices": [{"delta": {"content": "%s"}}]}\n\n' % (b"and on " * 2000)
    for extra, seconds, patience, failure, message in [
        (b": ping\n\n", 0.05, {"stall": 1}, Outage, "wrote nothing for 1 seconds"),
        (b"", 2, {"silence": 0.5}, Outage, "state `parallel`"),
        (words, 0.001, {}, RequestRejected, "wrote without end"),
    ]:
        model.answer = events_then(extra, seconds)
        try:
            with pytest.raises(failure, match=message):
                ask("openai-chat", **patience)
        finally:
            del model.answer


@pytest.mark.both_stacks
def test_calls_wait_their_turn_across_projects_and_people_see_how_far_they_are(
    shop, model, tmp_path
):
    answering, finishing = threading.Event(), threading.Event()
    slow = say("Let me think about that.") + write("a.txt")
    model.script("a", slow.but(gate=answering, pause=lambda n: n == 5 and finishing.wait(60)))
    model.default = lambda request: write("b.txt") + done()
    shop.start("a", **local(parallel=1))
    shop.wait(lambda: model.requests)
    other = Shop(Repo(tmp_path / "other"), shop.processes)
    other.repo.commit({"README.md": "Another shop.\n"})
    paid = FREE | {"api": "anthropic", "input": 2, "output": 10, "parallel": 1}
    other.start("b", model="house-coder", models={"house-coder": paid})

    def progress(project):
        return "".join(map(progress_of, project.runs.all()))

    shop.wait(lambda: progress(shop.project) == progress(other.project) == "waiting for the model")
    assert (len(model.requests), other.project.runs.get().reserved_micros) == (1, 0)
    page = shop.client(shop.owner).get(reverse("execution", args=[other.slug])).text
    assert "waiting for the model" in page
    answering.set()
    shop.wait(lambda: progress(shop.project) == "writing ~7 tokens")
    finishing.set()
    other.settle()
    shop.settle()

    assert shop.statuses() | other.statuses() == {"a": "in_review", "b": "in_review"}
    assert [request.task for request in model.requests] == ["a", "b", "a"]
    assert shop.events("dev.retrying") + other.events("dev.retrying") == []
    assert progress(shop.project) == ""


def test_a_cancel_or_a_crash_frees_the_slot_of_a_call_that_is_still_silent(shop, model):
    never = threading.Event()
    model.script("a", done().but(gate=never))
    model.script("b", done().but(gate=never), write("b.txt") + done())
    shop.start("a", "b", **local(parallel=1))
    shop.wait(lambda: model.heard("a"))
    cancel(shop.owner, shop.task("a"))
    shop.wait(lambda: model.heard("b"), seconds=30)
    shop.crash()
    shop.wait(lambda: shop.statuses()["b"] == "in_review", seconds=30)
    never.set()


def test_an_engines_sub_agents_wait_their_turn_too(shop, model):
    for key in "xy":
        model.script(key, say("Looked.", seconds=0.5))
    x, y = (call("Agent", description="Help", prompt=f"# Task {key}: go") for key in "xy")
    model.script("a", x + y + CLAUDE_CODE.sh("echo > a.txt"), CLAUDE_CODE.done())
    shop.run("a", **local(CLAUDE_CODE, api="anthropic", parallel=1))
    assert (shop.statuses(), len(model.requests)) == ({"a": "in_review"}, 4)
    assert all(a.answered < b.received for a, b in itertools.pairwise(model.requests))


def test_run_says_that_it_waits_and_then_counts_the_tokens(devorch, repo, model):
    slow = say("Let me think about that.") + write("a.txt") + done()
    model.script("a", slow.but(seconds=3, pause=lambda n: n == 5 and time.sleep(3)))
    repo.describe("shop", "a", **local())
    printed = devorch("run").stdout
    assert printed.count("waiting for the model") == printed.count("writing ~7 tokens") == 1


def test_on_a_small_window_each_prompt_fits_and_a_summary_replaces_the_one_before(shop, model):
    numbers = itertools.count(1)

    def reply(request):
        if "nearly full" in request.text:
            return say(f"Notes {next(numbers)}. " + "Much was learned. " * 100)
        if "Notes 3." in request.text:
            return write("a.txt") + done()
        n = len(model.requests)
        return call("read_file", path="long.txt", start_line=n) + sh(f"seq {n} 9000")

    shop.repo.commit({"long.txt": PROSE, "AGENTS.md": PROSE})
    model.window, model.default = 4096, reply
    shop.run("a", **local(context_window=4096))

    assert shop.statuses() == {"a": "in_review"}
    assert len(shop.events("dev.compacted")) == 3
    assert all(r.usage["prompt_tokens"] + r.body["max_tokens"] <= 4096 for r in model.requests)
    assert "read on from" in model.results("a")[0]
    last = model.requests[-1].text
    assert (last.count("# Your work so far"), last.count("Notes ")) == (1, 1)


def test_a_summary_is_not_nested_when_the_server_finds_the_prompt_too_long(shop, model):
    too_long = Failure(400, "invalid_request_error", "prompt is too long")
    model.script("a", sh("echo 1"), too_long, sh("echo 2"), too_long, write("a.txt") + done())
    shop.run("a", **local())
    assert model.requests[-1].text.count("# Your work so far") == 1


def test_a_window_that_is_always_full_is_named_as_the_cause(shop, model):
    model.default = lambda request: sh(f"seq {len(model.requests)} 9000")
    tasks = [{"key": "a", "title": "A", "description": PROSE[:6000]}]
    shop.run(tasks=tasks, **local(context_window=4096), limits={"iterations": 8})
    task = shop.task("a")
    assert "window of 4,096 tokens is too small" in task.blocked_reason
    assert "larger window" in task.next_step


@pytest.mark.parametrize(("dialect", "most"), [(BUILTIN, 2048), (OPENCODE, 8192)], ids=str)
def test_a_server_that_truncates_in_silence_holds_the_work_until_it_is_fixed(
    shop, model, dialect, most
):
    shop.repo.commit({"long.txt": PROSE})
    model.truncates_at = most
    model.script("a", dialect.sh("echo > a.txt; head -200 long.txt"), dialect.sh("echo > blind"))
    shop.run("a", **local(dialect))
    hold = shop.project.holds.get()
    assert (shop.statuses(), hold.cause, len(model.requests)) == ({"a": "todo"}, "unfit", 2)
    assert f"it read {most:,} tokens" in hold.reason
    assert "OLLAMA_CONTEXT_LENGTH" in hold.reason

    model.truncates_at = None
    model.script("a", dialect.done())
    resume(shop.owner, shop.project)
    shop.settle()
    assert shop.own_files("a") == {"a.txt"}


def test_a_server_that_takes_no_tools_holds_the_work_and_blocks_no_task(shop, model):
    said = "registry.ollama.ai/library/gemma2:latest does not support tools"
    model.default = lambda request: Failure(400, "api_error", said)
    shop.run("a", "b", **local())
    assert (shop.statuses(), len(model.requests)) == ({"a": "todo", "b": "todo"}, 1)
    assert "The server takes no tools" in shop.project.holds.get().reason


def test_a_run_waits_for_a_loading_server_and_then_sizes_its_prompt_by_it(shop, model):
    shop.repo.commit({"AGENTS.md": PROSE})
    model.pages["/v1/models"] = Failure(503, "unavailable_error", "Loading model")
    model.script("a", write("a.txt") + done())
    shop.start("a", **local())
    assert "still loading" in shop.wait(lambda: shop.events("dev.retrying"))[0]
    model.window = 8192
    model.pages["/v1/models"] = {"data": [{"id": "local-model", "max_model_len": 8192}]}
    shop.wait(lambda: shop.statuses() == {"a": "in_review"})


@pytest.mark.parametrize("dialect", [BUILTIN, OPENCODE], ids=lambda dialect: dialect.engine)
def test_a_tool_call_that_is_written_as_text_is_named_and_is_no_report(shop, model, dialect):
    as_text = say('I will test it.\n{"name": "terminal", "arguments": {"command": "pytest"}}')
    model.script("a", dialect.sh("echo > half.txt"), as_text, as_text)
    shop.run("a", **local(dialect), escalate=["gpt-5.2"])
    task = shop.task("a")
    assert (task.blocked_code, task.escalation) == ("stopped", 0)
    assert "wrote its tool calls as text" in task.blocked_reason
    assert ("--jinja" in task.next_step, "reword" in task.next_step) == (True, False)


@pytest.mark.parametrize("budget", [0.06, 5])
def test_endless_babble_is_named_whether_or_not_the_money_runs_out_first(shop, model, budget):
    model.default = lambda request: say("and so on", output_tokens=10**6)
    model.script("", say("Yes."))
    models = {"house-coder": FREE | {"input": 2, "output": 10}}
    shop.run("a", model="house-coder", models=models, limits={"task_budget": budget})
    task = shop.task("a")
    assert "wrote without end" in task.blocked_reason
    assert ("budget" in task.next_step, len(model.heard("a")) <= 3) == (False, True)


@pytest.mark.parametrize(
    ("budget", "code", "cause"),
    [(0.02, "budget_exceeded", "more budget"), (5, "stopped", "window of 8,192 tokens")],
)
def test_a_thought_that_is_cut_is_blamed_on_whatever_set_its_limit(
    shop, model, budget, code, cause
):
    model.default = lambda request: say("", output_tokens=2500)
    models = {"house-coder": FREE | {"input": 2, "output": 10, "context_window": 8192}}
    shop.run("a", model="house-coder", models=models, limits={"task_budget": budget})
    assert (shop.task("a").blocked_code, cause in shop.task("a").next_step) == (code, True)
