"""How the real agent's work ends when it does not end in a PR."""

import pytest

from devorch.backlog.tasks import unblock
from devorch.execution import activation
from tests.support.replies import call, done, give_up, say, sh, write

pytestmark = pytest.mark.quick


@pytest.mark.both_stacks
def test_a_reported_block_keeps_the_work_and_nobody_claims_it_until_it_is_unblocked(shop, model):
    model.script("a", write("half.txt") + sh("exit 3"), give_up("Which currency?", "Two fit."))
    shop.run("a")
    task = shop.task("a")
    assert (task.status, task.blocked_code, task.blocked_reason) == (
        "todo",
        "reported",
        "Which currency?",
    )
    for part in (
        "Two fit.",
        "write_file half.txt",
        "Last failure:\nterminal exit 3\nexit 3",
        "Next step:",
    ):
        assert part in task.full_diagnosis

    shop.run("a")
    assert task.runs.count() == 1

    model.script("a", done())
    unblock(shop.owner, task, note="Euros.")
    shop.settle()
    fresh_start = model.requests[-1]
    assert fresh_start.turn == 0
    assert "Euros." in fresh_start.text
    assert "Two fit." in fresh_start.text
    assert "half.txt" in shop.repo.files("feature/a")
    assert shop.task("a").budget_micros == task.spent_micros + 500_000


def test_the_iteration_limit_blocks_the_task(shop, model):
    model.default = lambda request: sh("true")
    shop.run("a", limits={"iterations": 3})
    assert (shop.statuses(), len(model.requests)) == ({"a": "iteration_limit"}, 3)


def test_a_model_that_goes_quiet_gets_one_reminder(shop, model):
    model.script("a", say("All done, I think."), say("Yes, really."))
    shop.run("a")
    assert (shop.statuses(), len(model.requests)) == ({"a": "stopped"}, 2)
    assert "Call report_done" in model.requests[1].text.rpartition("All done")[2]
    assert "Yes, really." in shop.task("a").diagnosis


@pytest.mark.parametrize(
    "turns",
    [
        [write("a.txt", "BUG"), sh("true"), done()],
        [write("a.txt"), sh("! grep BUG a.txt"), write("a.txt", "BUG") + done()],
    ],
    ids=["after running true", "after an edit that followed a green run"],
)
@pytest.mark.both_stacks
def test_done_on_a_red_tree_is_refused(shop, model, turns):
    model.script("a", *turns)
    shop.run("a")
    assert "The suite is red" in model.results("a")[-1]
    assert shop.pull("a") is None
    assert shop.repo.branches() == {"main"}


def test_a_change_after_report_done_is_not_committed(shop, model):
    model.script("a", write("a.txt") + done() + write("a.txt", "BUG"))
    shop.run("a")
    assert shop.repo.git("show", "feature/a:a.txt") == "fine"


def test_a_bad_tool_call_is_explained_to_the_model(shop, model):
    model.script("a", call("fly") + call("read_file") + sh("a\0b") + call("read_file", path="nope"))
    shop.run("a")
    expected = ["no tool fly", "path: Field required", "no NUL", "nope does not exist"]
    assert [a in b for a, b in zip(expected, model.results("a"), strict=True)] == [True] * 4


@pytest.mark.both_stacks
def test_three_blocks_in_a_row_pause_the_agent_until_a_person_resumes_it(shop, model):
    model.script("d", write("d.txt"), done())
    shop.run("a", "b", "c", "d")
    assert (shop.agent().status, shop.task("d").status) == ("paused", "todo")
    activation.resume(shop.owner, shop.project)
    shop.settle()
    assert shop.task("d").status == "in_review"


def test_a_delivery_resets_the_count_of_blocks(shop, model):
    model.script("c", write("c.txt"), done())
    shop.run("a", "b", "c", "d", "e")
    assert shop.agent().status == "idle"
