"""What counts as repetition, and what follows."""

import pytest

from agents.conversation import Conversation
from agents.endings import Blocked, Done
from agents.journal import Note, Prompt, Result, calls_of
from agents.repetition import check_repetition
from tests.support.memory import MemoryAgent, reply

pytestmark = pytest.mark.quick

READ = reply(("read_file", {"path": "a.py"}))
DONE = reply(("report_done", {"summary": "Did it."}))


def verdicts(turns):
    """Play turns of (command, output) steps, and return what is noticed after each."""
    conversation, found = Conversation([Prompt("any", "", [], "The task.")]), ""
    for steps in turns:
        conversation.add(turn := reply(*(("terminal", {"command": c}) for c, _ in steps)))
        for call, (_, output) in zip(calls_of(turn, conversation.turns), steps, strict=True):
            conversation.add(Result(call.key, output, is_error="failed" in output))
        verdict = check_repetition(conversation)
        found += {Note: "w", Blocked: "B"}.get(type(verdict), ".")
        if isinstance(verdict, Note):
            conversation.add(verdict)
    return found


def rounds(count, *turns):
    """Repeat turns, with each round's number in place of {n}."""
    return [
        [(command.format(n=n), output.format(n=n)) for command, output in turn]
        for n in range(count)
        for turn in turns
    ]


TEST = ("pytest", "1 failed")


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        (rounds(6, [TEST]), "..w..B"),
        (rounds(6, [("git status", "clean")]), "..w..B"),
        (rounds(6, [("pytest", "<Cart at 0x7f{n}a> 1 failed in 0.0{n}s")]), "..w..B"),
        (rounds(6, [("node --test", "✖ total ({n}.5ms) failed\nduration_ms 4{n}.2")]), "..w..B"),
        (rounds(6, [("ls", "a.py"), TEST]), "..w..B"),
        (rounds(6, [TEST], [("tox", "failed")]), ".....w.....B"),
        (rounds(5, [TEST]) + rounds(1, [("ls", "")]) + rounds(5, [TEST]), "..w.....w.."),
        (rounds(8, [("edit {n}", "")], [TEST]), "." * 16),
        (rounds(8, [("echo x >> a", "")], [TEST]), "." * 16),
        (rounds(8, [("edit {n}", ""), TEST]), "." * 8),
        (rounds(8, [("poll", "{n} of 9 jobs, after {n}s")]), "." * 8),
        (rounds(8, [("attach {n}", "True")]), "." * 8),
        ([[TEST] * 9], "."),
    ],
    ids=[
        "one failing command",
        "one command that succeeds",
        "pytest's timings",
        "node's timings",
        "two calls in each turn",
        "two failures in turn",
        "a new streak is warned anew",
        "a test after each edit",
        "a test after each append",
        "an edit and a test in one turn",
        "a poll whose output changes",
        "other calls with one result",
        "one turn that nobody could warn",
    ],
)
def test_repetition_gets_a_warning_and_then_blocks(turns, expected):
    assert verdicts(turns) == expected


def test_reading_a_file_between_two_tries_changes_nothing():
    search = reply(("read_file", {"path": "b.py"}))
    assert MemoryAgent(*[READ, search] * 20).run().code == "repeating"


def test_steps_that_do_not_count_end_a_streak():
    agent = MemoryAgent(*[READ] * 3, iterations=3)
    agent.run()
    conversation = Conversation(each for each in agent.io.journal() if not isinstance(each, Note))
    assert isinstance(check_repetition(conversation), Note)
    assert check_repetition(conversation, lambda step: step[0].key != "1.0") is None


def test_a_crash_at_any_point_changes_neither_the_warning_nor_the_ending():
    for position in range(1, 14):
        agent = MemoryAgent(*[READ] * 60)
        agent.io.crash_after = {position}
        assert agent.run_through_crashes().code == "repeating"
        assert (len(agent.model.requests), len(agent.entries(Note))) == (6, 1)


def test_a_word_from_a_person_starts_the_count_anew():
    agent = MemoryAgent(*[READ] * 10, DONE)
    changes = iter([None] * 5 + ["Keep looking."] + [None] * 9)
    take = agent.io.take_task_change

    def change_once():
        agent.io.task_changes += filter(None, [next(changes)])
        return take()

    agent.io.take_task_change = change_once
    assert agent.run() == Done("Did it.")
