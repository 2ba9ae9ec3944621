"""An outside engine's run ends, and what it delivers is whole."""

from dataclasses import replace

import pytest

from devorch.actions.approvals import approve
from tests.support.engines import CLAUDE_CODE, CODEX, OLDER_CODEX, OPENCODE
from tests.support.replies import call, say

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


def test_a_free_model_whose_window_is_too_small_for_the_engine_ends_its_run(shop, model):
    model.window, model.default = 4096, lambda request: say("A summary.")
    free = {"local-model": {"api": "openai-chat", "input": 0, "output": 0, "context_window": 4096}}
    settings = replace(OPENCODE, model="local-model").settings
    shop.start("a", **settings, models=free, limits={"iterations": 3})
    shop.wait(lambda: shop.task("a").blocked_code or len(model.requests) > 13)
    assert shop.statuses() == {"a": "model_error"}
    assert "too long for the model" in shop.task("a").blocked_reason
