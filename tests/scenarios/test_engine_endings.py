"""An outside engine's run ends, and what it delivers is whole."""

from dataclasses import replace

import pytest

from devorch.actions.approvals import approve
from devorch.backlog.notes import answer
from tests.support.engines import CLAUDE_CODE, CODEX, OLDER_CODEX, OPENCODE, OUTSIDE
from tests.support.replies import Turn, call, say

SOON = {"yield_time_ms": 250}  # after which Codex goes on, and leaves the command running
IN_TWO_HALVES = "echo > first.txt; sleep 3; echo > second.txt"


def delivered(shop):
    return shop.repo.files(shop.pull("a").branch) - shop.repo.files()


@pytest.mark.parametrize(
    ("engine", "turns"),
    [
        (CODEX, [CODEX.sh(IN_TWO_HALVES, **SOON), say("It is finished.")]),
        (OLDER_CODEX, [OLDER_CODEX.sh(IN_TWO_HALVES, **SOON), OLDER_CODEX.done()]),
        (
            OPENCODE,
            [OPENCODE.sh(IN_TWO_HALVES) + call("read", filePath="absent") + OPENCODE.done()],
        ),
        (CLAUDE_CODE, [CLAUDE_CODE.sh(IN_TWO_HALVES) + CLAUDE_CODE.done()]),
    ],
    ids=["codex ends its turn", "codex reports", "opencode", "claude-code"],
)
def test_finishing_waits_for_a_command_that_still_runs(shop, model, engine, turns):
    model.script("a", *turns)
    shop.run("a", **engine.settings)
    assert delivered(shop) == {"first.txt", "second.txt"}


def test_the_agent_hears_of_a_command_that_fails_after_it_has_finished(shop, model):
    fails, hangs = CODEX.sh("echo > a.txt; sleep 3; exit 7", **SOON), CODEX.sh("sleep 60", **SOON)
    model.script("a", fails, CODEX.done(), hangs, say("Finished."), say("Finished now."))
    shop.run("a", **CODEX.settings, limits={"command_seconds": 4})
    assert "was still running, and has now ended with exit status 7" in model.requests[2].text
    assert "was still running, and has now ended with exit status 143" in model.requests[4].text
    assert shop.task("a").runs.get().summary == "Finished now."


def test_the_agent_hears_of_a_command_that_an_approval_cut_off(shop, model):
    model.script("a", CODEX.sh("sleep 60", **SOON), CODEX.sh("touch a.txt"), CODEX.done())
    shop.run("a", **CODEX.settings, permissions={"ask": ["Terminal(touch)"]})
    approve(shop.owner, shop.pending())
    shop.settle()
    assert 'Your command "sleep 60" was cut off' in model.requests[-1].text
    assert delivered(shop) == {"a.txt"}


def test_codex_works_on_after_asking_for_a_sub_agent_and_its_last_failure_is_named(shop, model):
    spawn = call("collaboration.spawn_agent", task_name="help", message="Write b.txt.")
    wait = call("collaboration.wait_agent", timeout_ms=10_000)
    stop = CODEX.use("report_blocked", reason="It fails.", diagnosis="See there.")
    model.script("a", spawn, wait, CODEX.sh("cat absent"), stop)
    shop.run("a", **CODEX.settings, effort="high")
    assert (shop.statuses(), [r.turn for r in model.requests]) == ({"a": "reported"}, [0, 1, 2, 3])
    assert "spawn_agent" not in str(model.requests[0].body)
    assert "absent: No such file" in shop.task("a").diagnosis.partition("Last failure")[2]


@pytest.mark.parametrize("engine", OUTSIDE, ids=str)
def test_an_engine_is_asked_to_hand_over_before_its_money_or_its_turns_run_out(shop, model, engine):
    def work_until_warned(request):
        if "Your budget is nearly spent" in request.text:
            return engine.use("report_blocked", reason="Half done.", diagnosis="The tax remains.")
        if "This is your last turn" in request.text:
            return say("The rounding remains.")  # a clean exit, which must not count as done
        tokens = 6000 if request.task == "dear" else None
        return engine.sh(f"echo > {request.turn}.txt").but(output_tokens=tokens)

    model.default = work_until_warned
    shop.run("dear", **engine.settings, limits={"task_budget": 0.3})
    shop.run("dear", "slow", **engine.settings, limits={"task_budget": 0.3, "iterations": 3})
    assert shop.statuses() == {"dear": "budget_exceeded", "slow": "iteration_limit"}
    assert "handed over. Half done." in shop.task("dear").blocked_reason
    assert shop.task("dear").diagnosis.startswith("The tax remains.")
    assert 150_000 < model.bill("dear") <= 300_000
    assert shop.task("slow").diagnosis.startswith("The rounding remains.")
    assert len(model.heard("slow")) == 3


