"""Turn journal entries into the messages that the model sees. Messages are only ever appended."""

from collections.abc import Iterable
from typing import assert_never

from agents.journal import (
    RESTATED,
    Call,
    ContentBlock,
    Entry,
    Note,
    Prompt,
    Reply,
    Result,
    Started,
    calls_of,
)
from agents.prompt_size import ConversationSize

NO_REPLY = {"type": "text", "text": "(no reply)"}  # the APIs refuse an empty reply
ToolStep = tuple[Call, Result]


class Conversation:
    prompt: Prompt

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.messages: list[ContentBlock] = []
        self.turns = 0
        self.last_reply: Reply | None = None
        self.unanswered: list[Call] = []
        self.started: set[str] = set()
        self.steps: list[ToolStep] = []
        self.steps_by_turn: list[list[ToolStep]] = []  # since a person last changed the task
        self.warned_at_turn = 0  # the length of `steps_by_turn` at the last warning of repetition
        self.calls_of_turn: list[Call] = []  # all that the model made in its last turn
        self._turn_has_steps = False
        self.restarts = -1  # each prompt adds one, and the first is no restart
        self.task_changes: list[str] = []
        self.reminded = False
        self.summary_requested = False
        self.hand_over_request: Note | None = None
        self.cut_replies = 0
        self.cut_in_a_row: list[Reply] = []  # the last replies, if cut before any tool call
        self.last_words = ""  # the last reply's text, unless it called a tool
        self.own_summary = ""  # the latest that the model wrote
        self.size = ConversationSize()
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        match entry:
            case Prompt():
                self._start(entry)
            case Reply():
                self._add_reply(entry)
            case Started():
                self.started.add(entry.call)
            case Result():
                self._add_result(entry)
            case Note():
                self._add_note(entry)
            case _:
                assert_never(entry)
        self.size.add(entry)

    @property
    def awaits_reply(self) -> bool:
        return bool(self.messages[-1]["role"] == "user")

    @property
    def reported_summary(self) -> str:
        """The summary from the agent's last report_done, whether or not that was accepted."""
        reports = (call for call, _ in reversed(self.steps) if call.name == "report_done")
        return next(filter(None, (str(call.arguments.get("summary", "")) for call in reports)), "")

    def _start(self, prompt: Prompt) -> None:
        self.prompt = prompt
        self.restarts += 1
        texts = [text for text in (prompt.task, *self.task_changes, prompt.summary) if text]
        self.messages = [{"role": "user", "content": [{"type": "text", "text": t} for t in texts]}]
        self.last_reply, self.unanswered, self.summary_requested = None, [], False
        self.size = ConversationSize()
        for text in self.task_changes:
            self.size.add_text(text)

    def _add_reply(self, reply: Reply) -> None:
        self.turns += 1
        self.last_reply = reply
        self.cut_replies += reply.stop_reason == "max_tokens"
        self.unanswered = calls_of(reply, self.turns)
        if reply.stop_reason != RESTATED:
            self.calls_of_turn, self._turn_has_steps = list(self.unanswered), False
            self.last_words = "" if self.unanswered else reply.text
            was_cut = reply.stop_reason == "max_tokens" and not self.unanswered
            self.cut_in_a_row = [*self.cut_in_a_row, reply] if was_cut else []
        if self.summary_requested:
            self.own_summary = reply.text or self.own_summary
        self.reminded &= not self.unanswered
        self.messages.append({"role": "assistant", "content": reply.blocks or [NO_REPLY]})

    def _add_note(self, note: Note) -> None:
        self._user_blocks().append({"type": "text", "text": note.text})
        match note.purpose:
            case "task_change":
                self.task_changes.append(note.text)
                self.steps_by_turn, self.warned_at_turn = [], 0
                self._turn_has_steps = False
            case "reminder":
                self.reminded = True
            case "summarize":
                self.summary_requested = True
            case "hand_over" | "last_turn":
                self.hand_over_request = note
            case "repetition":
                self.warned_at_turn = len(self.steps_by_turn)

    def _add_result(self, result: Result) -> None:
        call = self.unanswered.pop(0)
        self.steps.append((call, result))
        if not self._turn_has_steps:
            self._turn_has_steps = True
            self.steps_by_turn.append([])
        self.steps_by_turn[-1].append((call, result))
        block: ContentBlock = {
            "type": "tool_result",
            "tool_use_id": call.id,
            "content": result.text,
        }
        if result.is_error:
            block["is_error"] = True
        # Results must come first in their message, even where a note was stored before them.
        blocks = self._user_blocks()
        blocks.insert(sum(other["type"] == "tool_result" for other in blocks), block)

    def _user_blocks(self) -> list[ContentBlock]:
        if not self.awaits_reply:
            self.messages.append({"role": "user", "content": []})
        blocks: list[ContentBlock] = self.messages[-1]["content"]
        return blocks
