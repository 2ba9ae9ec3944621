"""An outside engine's journal, made from what passes the meter.

It has the loop's form, so the same pages show it. There, a result answers the next call of the
latest reply. An engine runs tools side by side and has sub-agents, so a call that is out of turn
is restated, as a reply of its own, just before its result.
"""

from collections.abc import Mapping
from dataclasses import replace

from agents.conversation import Conversation
from agents.engines.program import Program
from agents.io import AgentIO
from agents.journal import Call, Entry, Reply, Result
from agents.text import clip
from agents.tools import RESULT_CAP

RESTATED = "restated"  # as a stop reason, which is stored


class JournalWriter:
    def __init__(
        self, io: AgentIO, entries: list[Entry], own_tools: tuple[str, ...], program: Program
    ) -> None:
        """Calls of `own_tools` are recorded when they reach devorch, which is sooner."""
        self._io, self._own_tools, self._program = io, own_tools, program
        self.conversation = Conversation(entries)
        self.last_words = ""
        self._open: dict[str, Call] = {}  # by id
        if not self.unfinished:
            self._await_results()

    @property
    def unfinished(self) -> Call | None:
        """What devorch itself was to carry out when the run last stopped."""
        reply = self.conversation.last_reply
        is_own = reply is not None and reply.stop_reason == RESTATED
        return next(iter(self.conversation.unanswered), None) if is_own else None

    def record(self, entry: Entry) -> None:
        self._io.record(entry)
        self.conversation.add(entry)

    def add_reply(self, reply: Reply) -> None:
        self.last_words = reply.text
        shown = [block for block in reply.blocks if block["type"] in ("text", "tool_use")]
        self.record(replace(reply, blocks=shown))
        self._await_results()

    def _await_results(self) -> None:
        calls = self.conversation.unanswered
        self._open |= {c.id: c for c in calls if not c.name.endswith(self._own_tools)}

    def add_results(self, results: Mapping[str, tuple[str, bool]]) -> dict[str, Result]:
        """Takes each text and whether it is an error, by call id. Returns those that are new."""
        new = {}
        for call in [call for call in self._open.values() if call.id in results]:
            del self._open[call.id]
            text, is_error = self._program.read_result(*results[call.id])
            is_next = self.conversation.unanswered[:1] == [call]
            key = call.key if is_next else self.restate(call).key
            new[call.id] = Result(key, clip(text, RESULT_CAP) or "(empty)", is_error)
            self.record(new[call.id])
        return new

    def restate(self, call: Call) -> Call:
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        self.record(Reply([block], RESTATED, 0, 0))
        return self.conversation.unanswered[0]
