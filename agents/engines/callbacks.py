"""Handle an outside engine's hook events, MCP tool calls, and requests to the model.

The callbacks run on the meter's threads. An exception closes the meter, which stops the run.
"""

import os
import shlex
import threading
import uuid
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

from agents.budget import Quote
from agents.conversation import ToolStep
from agents.endings import Blocked, Ending, halt_on_report
from agents.engines import sandbox_shim
from agents.engines.launcher import EngineFailed, Launcher
from agents.engines.transcript import JournalWriter
from agents.hand_over import quote_or_note
from agents.io import Denied, EngineIO
from agents.journal import Call, Entry, Note, Result
from agents.masking import Masker
from agents.meter.calls import SettledCall
from agents.meter.server import Route
from agents.models import attachments, openai_chat
from agents.models.wire import Json, Wire
from agents.repetition import check_repetition
from agents.tools import Registry
from agents.tools.standard import command_problem
from agents.unfit import writes_without_end

MCP_TOOLS = ("run_setup", "ask_person", "report_done", "report_blocked")
# Masking covers the CONVERSATION fields of a request, except the FORMAT fields inside them.
CONVERSATION = {"system", "instructions", "messages", "input"}
IDS = {"id", "call_id", "tool_use_id", "tool_call_id"}
FORMAT = {"type", "role", "name", "media_type", "ttl", *IDS}
MODEL_ROLES_AND_TYPES = ("assistant", "reasoning", "function_call", "custom_tool_call")


@dataclass
class Reported(Exception):
    """Raised when the work has ended, so that the meter refuses any further call."""

    ending: Ending


def mcp_answer(request: Json, tools: list[Json]) -> Json:
    """Answer an MCP request other than a tool call: `initialize`, `tools/list` or `ping`."""
    match request:
        case {"method": "initialize", "params": {"protocolVersion": version}}:
            about = {"serverInfo": {"name": "devorch", "version": "1"}}
            return {"result": about | {"protocolVersion": version, "capabilities": {"tools": {}}}}
        case {"method": "tools/list"}:
            listed = [
                {
                    "name": t["name"],
                    "description": t["description"],
                    "inputSchema": t["input_schema"],
                }
                for t in tools
            ]
            return {"result": {"tools": listed}}
        case {"method": "ping"}:
            return {"result": {}}
    return _refusal("Method not found")


def hook_not_called(name: str) -> EngineFailed:
    return EngineFailed(
        f"The engine {name} did not call devorch's hook, so its commands would go unchecked. Its "
        "version, or a policy that is installed for it here, may have switched hooks off."
    )


def _refusal(reason: str) -> Json:
    return {"error": {"message": reason}}


def _masked(part: Any, mask: Masker) -> Any:
    """Mask secrets in a request, except in the model's own output, which must stay unchanged."""
    match part:
        case str():
            return mask(part)
        case list():
            return [_masked(item, mask) for item in part]
        case dict() if part.get("role", part.get("type")) not in MODEL_ROLES_AND_TYPES:
            return {name: v if name in FORMAT else _masked(v, mask) for name, v in part.items()}
    return part


