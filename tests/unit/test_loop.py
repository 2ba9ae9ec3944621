"""The decisions of the agent loop, in memory."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.budget import Bill
from agents.endings import Blocked, Done
from agents.failures import Outage, PromptTooLong
from agents.hand_over import LAST_TURN, LOW_ON_MONEY
from agents.journal import Note, Prompt, Reply, Result
from agents.loop import CUT_SHORT, REMINDER, SUMMARIZE
from tests.support.memory import PRICE, SECRET, WINDOW, MemoryAgent, reply

READ = ("read_file", {"path": "a.txt"})
EDIT = ("edit_file", {"path": "a.txt", "old_text": "a", "new_text": "b"})
DONE = ("report_done", {"summary": "Did it."})
GIVE_UP = ("report_blocked", {"reason": "Which currency?", "diagnosis": "None is named."})


def test_calls_run_in_order_and_none_runs_after_the_report():
    agent = MemoryAgent(reply(READ, EDIT), reply(DONE, READ))
    assert agent.run() == Done("Did it.")
    assert [call.name for call in agent.ran] == ["read_file", "edit_file", "report_done"]
    kinds = [kind for kind, _ in agent.io.rows]
    assert kinds == ["prompt", "reply", "result", "started", "result", "reply", "result"]


def test_an_agent_that_gives_up_is_blocked_with_its_own_words():
    ending = MemoryAgent(reply(GIVE_UP)).run()
    assert ending == Blocked("reported", "Which currency?", "None is named.")


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        (reply(("fly", {})), "There is no tool fly"),
        (reply(("report_done", {})), "Invalid arguments. summary"),
        (reply(EDIT, stop="max_tokens"), "Not run: your reply ended with max_tokens"),
    ],
)
def test_a_bad_call_is_not_run_and_the_model_is_told_why(mistake, told):
    agent = MemoryAgent(mistake, reply(DONE))
    assert agent.run() == Done("Did it.")
    assert [call.name for call in agent.ran] == ["report_done"]
    assert told in agent.model.requests[1]


def test_a_secret_in_a_result_is_masked_before_it_is_stored():
    agent = MemoryAgent(reply(("read_file", {"path": SECRET})), reply(DONE))
    agent.run()
    assert agent.entries(Result)[0].text == "Ran on [masked secret]."


def test_a_silent_model_is_reminded_once_and_again_only_after_it_used_a_tool():
    agent = MemoryAgent(reply(text="Hm."), reply(READ), reply(text="Hm."), reply(text="Bye."))
    ending = agent.run()
    assert (ending.code, ending.findings) == ("stopped", "Bye.")
    assert agent.entries(Note) == [REMINDER, REMINDER]


@pytest.mark.parametrize("stop", ["max_tokens", "pause_turn"])
def test_a_reply_that_was_cut_short_is_carried_on(stop):
    agent = MemoryAgent(reply(text="So", stop=stop), reply(text="so", stop=stop), reply(DONE))
    assert agent.run() == Done("Did it.")
    assert agent.entries(Note) == [CUT_SHORT, CUT_SHORT]


def test_a_refusal_ends_the_run_with_no_reminder():
    ending = MemoryAgent(reply(text="No.", stop="refusal")).run()
    assert ending == Blocked(
        "stopped", "The model refused to go on.", "No.", is_models_failure=False
    )


def test_the_last_allowed_turn_has_its_tools_run_and_no_turn_follows():
    agent = MemoryAgent(reply(READ), reply(READ), reply(DONE), iterations=2)
    assert agent.run().code == "iteration_limit"
    assert (len(agent.model.requests), len(agent.ran)) == (2, 2)


def test_a_call_that_the_budget_cannot_cover_is_not_made():
    agent = MemoryAgent(reply(READ), reply(DONE), budget=4 * PRICE)
    assert agent.run() == Blocked("budget_exceeded", "The budget is spent.")
    assert (len(agent.model.requests), agent.io.spent) == (1, PRICE)


@pytest.mark.parametrize(("bill", "spent"), [(Bill(7), 7), (None, PRICE + 1000)])
def test_a_failed_call_is_paid_for_and_can_be_tried_again(bill, spent):
    agent = MemoryAgent(Outage("Overloaded.", bill), reply(DONE))
    with pytest.raises(Outage):
        agent.run()
    assert (agent.io.spent, agent.io.reserved) == (spent, 0)
    assert agent.run() == Done("Did it.")


def test_a_nearly_full_conversation_is_replaced_by_its_summary():
    agent = MemoryAgent(
        reply(READ, text="Old words.", prompt_tokens=WINDOW * 4 // 5),
        reply(text="What I learned."),
        reply(DONE),
    )
    assert agent.run() == Done("Did it.")
    assert (agent.entries(Note), agent.io.events) == ([SUMMARIZE], ["dev.compacted"])
    for kept in ("The task.", "What I learned.", "read_file a.txt"):
        assert kept in agent.model.requests[-1]
    assert "Old words." not in agent.model.requests[-1]


@pytest.mark.parametrize(
    "overflow", [PromptTooLong("Too long.", Bill()), reply(stop="model_context_window_exceeded")]
)
def test_a_conversation_that_overflows_starts_again_from_its_last_steps(overflow):
    agent = MemoryAgent(reply(READ), overflow, reply(DONE))
    assert agent.run() == Done("Did it.")
    assert "read_file a.txt" in agent.entries(Prompt)[1].summary


def test_a_first_prompt_that_is_too_long_is_not_tried_again():
    with pytest.raises(PromptTooLong):
        MemoryAgent(PromptTooLong("Too long.", Bill()), reply(DONE)).run()


@pytest.mark.parametrize(("call", "runs", "cut_off"), [(READ, 2, False), (EDIT, 1, True)])
def test_a_call_whose_result_was_lost_runs_again_only_if_that_is_safe(call, runs, cut_off):
    agent = MemoryAgent(reply(call), reply(DONE))
    agent.io.crash_before = {3 if call is EDIT else 2}  # an edit is first stored as started
    assert agent.run_through_crashes() == Done("Did it.")
    assert [ran.name for ran in agent.ran].count(call[0]) == runs
    assert agent.entries(Result)[0].cut_off == cut_off


replies = st.builds(
    lambda calls, stop, tokens: reply(*calls, text="Hm.", stop=stop, prompt_tokens=tokens),
    st.lists(st.sampled_from([READ, EDIT, ("fly", {})]), max_size=3),
    st.sampled_from([None, None, None, "max_tokens", "model_context_window_exceeded"]),
    st.sampled_from([100, 100, WINDOW]),
)


@settings(max_examples=40)
@given(st.lists(replies, max_size=6), st.sampled_from([DONE, GIVE_UP]))
def test_a_crash_after_any_entry_resumes_with_no_call_made_twice(script, report):
    script = [*script, reply(report), reply(report)]  # the first may be taken as a summary
    unbroken = MemoryAgent(*script)
    ending = unbroken.run()
    positions = range(1, len(unbroken.io.rows))

    for crashes in [*({position} for position in positions), set(positions)]:
        agent = MemoryAgent(*script)
        agent.io.crash_after = crashes
        assert agent.run_through_crashes() == ending
        assert not agent.io.crash_after
        assert agent.entries(Reply) == unbroken.entries(Reply)
        assert len(agent.model.requests) == len(unbroken.model.requests)
        assert agent.io.spent == unbroken.io.spent
        # An edit that was stored as started is reported as cut off, and is not run.
        cut_off = {result.call for result in agent.entries(Result) if result.cut_off}
        assert agent.ran == [call for call in unbroken.ran if call.key not in cut_off]


@pytest.mark.parametrize("last_turn", [reply(GIVE_UP), reply(text="None is named.")])
def test_the_model_gets_a_last_turn_to_hand_over_before_the_money_ends(last_turn):
    agent = MemoryAgent(reply(READ), reply(READ), last_turn, budget=3050)
    ending = agent.run()
    assert (ending.code, ending.findings) == ("budget_exceeded", "None is named.")
    warned = [LOW_ON_MONEY in request for request in agent.model.requests]
    assert warned == [False, False, True]


def test_the_model_is_told_of_its_last_turn():
    agent = MemoryAgent(reply(READ), reply(GIVE_UP), iterations=2)
    ending = agent.run()
    assert (ending.code, ending.findings) == ("iteration_limit", "None is named.")
    assert [LAST_TURN in request for request in agent.model.requests] == [False, True]
