"""Write an outside engine's journal from the requests and replies that pass through the meter.

The journal has the builtin loop's format, so the same pages show it. In that format, a result
answers the next call of the latest reply. Engines run tools in parallel and have sub-agents, so a
call that finishes out of order is restated as a reply of its own, just before its result.
"""

from collections.abc import Mapping
from dataclasses import replace

from agents.conversation import Conversation
from agents.engines.program import Program
from agents.io import AgentIO
from agents.journal import ATTACHED, RESTATED, Call, Entry, Reply, Result
from agents.text import clip
from agents.tools import RESULT_CAP


class JournalWriter:
    def __init__(
        self, io: AgentIO, entries: list[Entry], own_tools: tuple[str, ...], program: Program
    ) -> None:
        """`own_tools` names the tools that devorch runs, whose results the caller records."""
        self._io, self._own_tools, self._program = io, own_tools, program
        self.conversation = Conversation(entries)
        self.last_words, self.was_cut = "", False  # of the model's latest reply
        self._pending: dict[str, Call] = {}  # calls that await a result, by id
        if not self.unfinished:
            self._await_results()

    @property
    def unfinished(self) -> Call | None:
        """The call that devorch itself was about to execute when the run last stopped, if any."""
        reply = self.conversation.last_reply
        is_own = reply is not None and reply.stop_reason == RESTATED
        return next(iter(self.conversation.unanswered), None) if is_own else None

    def record(self, entry: Entry) -> None:
        self._io.record(entry)
        self.conversation.add(entry)

    def add_reply(self, reply: Reply) -> None:
        self.last_words, self.was_cut = reply.text, reply.stop_reason == "max_tokens"
        shown = [block for block in reply.blocks if block["type"] in ("text", "tool_use", ATTACHED)]
        self.record(replace(reply, blocks=shown))
        self._await_results()

    def _await_results(self) -> None:
        calls = self.conversation.unanswered
        self._pending |= {c.id: c for c in calls if not c.name.endswith(self._own_tools)}

    def add_results(self, results: Mapping[str, tuple[str, bool]]) -> dict[str, Result]:
        """Record each (text, is_error) result that a call awaits, and return those by call id."""
        new = {}
        for call in [call for call in self._pending.values() if call.id in results]:
            del self._pending[call.id]
            text, is_error = self._program.read_result(*results[call.id])
            is_next = self.conversation.unanswered[:1] == [call]
            key = call.key if is_next else self.restate(call).key
            new[call.id] = Result(key, clip(text, RESULT_CAP) or "(empty)", is_error)
            self.record(new[call.id])
        return new

    def restate(self, call: Call) -> Call:
        """Record a reply that has only this tool call, and return the call with its new key."""
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        self.record(Reply([block], RESTATED, 0, 0))
        return self.conversation.unanswered[0]
