"""Notice an agent that keeps making the same calls and getting the same results."""

import itertools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from agents.conversation import Conversation, ToolStep
from agents.endings import Blocked, first_line
from agents.journal import Call, Note, Result
from agents.text import clip

WARN_AT = 3  # times in a row
MORE_AFTER_WARNING = 3
LONGEST_CYCLE = 3  # turns
# How long a command took, as test runners print it, and addresses in tracebacks.
NOISE = re.compile(
    r"\b\d+\.\d+ ?(s|secs?|seconds)\b|\b\d+(\.\d+)? ?ms\b|(duration_ms:?|Start at) +[\d.:]+"
    r"|\bat 0x[\da-f]+"
)
READING_TOOLS = ("read_file", "search_workspace", "read", "grep", "glob")  # of all engines
LABEL = "description"  # an argument in which some engines word each command anew


@dataclass(frozen=True)
class _Repeated:
    cycle: list[list[ToolStep]]
    """The turns that repeat, with the steps of each."""
    times: int


def check_repetition(
    conversation: Conversation, counts: Callable[[ToolStep], bool] = lambda step: True
) -> Note | Blocked | None:
    """Return a warning for an agent that repeats itself, or an ending if it was warned already.

    A step for which `counts` is false ends a streak.
    """
    turns = conversation.steps_by_turn
    lengths = range(1, LONGEST_CYCLE + 1)
    repeated = next(filter(None, (_repeated(turns, length, counts) for length in lengths)), None)
    if repeated is None or conversation.hand_over_request:  # its limit ends it soon
        return None
    length, warned_at = len(repeated.cycle), conversation.warned_at_turn
    if warned_at <= len(turns) - length * repeated.times:
        return _warning(repeated)
    return _ending(repeated) if len(turns) - warned_at >= length * MORE_AFTER_WARNING else None


def _repeated(
    turns: list[list[ToolStep]], length: int, counts: Callable[[ToolStep], bool]
) -> _Repeated | None:
    """Return the last `length` turns, if they have come at least WARN_AT times in a row."""
    if len(turns) < length * WARN_AT:
        return None
    cycle = turns[-length:]
    # Between two runs of a test, a call that succeeds may have changed something.
    if length > 1 and not all(_changes_nothing(*step) for turn in cycle for step in turn):
        return None
    expected = itertools.cycle([_essence(turn) for turn in reversed(cycle)])
    streak = itertools.takewhile(
        lambda turn: all(map(counts, turn)) and _essence(turn) == next(expected), reversed(turns)
    )
    times = len(list(streak)) // length
    return _Repeated(cycle, times) if times >= WARN_AT else None


def _changes_nothing(call: Call, result: Result) -> bool:
    return result.is_error or call.name.lower() in READING_TOOLS


def _essence(turn: list[ToolStep]) -> list[tuple[str, str, str]]:
    """Return a turn's calls and results, without what differs even when nothing has changed."""
    return sorted(
        (
            call.name,
            json.dumps(sorted(item for item in call.arguments.items() if item[0] != LABEL)),
            NOISE.sub("", result.text),
        )
        for call, result in turn
    )


def _warning(repeated: _Repeated) -> Note:
    call, _ = repeated.cycle[-1][-1]
    return Note(
        f"You have made the same call {repeated.times} times, with the same result: {call.name} "
        f"{first_line(call.subject)}\nRepeating it will not help, and soon ends your work. Try "
        "something else, or end with a tool that reports what stops you, such as report_blocked. "
        "To wait for something, loop in one command.",
        "repetition",
    )


def _ending(repeated: _Repeated) -> Blocked:
    steps = [step for turn in repeated.cycle for step in turn][-LONGEST_CYCLE:]
    call, _ = steps[-1]
    reason = (
        f"The agent made the same call {repeated.times} times with the same result, in spite of a "
        f"warning: {call.name} {first_line(call.subject)}"
    )
    quotes = (
        f"The repeated call:\n{call.name} {clip(call.subject, 500)}\n\n"
        f"Its result each time:\n{clip(result.text, 1000)}"
        for call, result in steps
    )
    return Blocked("repeating", reason, "\n\n".join(quotes))
