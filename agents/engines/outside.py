"""Run an outside engine's program until it reports, and restart it if it stops early."""

import time
from dataclasses import dataclass, replace
from itertools import takewhile

from agents.account import OutOfMoney
from agents.context import ENGINE_RULES, Assignment, build_context
from agents.endings import (
    LONGEST_QUESTION,
    Blocked,
    Ending,
    diagnose,
    out_of_turns,
    question,
    work_so_far,
)
from agents.engines.callbacks import MCP_TOOLS, EngineCallbacks, Reported
from agents.engines.launcher import Launcher
from agents.engines.programs import spare_window
from agents.failures import PromptTooLong
from agents.hand_over import with_real_cause
from agents.io import EngineIO
from agents.journal import Entry, Note, Prompt
from agents.loop import CUT_SHORT, REMINDER
from agents.masking import Masker
from agents.meter.calls import Meter, TooManyTurns
from agents.meter.server import serving_meter
from agents.sandbox import SERVICES_FAILED, Completed
from agents.sandbox.process import KILLED
from agents.text import clip
from agents.tools.standard import StandardTools
from agents.unfit import has_call_as_text

MOST_STARTS = 6
EXIT_SECONDS = 5  # time to exit cleanly after the meter closes, which keeps the session intact
IDLE_SECONDS = 120  # how long a program may be silent, on top of the command time limit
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
        entries = io.journal() or [self._record_prompt(job, io)]
        self._callbacks = callbacks = EngineCallbacks(
            io, entries, self.launcher, self.tools.registry(), self.mask
        )
        self._inherited_tree = job.inherited_tree
        self._transcript, self._services = callbacks.transcript, self.tools.recipe.services
        notes = takewhile(lambda entry: isinstance(entry, Note), reversed(entries))
        self._unsent = [note.text for note in notes if isinstance(note, Note)][::-1]
        meter = self.meter
        meter.on_request, meter.on_reply = callbacks.on_request, callbacks.on_reply
        meter.before_turn = callbacks.before_turn
        with self.launcher.socket() as socket, serving_meter(meter, socket, callbacks.routes):
            try:
                self._run_until_ended(meter, io)
            except Exception as stop:
                meter.close(stop)
        conversation = self._transcript.conversation
        ending = with_real_cause(callbacks.ending or self._ending_of(meter.stop), conversation)
        if isinstance(ending, Blocked):
            turns = self.iterations - meter.turns_left
            return diagnose(ending, conversation, meter.server.window, turns)
        return ending

    def _record_prompt(self, job: Assignment, io: EngineIO) -> Entry:
        settings, notes = self.launcher.settings, self.launcher.notes
        test, declared = self.tools.recipe.test, self.tools.registry().declarations
        spare = spare_window(self.launcher.program.name, settings.window)
        system, task = build_context(job, notes, test, settings.window, spare, ENGINE_RULES)
        mcp_tools = [tool for tool in declared if tool["name"] in MCP_TOOLS]
        prompt = Prompt(settings.model, self.mask(system), mcp_tools, self.mask(task))
        io.record(prompt)
        return prompt

    def _ending_of(self, stop: Exception | None) -> Ending:
        match stop:
            case Reported():
                return stop.ending
            case OutOfMoney():
                return Blocked("budget_exceeded", str(stop))
            case TooManyTurns() if str(stop):
                return Blocked("iteration_limit", str(stop), is_models_failure=False)
            case TooManyTurns():
                return out_of_turns(self.iterations)
            case Exception():
                raise stop
        reason = f"{self.launcher.program.name} stopped {MOST_STARTS} times without finishing."
        return Blocked("stopped", reason, clip(self._transcript.last_words, 2000))

    def _run_until_ended(self, meter: Meter, io: EngineIO) -> None:
        if call := self._transcript.unfinished:
            result = self._callbacks.execute(call)
            what = f"devorch has now dealt with your {call.name} call: {clip(call.subject, 500)}"
            self._unsent.append(f"{what}\nIts result:\n{result.text}")
        if not self._callbacks.ending and (change := io.take_task_change()):
            self._transcript.conversation.add(change)
            self._unsent.append(change.text)
        for _ in range(MOST_STARTS):
            if meter.stop or self._callbacks.ending:
                return
            self._run_once(meter)

    def _run_once(self, meter: Meter) -> None:
        """Run the program once, and prepare its next start according to how it exited."""
        callbacks, replies = self._callbacks, self._callbacks.replies
        is_resumed = self.launcher.has_session and bool(self._transcript.conversation.last_reply)
        message = self._next_message() if is_resumed else self._new_session()
        ran = self._run_program(meter, message)
        callbacks.after_exit()
        has_worked = callbacks.replies > replies
        if has_worked:
            self._unsent.clear()
            self.launcher.note_place()
        if meter.stop:
            return
        if isinstance(meter.rejection, PromptTooLong) and (has_worked or is_resumed):
            meter.rejection = None
            self.launcher.forget_session()
        elif meter.rejection:
            raise meter.rejection
        elif has_worked and self._transcript.was_cut:
            self._tell(CUT_SHORT.text)
        elif has_worked and ran.status == 0:
            self._after_clean_exit()
        elif has_worked:
            self._tell(f"Your program ended: {clip(ran.report, 2000, head=0.1)}\n\n{CARRY_ON}")
        elif ran.status == SERVICES_FAILED and self._services:  # the work so far may be the cause
            self._services = ""
            self._tell(f"The project's services did not start: {clip(ran.output, 2000)}")
        elif is_resumed:  # a crash may have damaged its session
            self.launcher.forget_session()
        else:
            raise self.launcher.failure(ran, self.mask)

    def _next_message(self) -> str:
        if not self.launcher.has_moved:
            return "\n\n".join(self._unsent or [CARRY_ON])
        # A program that does not find its session starts an empty one, and says nothing of it.
        why = f"Your working directory has moved to {self.launcher.worktree.path}."
        return self._whole_task(
            work_so_far(why, self._transcript.conversation, self.meter.server.window)
        )

    def _new_session(self) -> str:
        """Discard the program's session, and return the first message for a new one."""
        self.launcher.forget_session()
        conversation = self._transcript.conversation
        if conversation.last_reply:
            why = "Your earlier conversation is lost."
            summary = work_so_far(why, conversation, self.meter.server.window)
            self._callbacks.record(replace(conversation.prompt, summary=summary))
        return self._whole_task(conversation.prompt.summary)

    def _whole_task(self, summary: str) -> str:
        conversation = self._transcript.conversation
        parts = [conversation.prompt.task, *conversation.task_changes, summary]
        parts += [text for text in self._unsent if text not in parts]
        return "\n\n".join(filter(None, parts))

    def _run_program(self, meter: Meter, message: str) -> Completed:
        idle_limit = self.launcher.settings.command_seconds + IDLE_SECONDS
        meter.last_heard = open_until = time.monotonic()

        def watch() -> None:
            nonlocal open_until
            meter.account.check()
            if not meter.stop:
                open_until = time.monotonic()
            if self._callbacks.ending or time.monotonic() - open_until > EXIT_SECONDS:
                raise _Kill("the run has stopped")
            if meter.silence > idle_limit:
                raise _Kill(f"it was silent for {idle_limit} seconds")

        system = self._transcript.conversation.prompt.system
        try:
            return self.launcher.run(system, message, meter.token, watch, self._services)
        except _Kill as kill:
            return Completed(KILLED, "", kill.reason)

    def _after_clean_exit(self) -> None:
        """Treat a clean exit as `report_done`, unless the work may well be half done."""
        conversation, words = self._transcript.conversation, self._transcript.last_words.strip()
        stopped = Blocked("stopped", "Its last words follow.", clip(words, 4000))
        was_just_warned = 0 < len(conversation.steps_by_turn) == conversation.warned_at_turn
        if conversation.hand_over_request:
            raise Reported(stopped)
        is_half_done = was_just_warned or has_call_as_text(words)
        if not (is_half_done or self._has_only_inherited_work()):
            self._report_done(words)
        elif conversation.reminded:
            raise Reported(stopped if is_half_done else self._without_a_change(words))
        else:
            self._unsent.append(REMINDER.text)
            self._callbacks.record(REMINDER)

    def _has_only_inherited_work(self) -> bool:
        if self._inherited_tree:
            self.tools.io.checkpoint(urgent=True)
        return self.launcher.worktree.notes.saved_tree == self._inherited_tree != ""

    def _without_a_change(self, words: str) -> Blocked:
        why = f"{self.launcher.program.name} ended without a change."
        if not words:
            return Blocked("stopped", why, is_models_failure=False)
        return replace(question(clip(words, LONGEST_QUESTION)), findings=why)

    def _report_done(self, words: str) -> None:
        steps = reversed(self._transcript.conversation.steps)
        earlier = next((call.arguments for call, _ in steps if call.name == "report_done"), {})
        report = {
            "summary": words or str(earlier.get("summary") or "It gave no summary."),
            "removed_tests_reason": str(earlier.get("removed_tests_reason") or ""),
        }
        result = self._callbacks.call_tool("report_done", report)
        if self.tools.last_refusal == "no_change":
            raise Reported(self._without_a_change(words))
        self._unsent.append(result.text)

    def _tell(self, text: str) -> None:
        self._unsent.append(self.mask(text))
        self._callbacks.record(Note(self._unsent[-1]))
