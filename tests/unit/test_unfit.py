"""Healthy replies and counts that must not be taken for a model that cannot work."""

import pytest

from agents.conversation import Conversation
from agents.journal import Prompt, Reply, Result
from agents.prompt_size import MeasuredPrompt, MeteredSizes, Part, was_truncated
from agents.unfit import has_call_as_text
from tests.support.memory import reply

LINES = "The shop sells its goods at a fair price. " * 100


@pytest.mark.parametrize(
    ("text", "is_call"),
    [
        ('```json\n{\n  "name": "read_file",\n  "arguments": {"path": "a"}\n}\n```', True),
        ("I will look.\n<function=bash>\n<parameter=command>ls", True),
        ('[TOOL_CALLS]terminal[ARGS]{"command": "ls"}', True),
        ('Send it like this:\n```\n{"name": "get_weather", "parameters": {}}\n```', False),
        ("It now parses this:\n```\n<tool_call>…</tool_call>\n```", False),
        ("It now strips `<tool_call>` tags.", False),
    ],
)
def test_a_call_as_text_is_told_from_an_example(text, is_call):
    assert has_call_as_text(text) == is_call


def first_truncated(*counts, output=10):
    """Return the index of the first count that shows a cut, as results of 800 words are added."""
    conversation = Conversation([Prompt("m", LINES, [], "The task.")])
    for index, count in enumerate(counts):
        if was_truncated(count, conversation.size.floor.tokens):
            return index
        conversation.add(Reply(reply(("read_file", {})).blocks, "tool_use", count, output))
        conversation.add(Result(conversation.unanswered[0].key, LINES))
    return None


def test_counts_that_halve_or_stop_growing_show_a_cut():
    assert first_truncated(1300, 2400, 3500, 2051) == 3
    assert first_truncated(1300, 2400, 3500, 4096, 4096) == 4


def test_dropped_reasoning_and_tokens_that_a_gateway_adds_once_show_none():
    assert first_truncated(1300, 5400, 9500, 4600, output=3000) is None
    assert first_truncated(1300, 9400, 3500, 4600) is None


def test_the_meter_learns_no_floor_from_a_conversation_that_its_engine_has_edited(tmp_path):
    sizes, said = MeteredSizes(tmp_path / "sizes"), {"role": "assistant", "reasoning": LINES * 5}
    parts = [Part({"role": "user", "content": LINES}), Part(said)]
    sizes.learn(MeasuredPrompt("m", parts, 0), Reply([], "end_turn", 7000, 10))
    longer = MeasuredPrompt("m", [*parts, Part({"role": "user", "content": "Go on."})], 0)
    assert not was_truncated(1100, sizes.floor(longer).tokens)
