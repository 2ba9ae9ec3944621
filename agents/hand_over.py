"""Ask an agent to hand over before its money or its turns run out."""

from dataclasses import replace

from agents.budget import HAND_OVER_REPLY, Quote
from agents.conversation import Conversation
from agents.endings import Blocked, Ending
from agents.journal import Note

REQUEST = (
    "If the work is finished, call report_done. Otherwise call report_blocked now, and hand over: "
    "what is done, what remains, and what the next engineer should know. Your files are kept."
)
LOW_ON_MONEY = "Your budget is nearly spent, and this may be your last turn."
LAST_TURN = "This is your last turn."


def quote_or_note(
    conversation: Conversation,
    quote: Quote,
    money_left: int,
    turns_left: int,
    request: str = REQUEST,
) -> Quote | Note:
    """Return the quote with money kept for a last turn or, if that is next, a note that says so."""
    if conversation.hand_over_request:
        return quote
    can_ask = conversation.last_reply and not conversation.summary_requested
    if can_ask and turns_left == 1:
        return Note(f"{LAST_TURN} {request}", "last_turn")
    tokens = quote.tokens_before_hand_over(money_left)
    if tokens >= min(quote.max_tokens, HAND_OVER_REPLY):
        return replace(quote, max_tokens=tokens)
    return Note(f"{LOW_ON_MONEY} {request}", "hand_over") if can_ask else quote


def with_real_cause(ending: Ending, conversation: Conversation) -> Ending:
    """If the agent stopped because it was asked to hand over, name the limit as the cause."""
    request = conversation.hand_over_request
    if not (request and isinstance(ending, Blocked) and ending.code in ("reported", "stopped")):
        return ending
    if request.purpose == "last_turn":
        reason = f"Its turns were used up, so the agent handed over. {ending.reason}"
        return replace(ending, code="iteration_limit", reason=reason)
    reason = f"Its budget was nearly spent, so the agent handed over. {ending.reason}"
    return replace(ending, code="budget_exceeded", reason=reason)
