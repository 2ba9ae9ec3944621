"""Recognise from its conversation a model that cannot work as it is set up, and give the remedy."""

import re
from typing import NamedTuple

from agents.budget import FIRST_OUTPUT_LIMIT
from agents.conversation import Conversation
from agents.text import counted

TOOLS_REMEDY = (
    "Use a model that was trained to call tools, with its own chat template: start llama-server "
    "with --jinja, or vLLM with --enable-auto-tool-choice and a --tool-call-parser."
)
WINDOW_REMEDY = (
    "Start the server with a larger window (-c for llama-server, OLLAMA_CONTEXT_LENGTH for Ollama, "
    "--max-model-len for vLLM), and correct any `context_window` under `models`."
)
ENDLESS_REMEDY = "Choose another model or a lower `effort`, or check the server's chat template."
MOST_ENDLESS_REPLIES = 3  # in a row; the output limit has then doubled twice
# How open models write a call, at the start of a line.
CALL_AS_TEXT = re.compile(
    r"^\s*(<\|?(\w+:)?(tool_?call|function_call|invoke |function=|python_tag)|\[TOOL_CALLS]"
    r'|\[?\{\s*("type":\s*"function",\s*)?"name":\s*"[\w.-]+",\s*"(arguments|parameters)":)',
    re.MULTILINE,
)


class Unfit(NamedTuple):
    reason: str
    remedy: str


def has_call_as_text(text: str) -> bool:
    return bool(CALL_AS_TEXT.search(text))


def why_unfit(conversation: Conversation, turns: int, window: int) -> Unfit | None:
    """Return what kept the model from working, if more money or a hint would not have helped."""
    endless = conversation.endless_replies
    # A nearly spent budget cuts replies too, but only short ones.
    is_babble = not conversation.steps or sum(endless) >= FIRST_OUTPUT_LIMIT
    if len(endless) >= MOST_ENDLESS_REPLIES or (len(endless) > 1 and is_babble):
        reason = (
            f"The model wrote without end: {len(endless)} replies in a row reached their limit, "
            f"{sum(endless):,} tokens in all, and none called a tool."
        )
        return Unfit(reason, ENDLESS_REMEDY)
    if has_call_as_text(conversation.last_words):
        reason = "The model wrote its tool calls as text, which its server did not parse."
        return Unfit(reason, TOOLS_REMEDY)
    if conversation.restarts >= max(2, turns / 4):
        reason = (
            f"The model's context window of {window:,} tokens is too small for this work: it "
            f"filled up {conversation.restarts} times in {counted(turns, 'turn')}."
        )
        return Unfit(reason, f"{WINDOW_REMEDY} Or split the task.")
    return None
