"""A person edits a task, adds a note or takes it over, at any moment of its life."""

import threading

import pytest

from agents.proof.verdict import read_proof
from devorch.actions.approvals import approve
from devorch.backlog.notes import add_note
from devorch.backlog.task_edits import edit_task
from devorch.backlog.tasks import cancel, reopen, unblock
from devorch.errors import Refused
from devorch.execution.taking import take
from devorch.review.pulls import approve_merges, open_merge
from tests.support.engines import BUILTIN, OUTSIDE
from tests.support.replies import OVERLOADED, done, sh, write

OVERNIGHT = {"base": "overnight", "permissions": {"allow": ["GitMerge(overnight)"]}}


def edit(shop, key, **edits):
    edit_task(shop.owner, shop.task(key), **edits)


@pytest.mark.parametrize("dialect", [BUILTIN, *OUTSIDE], ids=lambda dialect: dialect.engine)
def test_an_edit_and_a_note_reach_a_running_agent_before_its_next_call(shop, model, dialect):
    gate = threading.Event()
    model.script(
        "a",
        dialect.sh("echo fine > a.txt; echo first-result").but(gate=gate),
        dialect.done(),
        dialect.sh("echo fine > b.txt"),
        dialect.done(),
    )
    shop.start("a", **dialect.settings)
    shop.wait(lambda: model.heard("a"))
    edit(shop, "a", description="Write b.txt too.", acceptance="test -f b.txt")
    add_note(shop.owner, shop.task("a"), "Keep it short.")
    gate.set()
    shop.settle()

    first, second, third, last = model.heard("a")
    assert "b.txt" not in first.text
    assert second.turn == 1  # the conversation goes on
    for news in ("Write b.txt too.", "test -f b.txt", "Keep it short."):
        assert (second.text.count(news), news in last.text) == (1, True)
    assert "first-result" in second.text
    assert "acceptance command fails" in third.text
    pull = shop.pull("a")
    assert ("acceptance", "ok") in [(f.name, f.verdict) for f in read_proof(pull.proof).findings]
    assert (pull.caution, shop.task("a").runs.count()) == ("", 1)


def test_a_report_that_was_written_before_an_edit_is_not_accepted(shop, model):
    gate = threading.Event()
    model.script("a", (write("a.txt") + done()).but(gate=gate), write("b.txt") + done("Both."))
    shop.start("a")
    shop.wait(lambda: model.requests)
    edit(shop, "a", title="Write two files")
    gate.set()
    shop.settle()

    assert "Write two files" in model.requests[1].text
    assert {"a.txt", "b.txt"} <= shop.repo.files(shop.pull("a").branch)


def test_an_edit_while_the_push_waits_goes_to_the_agent_before_a_pr_opens(shop, model):
    model.script("a", write("a.txt") + done(), write("b.txt") + done())
    shop.run("a", autonomy={"git_push": "require_approval"})
    edit(shop, "a", acceptance="test -f b.txt")
    approve(shop.owner, shop.pending())
    shop.settle()
    assert (shop.pull("a"), "test -f b.txt" in model.requests[-1].text) == (None, True)

    approve(shop.owner, shop.pending())
    shop.settle()
    assert {"a.txt", "b.txt"} <= shop.repo.files(shop.pull("a").branch)


@pytest.mark.parametrize("change", ["title", "note", None])
def test_finished_work_is_delivered_again_only_for_the_same_task(shop, model, change):
    model.script("a", write("a.txt") + done(), write("b.txt") + done())
    shop.run("a")
    shop.leave()
    cancel(shop.owner, shop.task("a"))
    reopen(shop.owner, shop.task("a"))
    if change == "title":
        edit(shop, "a", title="Something else")
    if change == "note":
        add_note(shop.owner, shop.task("a"), "Something else")
    shop.run("a")

    new_files = shop.repo.files(shop.pull("a").branch) - shop.repo.files()
    assert new_files == ({"a.txt", "b.txt"} if change else {"a.txt"})
    assert ("Something else" in model.requests[-1].text) == bool(change)


def test_an_edit_ends_an_approval_and_the_new_acceptance_is_checked_before_the_merge(shop, model):
    model.script("a", write("a.txt") + done(), write("b.txt") + done())
    shop.run("a")
    seen = open_merge(shop.pull("a"))
    edit(shop, "a", acceptance="test -f b.txt")

    assert "edited" in shop.pull("a").caution
    assert "acceptance" in shop.pull("a").notices
    with pytest.raises(Refused):
        approve(shop.owner, seen)
    shop.merge("a")
    assert "a.txt" not in shop.repo.files()
    assert "acceptance command fails" in model.requests[-1].text

    assert shop.pull("a").caution == ""
    shop.merge("a")
    assert {"a.txt", "b.txt"} <= shop.repo.files()


def test_an_edit_stops_a_merge_that_a_rule_approved(shop, model, tmp_path):
    shop.repo.git("branch", "overnight")
    (signals := tmp_path / "signals").mkdir()
    in_queue = f"if [ -f a.txt -a -f c.txt ]; then until [ -f {signals}/go ]; do sleep .1; done; fi"
    gate = threading.Event()
    model.script("a", (write("a.txt") + done()).but(gate=gate))
    shop.start("a", **OVERNIGHT, test=in_queue, sandbox={"read": [str(signals)]})
    shop.wait(lambda: model.requests)
    shop.repo.git("switch", "-q", "overnight")
    shop.repo.commit({"c.txt": "fine\n"})
    shop.repo.git("switch", "-q", "main")
    gate.set()
    shop.wait(shop.project.actions.filter(type="git_merge", status="running").exists)

    edit(shop, "a", description="No, the other way.")
    (signals / "go").touch()
    shop.settle()
    assert "a.txt" not in shop.repo.files("overnight")
    assert shop.pending().pull == shop.pull("a")


def test_a_run_keeps_the_effort_that_it_was_claimed_with(shop, model):
    gate = threading.Event()
    model.script("a", sh("true").but(gate=gate), OVERLOADED, write("a.txt") + done())
    shop.start("a", effort="low")
    shop.wait(lambda: model.requests)
    shop.load("a", effort="high")
    gate.set()
    shop.settle()
    assert [r.body["output_config"]["effort"] for r in model.heard("a")] == ["low"] * 3


def test_a_task_that_a_person_has_taken_stays_theirs_when_its_merge_fails(shop, model):
    model.script("a", write("a.txt") + done(), write("a.txt", "both\n") + done())
    shop.run("a")
    take(shop.owner, shop.task("a"))
    shop.repo.commit({"a.txt": "theirs\n"})
    approve_merges(shop.owner, shop.project, {1: None})
    shop.settle()
    assert (shop.task("a").state_in_words, len(model.requests)) == ("taken", 1)

    unblock(shop.owner, shop.task("a"))
    shop.settle()
    assert (shop.task("a").is_taken, shop.statuses()) == (False, {"a": "in_review"})
    assert "conflicts with main" in model.requests[1].text
