"""The entries of a run's journal. Each is stored before the run goes on, so it can resume."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from gitops.stored import NewerData, Schema

ContentBlock = dict[str, Any]  # in the exact format of the Messages API
# The stop reason of a reply that only restates a call. See `agents/engines/transcript.py`.
RESTATED = "restated"
# The type of a reply's last block, if its server wants more back. See `models/attachments.py`.
ATTACHED = "attached"
UNFINISHED = "The run ended before this call had a result."


@dataclass(frozen=True)
class Prompt:
    """The start of a conversation, stored whole: the API rejects thinking if its prompt changes."""

    model: str
    system: str
    tools: list[ContentBlock]
    task: str
    summary: str = ""


@dataclass(frozen=True)
class Reply:
    blocks: list[ContentBlock]
    stop_reason: str
    prompt_tokens: int
    output_tokens: int

    @property
    def text(self) -> str:
        return "\n".join(block["text"] for block in self.blocks if block["type"] == "text")


@dataclass(frozen=True)
class Started:
    """A mark that a tool call has begun, so that a resumed run does not repeat the call."""

    call: str


@dataclass(frozen=True)
class Result:
    call: str
    text: str
    is_error: bool = False
    cut_off: bool = False


@dataclass(frozen=True)
class Note:
    """A message from devorch itself to the model."""

    text: str
    purpose: Literal[
        "notice", "reminder", "summarize", "hand_over", "last_turn", "repetition", "task_change"
    ] = "notice"


Entry = Prompt | Reply | Started | Result | Note
# The keys are stored in the database, so they must never change.
SCHEMAS: dict[str, Schema[Any]] = {
    "prompt": Schema("prompt in the journal", Prompt),
    "reply": Schema("reply in the journal", Reply),
    "started": Schema("start of a call in the journal", Started),
    "result": Schema("result in the journal", Result),
    "note": Schema("note in the journal", Note),
}
KINDS: dict[str, type[Entry]] = {kind: schema.shape for kind, schema in SCHEMAS.items()}
_KIND_OF = {shape: kind for kind, shape in KINDS.items()}


@dataclass(frozen=True)
class Call:
    key: str
    """An identifier that is unique in the run. `id` may not be: local servers can repeat ids."""
    id: str
    name: str
    arguments: dict[str, Any]

    @property
    def subject(self) -> str:
        """The argument that best describes the call, such as its command or path."""
        names: tuple[str, ...] = ("command", "path", "query", "summary", "reason", "question")
        # The tools of outside engines use these names.
        names += ("cmd", "file_path", "filePath", "pattern", "description", "input", "title")
        return next((str(self.arguments[name]) for name in names if name in self.arguments), "")


def calls_of(reply: Reply, turn: int) -> list[Call]:
    return [
        Call(f"{turn}.{position}", block["id"], block["name"], block["input"])
        for position, block in enumerate(reply.blocks)
        if block["type"] == "tool_use"
    ]


def closing_entries(entries: Iterable[Entry]) -> list[Entry]:
    """Return entries that give a result to each tool call that has none, for a run that is over."""
    waiting: dict[str, ContentBlock] = {}
    latest: list[str] = []  # a result answers the next call of the latest reply
    for entry in entries:
        if isinstance(entry, Reply):
            uses = [block for block in entry.blocks if block["type"] == "tool_use"]
            latest = [block["id"] for block in uses]
            # An outside engine's call of one of devorch's own tools is restated with another id.
            waiting |= {block["id"]: block for block in uses if "devorch" not in block["name"]}
        elif isinstance(entry, Result) and latest:
            waiting.pop(latest.pop(0), None)
    reply = Reply(list(waiting.values()), RESTATED, 0, 0)
    results = [Result(call.key, UNFINISHED, cut_off=True) for call in calls_of(reply, 0)]
    return [reply, *results] if results else []


def encode(entry: Entry) -> tuple[str, str]:
    """Return an entry's kind and its JSON text, whose key order matters for prompt caching."""
    kind = _KIND_OF[type(entry)]
    return kind, SCHEMAS[kind].to_text(entry)


def decode(kind: str, text: str) -> Entry:
    if kind not in SCHEMAS:
        raise NewerData("journal entry", f"it has the unknown kind {kind!r}")
    entry: Entry = SCHEMAS[kind].from_text(text)
    return entry
