"""An agent asks, and a person answers it or tells it something."""

import threading

import pytest

from devorch.backlog.notes import KeptAsNote, answer, tell, with_read_marks
from devorch.backlog.task_edits import edit_task
from devorch.backlog.tasks import cancel, reopen, unblock
from devorch.errors import BadInput
from tests.support.replies import ask, done, give_up, sh, write

pytestmark = pytest.mark.quick


def notes(shop, key="a"):
    return [(note.text, is_read) for note, is_read in with_read_marks(shop.task(key))]


@pytest.mark.both_stacks
def test_questions_free_their_agent_and_never_pause_it(shop, model):
    model.default = lambda request: ask(f"What of {request.task}?")
    model.script("e", write("e.txt") + done())
    shop.run(*"abcde")
    assert shop.statuses() == dict.fromkeys("abcd", "question") | {"e": "in_review"}
    assert shop.waits_for("a") == "a maintainer to answer its question"
    assert shop.events("task.question")[0] == "Task a has a question: What of a?"


def test_long_questions_and_several_in_one_turn_arrive_whole(shop, model):
    first, second = "Which? " + "A or B. " * 300, "And when?"
    model.script("a", ask(" "), ask(first) + ask(second), write("a.txt") + done())
    shop.run("a")
    assert shop.task("a").blocked_reason == f"{first.strip()}\n\n{second}"
    answer(shop.owner, shop.task("a"), "B. " * 2600 + "Now.")
    shop.settle()
    assert f"{first.strip()}\n\n{second}\n\noperator answers: {'B. ' * 2600}Now." in (
        model.requests[-1].text
    )


@pytest.mark.parametrize("stop", [ask("Euros?"), give_up()], ids=["asks", "gives up"])
def test_what_a_person_says_while_the_agent_stops_is_read_first(shop, model, stop):
    thinking = threading.Event()
    model.script("a", stop.but(gate=thinking), write("a.txt") + done())
    shop.start("a")
    shop.wait(lambda: model.requests)
    assert "before its next turn" in tell(shop.owner, shop.task("a"), "Use euros.")
    thinking.set()
    shop.settle()
    assert "Use euros." in model.requests[1].text
    assert shop.statuses() == {"a": "in_review"}


def test_a_long_note_is_not_cut_for_a_short_one(shop, model):
    shop.load("a")
    tell(shop.owner, shop.task("a"), long := " ".join(map(str, range(1700))))
    tell(shop.owner, shop.task("a"), "Thanks.")
    shop.run("a")
    assert long in model.requests[0].text


def test_a_question_about_a_red_base_is_still_a_question(shop, model):
    shop.repo.commit({"old.txt": "BUG"})
    model.script("a", write("a.txt") + done(), ask("May I fix main?"))
    shop.run("a")
    assert shop.statuses() == {"a": "question"}


def test_unblocking_a_question_without_a_note_invents_no_answer(shop, model):
    model.script("a", ask("May I drop the table?"))
    shop.run("a")
    unblock(shop.owner, shop.task("a"))
    shop.settle()
    assert "May I drop the table?\n\noperator gave no answer." in model.requests[-1].text


@pytest.mark.both_stacks
def test_a_late_answer_or_note_gets_a_clear_reply_and_is_kept(shop, model):
    def late(act, text, **shown):
        with pytest.raises(KeptAsNote) as reply:
            act(shop.owner, shop.task("a"), text, **shown)
        assert notes(shop)[-1][0].startswith(f"operator says of a: {text}")
        return str(reply.value)

    model.script("a", ask("Euros?"), ask("Cents?"), write("a.txt") + done())
    shop.run("a")
    shop.leave()
    answer(shop.owner, shop.task("a"), "Yes.", question="Euros?")
    assert late(answer, "Dollars.") == (
        "a has no open question. operator answered it already. "
        "Added a note to a. Its agent reads it when it starts."
    )
    shop.run("a")
    assert "asks another question by now" in late(answer, "Pounds.", question="Euros?")
    assert shop.statuses() == {"a": "question"}
    cancel(shop.owner, shop.task("a"))
    assert "a was cancelled" in late(answer, "Whole cents.")
    assert "if you reopen it" in late(tell, "Round down.")
    reopen(shop.owner, shop.task("a"))
    shop.settle()
    said = ("Yes.", "Dollars.", "Pounds.", "Whole cents.", "Round down.")
    assert all(text in model.requests[-1].text for text in said)
    assert "Pounds.\n\nThis is a late answer to: Euros?" in model.requests[-1].text
    assert "late answer to: Task a has a question: Cents?" in model.requests[-1].text
    assert "Request changes to pass it on" in late(answer, "Yen.")
    assert "edited" in shop.pull("a").caution
    shop.merge("a")
    assert "a is done, so no agent will read this" in late(tell, "Thanks.")


def test_a_note_is_kept_while_the_merge_is_being_pushed(shop):
    shop.run("a", impl="noop")
    shop.leave()
    shop.project.actions.pending().update(landing="0" * 40)
    with pytest.raises(KeptAsNote, match="is being merged"):
        tell(shop.owner, shop.task("a"), "Wait!")
    assert notes(shop) == [("operator says of a: Wait!", False)]


def test_an_answer_leaves_a_budget_that_a_person_set_and_drops_no_dependency(shop, model):
    model.script("a", sh("ls"), ask("Euros?"))
    shop.load("a", "b")
    edit_task(shop.owner, shop.task("a"), budget_micros=300_000)
    shop.run("a", "b")
    edit_task(shop.owner, shop.task("a"), depends_on=["b"])
    cancel(shop.owner, shop.task("b"))
    answer(shop.owner, shop.task("a"), "Yes.")
    task = shop.task("a")
    assert (task.budget_micros, task.blocked_code) == (300_000, "dependency_cancelled")


@pytest.mark.parametrize("text", ["", " \n", "x" * 8001])
def test_empty_or_endless_text_is_refused(shop, text):
    shop.load("a")
    for act in (tell, answer):
        with pytest.raises(BadInput):
            act(shop.owner, shop.task("a"), text)
    assert notes(shop) == []