class EngineCallbacks:
    def __init__(
        self, io: EngineIO, entries: list[Entry], launcher: Launcher, tools: Registry, mask: Masker
    ) -> None:
        self._io, self._launcher, self._tools, self._mask = io, launcher, tools, mask
        self.transcript = JournalWriter(io, entries, MCP_TOOLS, launcher.program)
        reports = (halt_on_report(*step) for step in self.transcript.conversation.steps)
        self.ending = next(filter(None, reports), None)
        self._hook_was_called = False
        self.replies = 0
        self._lock = threading.RLock()
        self._stop: Exception | None = None
        self._commands: dict[str, str] = {}  # each running command's action key, by call id

    @property
    def routes(self) -> dict[str, Route]:
        return {sandbox_shim.HOOK_ROUTE: self._hook, sandbox_shim.TOOLS_ROUTE: self._mcp}

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Take the lock. Once a callback has raised, every later one raises the same exception."""
        with self._lock:
            if self._stop:
                raise self._stop
            try:
                yield
            except Exception as stop:
                self._stop = stop
                raise

    def record(self, entry: Entry) -> None:
        with self._locked():
            self.transcript.record(entry)

    def on_request(self, wire: Wire, body: Json) -> Json:
        """Record the tool results in a model request, and return it with secrets masked."""
        if not self._hook_was_called:
            raise hook_not_called(self._launcher.program.name)
        masked = body | {
            name: _masked(body[name], self._mask) for name in body.keys() & CONVERSATION
        }
        with self._locked():
            if new := self.transcript.add_results(results := wire.results(masked)):
                for call_id in new.keys() & self._commands.keys():
                    self._io.finish_command(self._commands.pop(call_id), new[call_id])
                self._io.checkpoint(urgent=False)
            if self._io.has_task_change():
                self._io.restart()
            if writes_without_end(self.transcript.conversation, self._launcher.settings.window):
                raise Reported(Blocked("stopped", "The model wrote without end."))
            counts = partial(self._counts_as_repetition, results)
            match check_repetition(self.transcript.conversation, counts):
                case Blocked() as ending:
                    raise Reported(ending)
                case Note() as warning:
                    self._restart_with(warning)
            if wire is openai_chat:
                earlier = self.transcript.conversation.messages
                replies = (each["content"] for each in earlier if each["role"] == "assistant")
                masked["messages"] = attachments.restore(masked["messages"], replies)
        return masked

    def _counts_as_repetition(self, ids_in_request: Container[str], step: ToolStep) -> bool:
        """Leave out the steps of other sub-agents, and those that wait for a running command."""
        call, result = step
        is_waiting = call.name in self._launcher.program.waiting_tools and not result.is_error
        return not is_waiting and (call.id in ids_in_request or call.name in MCP_TOOLS)

    def before_turn(self, quote: Quote, money_left: int, turns_left: int) -> Quote:
        """Keep money for a hand-over, and ask for that if this turn may be the last."""
        with self._locked():
            due = quote_or_note(self.transcript.conversation, quote, money_left, turns_left)
            return due if isinstance(due, Quote) else self._restart_with(due)

    def _restart_with(self, note: Note) -> NoReturn:
        self.transcript.record(note)
        self._io.restart()

    def on_reply(self, call: SettledCall) -> None:
        with self._lock:
            self.replies += 1
            if call.is_turn and not self._stop:
                self.transcript.add_reply(call.reply)

    def after_exit(self) -> None:
        """After the program exits, record as ended each allowed command that has no result."""
        with self._lock:
            self._hook_was_called = False
            while self._commands:
                key = self._commands.popitem()[1]
                self._io.finish_command(key, Result(key, ""))

    def call_tool(self, name: str, arguments: Json) -> Result:
        with self._locked():
            return self.execute(self.transcript.restate(_new_call(name, arguments)))

    def execute(self, call: Call) -> Result:
        """Run one of devorch's tools and record its result. Raises Reported if the work ends."""
        result = self._tools.use(replace(call, key=call.id))  # an action is stored under the id
        result = replace(result, call=call.key, text=self._mask(result.text))
        self.transcript.record(result)
        self._io.finish_command(call.id, result)
        if ending := halt_on_report(call, result):
            self.ending = ending
            raise Reported(ending)
        return result

    def _mcp(self, request: Json) -> Json:
        match request:
            case {"method": "tools/call", "params": {"name": name} as call} if name in MCP_TOOLS:
                arguments = call.get("arguments")
                result = self.call_tool(name, arguments if isinstance(arguments, dict) else {})
                content = [{"type": "text", "text": result.text}]
                return {"result": {"content": content, "isError": result.is_error}}
        return mcp_answer(request, self.transcript.conversation.prompt.tools)

    def _hook(self, event: Json) -> Json:
        match event:
            case {"hook_event_name": "UserPromptSubmit"}:
                self._hook_was_called = True
                return {}
            case {"tool_input": {"command": str(command)}, "tool_use_id": str(call_id)}:
                if problem := command_problem(command):
                    return _refusal(problem)
                with self._locked():
                    return self._apply_policy(command, call_id, str(event.get("cwd", "")))
        return _refusal("devorch cannot tell which command this is.")

    def _apply_policy(self, command: str, call_id: str, cwd: str) -> Json:
        """Ask policy about a command, and return the hook output that allows or refuses it."""
        root = self._launcher.worktree.path
        folder = os.path.relpath(root / cwd, root)
        with_cd = command if folder == "." else f"cd {shlex.quote(f'./{folder}')} && {command}"
        call = _new_call("terminal", {"command": with_cd})
        try:
            clearance = self._io.propose(call, with_cd)
        except Exception:  # it may await approval: record it, so devorch can run it on resuming
            self.transcript.restate(call)
            raise
        if isinstance(clearance, Denied):
            return _refusal(f"Denied, and not run: {clearance.reason}")
        self._commands[call_id] = call.key
        return self._launcher.allow_output(command)


def _new_call(name: str, arguments: Json) -> Call:
    key = uuid.uuid4().hex
    return Call(key, key, name, arguments)
