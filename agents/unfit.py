"""Recognise from its conversation a model that cannot work as it is set up, and give the remedy."""

import re
from typing import NamedTuple

from agents.budget import FIRST_OUTPUT_LIMIT
from agents.conversation import Conversation
from agents.journal import Reply
from agents.text import counted

TOOLS_REMEDY = (
    "Use a model that was trained to call tools, with its own chat template: start llama-server "
    "with `--jinja`, or vLLM with `--enable-auto-tool-choice` and a `--tool-call-parser`."
)
DROPS_TOOLS = f"Its chat template drops all tools. {TOOLS_REMEDY}"
WINDOW_REMEDY = (
    "Start the server with a larger window (`-c` for llama-server, OLLAMA_CONTEXT_LENGTH for "
    "Ollama, `--max-model-len` for vLLM), and correct any `context_window` under `models`."
)
ENDLESS_REMEDY = "Choose another model or a lower `effort`, or check the server's chat template."
MOST_ENDLESS_REPLIES = 3  # in a row
# How open models write a call: with a tag of their own, or as JSON that names an engine's tool.
CALL_TAG = re.compile(
    r"^\s*(<\|?(\w+:)?(tool_?call|function_call|invoke |function=|python_tag)|\[TOOL_CALLS])",
    re.MULTILINE,
)
CALL_AS_JSON = re.compile(
    r'"name":\s*"(terminal|bash|exec_command|(read|write|edit)(_file)?|search_workspace|glob|grep'
    r'|\w*(report_\w+|ask_person|run_setup)|say_ready)",\s*"(arguments|parameters|input)":',
    re.IGNORECASE,
)
CODE_BLOCK = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)


class Unfit(NamedTuple):
    reason: str
    remedy: str


def has_call_as_text(text: str) -> bool:
    return bool(CALL_TAG.search(CODE_BLOCK.sub("", text)) or CALL_AS_JSON.search(text))


def writes_without_end(conversation: Conversation, window: int) -> bool:
    return len(_endless_replies(conversation, window)) >= MOST_ENDLESS_REPLIES


def _endless_replies(conversation: Conversation, window: int) -> list[Reply]:
    """Return the last replies that were cut, but for thoughts that a lack of money cut short."""
    usual_limit = min(FIRST_OUTPUT_LIMIT, window // 4)
    return [r for r in conversation.cut_in_a_row if r.text or r.output_tokens >= usual_limit]


def why_unfit(conversation: Conversation, turns: int, window: int) -> Unfit | None:
    """Return what kept the model from working, if more money or a hint would not have helped."""
    endless = _endless_replies(conversation, window)
    tokens = sum(reply.output_tokens for reply in endless)
    # The money may have run out before a third.
    is_enough = len(endless) > 1 and (not conversation.steps or tokens >= FIRST_OUTPUT_LIMIT)
    if is_enough or len(endless) >= MOST_ENDLESS_REPLIES:
        how = f"{len(endless)} replies in a row reached their limit, {tokens:,} tokens in all"
        if any(reply.text for reply in endless):
            return Unfit(f"The model wrote without end: {how}, with no tool call.", ENDLESS_REMEDY)
        remedy = (
            "Choose a lower `effort`, or another model. A reply gets at most a quarter of the "
            f"context window of {window:,} tokens, so a larger one may help too."
        )
        return Unfit(f"The model never stopped thinking: {how}.", remedy)
    if has_call_as_text(conversation.last_words):
        reason = "The model wrote its tool calls as text, which its server did not parse."
        return Unfit(reason, TOOLS_REMEDY)
    if conversation.restarts >= max(2, turns / 4):
        reason = (
            f"The model's context window of {window:,} tokens is too small for this work: it "
            f"filled up {counted(conversation.restarts, 'time')} in {counted(turns, 'turn')}."
        )
        return Unfit(reason, f"{WINDOW_REMEDY} Or split the task.")
    return None
