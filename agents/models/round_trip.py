"""Try a free model with one tool call and its result, to see whether it can work at all."""

from agents.budget import dollars
from agents.conversation import Conversation
from agents.failures import ModelUnfit
from agents.journal import Note, Prompt, Reply, Result
from agents.models.client import ApiModel
from agents.text import clip_line
from agents.unfit import ENDLESS_REMEDY, TOOLS_REMEDY, has_call_as_text

MOST_TOKENS = 4096  # leaves room to think
TOOL = {
    "name": "say_ready",
    "description": "Say that you are ready to work.",
    "input_schema": {
        "type": "object",
        "properties": {"word": {"type": "string"}},
        "required": ["word"],
    },
}
SYSTEM = "You work by calling tools. Keep your replies short."
TASK = 'Call the tool say_ready, with the word "ready".'


def make_round_trip(model: ApiModel) -> None:
    """Raise a ModelFailure that names the cause, unless the model calls a tool and goes on."""
    conversation = Conversation([Prompt(model.name, SYSTEM, [TOOL], TASK)])
    conversation.add(reply := _ask(model, conversation))
    if reply.stop_reason != "tool_use":
        raise ModelUnfit(_why_no_call(reply), None)
    for call in list(conversation.unanswered):
        conversation.add(Result(call.key, "Noted."))
    conversation.add(Note("Now answer in one word."))  # as a run's notes do, this follows a result
    _ask(model, conversation)


def _ask(model: ApiModel, conversation: Conversation) -> Reply:
    with model.slot():
        max_tokens = min(model.quote(conversation).max_tokens, MOST_TOKENS)
        reply, bill = model.ask(conversation, max_tokens)
    if bill.micros:
        problem = (
            f"It is stated to be free, but its server says a call cost {dollars(bill.micros)}."
        )
        raise ModelUnfit(f"{problem} State its prices under `models`.", bill)
    return reply


def _why_no_call(reply: Reply) -> str:
    words = clip_line(" ".join(reply.text.split()), 200)
    if has_call_as_text(reply.text):
        return f"It wrote a tool call as text, which its server did not parse. {TOOLS_REMEDY}"
    if reply.stop_reason == "max_tokens":
        return f"It wrote {reply.output_tokens:,} tokens without calling a tool. {ENDLESS_REMEDY}"
    return f"It was asked to call a tool, and only said: {words or 'nothing'}\n{TOOLS_REMEDY}"
