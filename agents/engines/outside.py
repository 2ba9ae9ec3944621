"""Runs another maker's program until it has reported, and starts it again where it stops short."""

import time
from dataclasses import dataclass, replace
from itertools import takewhile

from agents.account import OutOfMoney
from agents.context import ENGINE_RULES, Assignment, build_context
from agents.endings import Blocked, Ending, diagnose, work_so_far
from agents.engines.callbacks import MCP_TOOLS, EngineCallbacks, Reported
from agents.engines.launcher import Launcher
from agents.failures import PromptTooLong
from agents.io import EngineIO
from agents.journal import Entry, Note, Prompt
from agents.masking import Masker
from agents.meter.calls import Meter, TooManyTurns
from agents.meter.server import serving_meter
from agents.sandbox import SERVICES_FAILED, Completed
from agents.sandbox.process import KILLED
from agents.text import clip
from agents.tools.standard import StandardTools

MOST_STARTS = 6
EXIT_SECONDS = 5  # to end by itself once the meter has closed, which leaves its session whole
SPARE_SECONDS = 120  # of silence, beyond those that a command may take
CARRY_ON = "You were interrupted. Check what your last step did, and carry on with the task."


@dataclass
class _Kill(Exception):
    reason: str


@dataclass
class OutsideEngine:
    launcher: Launcher
    tools: StandardTools
    meter: Meter
    iterations: int
    mask: Masker

    def work(self, job: Assignment, io: EngineIO) -> Ending:
        entries = io.journal() or [self._open(job, io)]
        self._callbacks = callbacks = EngineCallbacks(
            io, entries, self.launcher, self.tools.registry(), self.mask
        )
        self._transcript, self._services = callbacks.transcript, self.tools.recipe.services
        notes = takewhile(lambda entry: isinstance(entry, Note), reversed(entries))
        self._news = [note.text for note in notes if isinstance(note, Note)][::-1]
        meter = self.meter
        meter.on_request, meter.on_reply = callbacks.on_request, callbacks.on_reply
        with self.launcher.socket() as socket, serving_meter(meter, socket, callbacks.routes):
            try:
                self._drive(meter, io)
            except Exception as stop:
                meter.close(stop)
        ending = callbacks.ending or self._ending_of(meter.stop)
        if isinstance(ending, Blocked):
            turns = self.iterations - meter.turns_left
            return diagnose(ending, self._transcript.conversation, turns)
        return ending

    def _open(self, job: Assignment, io: EngineIO) -> Entry:
        settings, worktree = self.launcher.settings, self.launcher.worktree.path
        test, declared = self.tools.recipe.test, self.tools.registry().declarations
        system, task = build_context(job, worktree, test, settings.window, ENGINE_RULES)
        lent = [tool for tool in declared if tool["name"] in MCP_TOOLS]
        prompt = Prompt(settings.model, self.mask(system), lent, self.mask(task))
        io.record(prompt)
        return prompt

    def _ending_of(self, stop: Exception | None) -> Ending:
        match stop:
            case Reported():
                return stop.ending
            case OutOfMoney():
                return Blocked("budget_exceeded", str(stop))
            case TooManyTurns():
                reason = f"Not finished after {self.iterations} turns."
                return Blocked("iteration_limit", str(stop) or reason)
            case Exception():
                raise stop
        reason = f"{self.launcher.program.name} stopped {MOST_STARTS} times without finishing."
        return Blocked("stopped", reason, clip(self._transcript.last_words, 2000))

    def _drive(self, meter: Meter, io: EngineIO) -> None:
        if call := self._transcript.unfinished:
            result = self._callbacks.carry_out(call)
            what = f"devorch has now dealt with your {call.name} call: {clip(call.subject, 500)}"
            self._news.append(f"{what}\nIts result:\n{result.text}")
        if not self._callbacks.ending and (change := io.take_task_change()):
            self._transcript.conversation.add(change)
            self._news.append(change.text)
        for _ in range(MOST_STARTS):
            if meter.stop or self._callbacks.ending:
                return
            self._start(meter)

    def _start(self, meter: Meter) -> None:
        callbacks, replies = self._callbacks, self._callbacks.replies
        is_resumed = self.launcher.has_session and bool(self._transcript.conversation.last_reply)
        message = "\n\n".join(self._news or [CARRY_ON]) if is_resumed else self._new_session()
        ran = self._run(meter, message)
        callbacks.after_exit()
        has_worked = callbacks.replies > replies
        if has_worked:
            self._news.clear()
        if meter.stop:
            return
        if isinstance(meter.rejection, PromptTooLong) and (has_worked or is_resumed):
            meter.rejection = None
            self.launcher.forget_session()
        elif meter.rejection:
            raise meter.rejection
        elif has_worked and ran.status == 0:
            self._report_for_it()
        elif has_worked:
            self._tell(f"Your program ended: {clip(ran.report, 2000, head=0.1)}\n\n{CARRY_ON}")
        elif ran.status == SERVICES_FAILED and self._services:  # the work so far may be the cause
            self._services = ""
            self._tell(f"The project's services did not start: {clip(ran.output, 2000)}")
        elif is_resumed:  # a crash may have damaged its session
            self.launcher.forget_session()
        else:
            raise self.launcher.failure(ran, self.mask)

    def _new_session(self) -> str:
        """Returns its first message."""
        self.launcher.forget_session()
        conversation = self._transcript.conversation
        if conversation.last_reply:
            summary = work_so_far("Your earlier conversation is lost.", "", conversation)
            self._callbacks.record(replace(conversation.prompt, summary=summary))
        prompt = conversation.prompt
        parts = [prompt.task, *conversation.task_changes, prompt.summary]
        parts += [news for news in self._news if news not in parts]
        return "\n\n".join(filter(None, parts))

    def _run(self, meter: Meter, message: str) -> Completed:
        patience = self.launcher.settings.command_seconds + SPARE_SECONDS
        meter.last_heard = open_until = time.monotonic()

        def watch() -> None:
            nonlocal open_until
            meter.account.check()
            if not meter.stop:
                open_until = time.monotonic()
            if self._callbacks.ending or time.monotonic() - open_until > EXIT_SECONDS:
                raise _Kill("the run has stopped")
            if meter.silence > patience:
                raise _Kill(f"it was silent for {patience} seconds")

        system = self._transcript.conversation.prompt.system
        try:
            return self.launcher.run(system, message, meter.token, watch, self._services)
        except _Kill as kill:
            return Completed(KILLED, "", kill.reason)

    def _report_for_it(self) -> None:
        """To end its turn is to report done, with its last message as the summary."""
        words = self._transcript.last_words.strip()
        steps = reversed(self._transcript.conversation.steps)
        earlier = next((call.arguments for call, _ in steps if call.name == "report_done"), {})
        report = {
            "summary": words or str(earlier.get("summary") or "It gave no summary."),
            "removed_tests_reason": str(earlier.get("removed_tests_reason") or ""),
        }
        result = self._callbacks.use("report_done", report)
        if self.tools.last_refusal == "no_change":
            reason = f"{self.launcher.program.name} ended without a change."
            raise Reported(Blocked("stopped", reason, clip(words, 4000)))
        self._news.append(result.text)

    def _tell(self, text: str) -> None:
        self._news.append(self.mask(text))
        self._callbacks.record(Note(self._news[-1]))