@pytest.mark.parametrize("engine", OUTSIDE, ids=str)
def test_a_reply_that_was_cut_short_is_not_taken_for_done(shop, model, engine):
    cut = say("Next I will").but(output_tokens=17_000)
    model.script("a", engine.sh("echo > a.txt"), cut, engine.sh("echo > b.txt"), engine.done())
    shop.run("a", **engine.settings, limits={"task_budget": 2})
    assert delivered(shop) == {"a.txt", "b.txt"}


def test_the_last_message_of_an_engine_that_changed_nothing_can_be_answered(shop, model):
    model.script("a", say("Euros or dollars?"), CLAUDE_CODE.sh("echo > a.txt"), CLAUDE_CODE.done())
    shop.run("a", **CLAUDE_CODE.settings, escalate=["claude-haiku-4-5"])
    assert (shop.statuses(), shop.task("a").blocked_reason) == (
        {"a": "question"},
        "Euros or dollars?",
    )
    answer(shop.owner, shop.task("a"), "Euros.")
    shop.settle()
    assert delivered(shop) == {"a.txt"}


def test_half_done_work_is_not_delivered_on_a_clean_exit(shop, model):
    engine, fail = CLAUDE_CODE, CLAUDE_CODE.sh("cat absent")
    model.script("a", engine.sh("echo > a.txt"), engine.use("ask_person", question="Euros?"))
    model.script("a", say("And how do I round?"), say("I need to know how to round."))
    model.script("b", engine.sh("echo > b.txt"), fail, fail, fail, say("Stuck."), say("Stuck."))
    shop.run("a", "b", **engine.settings)
    answer(shop.owner, shop.task("a"), "Euros.")
    shop.settle()
    assert shop.statuses() == {"a": "question", "b": "stopped"}
    assert shop.task("a").blocked_reason == "I need to know how to round."

    model.script("a", say("It was finished already."), engine.done())
    answer(shop.owner, shop.task("a"), "It needs no rounding.")
    shop.settle()
    assert delivered(shop) == {"a.txt"}


def test_sub_agents_that_each_make_one_call_do_not_repeat(shop, model):
    spawns = Turn()
    for n, key in enumerate("xyz"):
        model.script(key, CLAUDE_CODE.sh("ls").but(seconds=n), say("Found.").but(seconds=4))
        spawns += call("Agent", description=key, prompt=f"# Task {key}: Look")
    model.script("a", spawns, CLAUDE_CODE.sh("echo > a.txt"), CLAUDE_CODE.done())
    shop.run("a", **CLAUDE_CODE.settings, limits={"task_budget": 5})
    assert str(model.heard("a")[1].results).count("Found.") == 3


def test_codex_may_wait_for_a_silent_script_in_many_turns(shop, model):
    command = 'text(await tools.exec_command({"cmd": "sleep 8; echo > a.txt"}))'
    start = Turn([("exec", f'// @exec: {{"yield_time_ms": 100}}\n{command}')])
    model.script("a", start, *[call("wait", cell_id="1", yield_time_ms=100)] * 7, CODEX.done())
    shop.run("a", **CODEX.settings)
    assert "Script running" in model.requests[-1].results[0]
    assert delivered(shop) == {"a.txt"}


def test_a_free_model_whose_window_is_too_small_for_the_engine_ends_its_run(shop, model):
    model.window, model.default = 4096, lambda request: say("A summary.")
    free = {"local-model": {"api": "openai-chat", "input": 0, "output": 0, "context_window": 4096}}
    settings = replace(OPENCODE, model="local-model").settings
    shop.start("a", **settings, models=free, limits={"iterations": 3})
    shop.wait(lambda: shop.task("a").blocked_code or len(model.requests) > 13)
    assert shop.statuses() == {"a": "model_error"}
    assert "too long for the model" in shop.task("a").blocked_reason
