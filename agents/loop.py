"""The agent's tool loop. Each step depends only on the journal, so it can resume at any point."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from agents.account import OutOfMoney, paid_call
from agents.budget import Bill, Quote
from agents.conversation import Conversation
from agents.endings import Blocked, Ending, out_of_turns, work_so_far
from agents.failures import PromptTooLong
from agents.hand_over import REQUEST, quote_or_note, with_real_cause
from agents.io import AgentIO
from agents.journal import Call, Entry, Note, Reply, Result, Started
from agents.masking import Masker
from agents.repetition import check_repetition
from agents.text import clip
from agents.tools import Registry, cut_off, result_limit
from agents.unfit import writes_without_end

PostToolUse = Callable[[Call, Result], Ending | None]
"""A hook that gets each stored result, possibly twice, and returns an ending to halt the loop."""

COMPACT_AT = 0.7  # of the context window, which leaves room for one more result and the summary
REMINDER = Note(
    "Your turn ended without a tool call, and nobody reads that. Carry on with the tools. "
    "Call report_done when the task is finished, report_blocked if you cannot finish it, or "
    "ask_person if you need an answer.",
    "reminder",
)
CUT_SHORT = Note("Your reply was cut short. Carry on, in smaller steps.")
SUMMARIZE = Note(
    "This conversation is nearly full and will be replaced by your next reply. Call no tool. Write "
    "down what you have learned, what you changed, what fails now and what you will do next.",
    "summarize",
)


class Model(Protocol):
    name: str
    window: int

    def slot(self) -> AbstractContextManager[None]:
        """Wait until the model's server takes another call, and keep that place in the block."""

    def quote(self, conversation: Conversation) -> Quote: ...

    def ask(self, conversation: Conversation, max_tokens: int) -> tuple[Reply, Bill]: ...


@dataclass
class Loop:
    conversation: Conversation
    model: Model
    tools: Registry
    post_tool_use: Sequence[PostToolUse]
    io: AgentIO
    iterations: int
    mask: Masker
    last_request: str = REQUEST  # what to ask for before its money or turns run out, if anything
    reminder: Note = REMINDER

    def run(self) -> Ending:
        ending = self._run_hooks()  # a crash may have come between a result and its ending
        while ending is None:
            ending = self._step()
        return with_real_cause(ending, self.conversation)

    def _step(self) -> Ending | None:
        conversation, reply = self.conversation, self.conversation.last_reply
        if writes_without_end(conversation, self.model.window):
            return Blocked(
                "stopped", "The model wrote without end.", clip(conversation.last_words, 500)
            )
        if reply and conversation.summary_requested and not conversation.awaits_reply:
            return self._restart_conversation()
        if reply and conversation.unanswered:
            self._record(self._use_tool(conversation.unanswered[0], reply))
            return self._run_hooks()
        if reply and not conversation.awaits_reply:
            return self._after_no_tool_call(reply)
        if conversation.turns >= self.iterations:
            return out_of_turns(self.iterations)
        if reply and conversation.size.estimate > self.model.window:  # a server might just cut it
            return self._restart_conversation()
        with self.model.slot():  # first, since the task may change while the call waits
            return self._take_turn()

    def _take_turn(self) -> Ending | None:
        conversation = self.conversation
        if change := self.io.take_task_change():
            conversation.add(change)
        match check_repetition(conversation):
            case Blocked() as ending:
                return ending
            case Note() as warning:
                self._record(warning)
        nearly_full = conversation.size.estimate > self.model.window * COMPACT_AT
        if conversation.last_reply and nearly_full and not conversation.summary_requested:
            self._record(SUMMARIZE)
        return self._ask_model()

    def _ask_model(self) -> Ending | None:
        try:
            reply = paid_call(self.io, self._quote(), partial(self.model.ask, self.conversation))
        except OutOfMoney as error:
            return Blocked("budget_exceeded", str(error))
        except PromptTooLong:
            if self.conversation.last_reply:
                return self._restart_conversation()
            raise
        self.conversation.add(reply)
        return None

    def _quote(self) -> Quote:
        """Quote the next call, keeping money for a last turn. If that is next, tell the agent."""
        conversation = self.conversation
        quote = self.model.quote(conversation)
        if not self.last_request:
            return quote
        turns_left = self.iterations - conversation.turns
        due = quote_or_note(conversation, quote, self.io.money_left, turns_left, self.last_request)
        if isinstance(due, Quote):
            return due
        self._record(due)
        return self.model.quote(conversation)

    def _use_tool(self, call: Call, reply: Reply) -> Result:
        if reply.stop_reason != "tool_use":
            problem = (
                f"Not run: your reply ended with {reply.stop_reason}, so it may be incomplete."
            )
            return Result(call.key, f"{problem} Try again with less at a time.", is_error=True)
        if call.key in self.conversation.started:
            return cut_off(call)
        if not self.tools.is_repeatable(call):
            self._record(Started(call.key))
        result = self.tools.use(call)
        limit = result_limit(self.model.window, len(self.conversation.calls_of_turn))
        return replace(result, text=clip(self.mask(result.text), limit))

    def _run_hooks(self) -> Ending | None:
        for call, result in self.conversation.steps[-1:]:
            for hook in self.post_tool_use:
                if ending := hook(call, result):
                    return ending
        return None

    def _after_no_tool_call(self, reply: Reply) -> Ending | None:
        match reply.stop_reason:
            case "model_context_window_exceeded":
                return self._restart_conversation()
            case "max_tokens" | "pause_turn":
                self._record(CUT_SHORT)
            case "refusal":
                reason, words = "The model refused to go on.", clip(reply.text, 2000)
                return Blocked("stopped", reason, words, is_models_failure=False)
            case _ if self.conversation.hand_over_request:
                return Blocked("stopped", "Its last words follow.", clip(reply.text, 4000))
            case _ if self.conversation.reminded:
                reason = "The model stopped without finishing, even after a reminder."
                return Blocked("stopped", reason, clip(reply.text, 2000))
            case _:
                self._record(self.reminder)
        return None

    def _restart_conversation(self) -> Ending | None:
        """Begin a new conversation from a summary.

        The old one cannot be trimmed: the API rejects thinking whose earlier messages changed.
        """
        why = "Your earlier conversation filled up."
        summary = work_so_far(why, self.conversation, self.model.window)
        self._record(replace(self.conversation.prompt, summary=summary))
        self.io.emit("dev.compacted", "started a fresh conversation from a summary")
        return None

    def _record(self, entry: Entry) -> None:
        self.io.record(entry)
        self.conversation.add(entry)
