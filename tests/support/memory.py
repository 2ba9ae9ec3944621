"""The agent loop with everything around it in memory: no database, git or HTTP."""

from contextlib import nullcontext
from decimal import Decimal

from agents import journal
from agents.account import Grant, OutOfMoney
from agents.budget import Bill, Quote
from agents.conversation import Conversation
from agents.endings import halt_on_report
from agents.journal import Note, Prompt, Reply
from agents.loop import Loop
from agents.masking import Masker
from agents.tools import Registry, Tool
from agents.tools.standard import EditFile, ReadFile, ReportBlocked, ReportDone

PRICE = 100  # micro-dollars for each reply
WINDOW = 100_000  # tokens
SECRET = "hunter2-hunter2"


class Crash(BaseException):
    """Raised to simulate the worker's death."""


def reply(*calls, text="", stop=None, prompt_tokens=100):
    """Build a model reply. Each call is a pair of a tool's name and its arguments."""
    blocks = [{"type": "text", "text": text}] if text else []
    for number, (name, arguments) in enumerate(calls):
        blocks.append({"type": "tool_use", "id": f"id{number}", "name": name, "input": arguments})
    return Reply(blocks, stop or ("tool_use" if calls else "end_turn"), prompt_tokens, 10)


class MemoryIO:
    """The part of `AgentIO` that the loop uses. Entries are kept as text, as in the database."""

    def __init__(self, budget):
        self.rows = [journal.encode(Prompt("scripted", "Be brief.", [], "The task."))]
        self.budget = budget
        self.spent = 0
        self.reserved = 0
        self.events = []
        self.task_changes = []
        self.crash_before = set()  # positions in the journal; each crashes once
        self.crash_after = set()

    def journal(self):
        return [journal.decode(*row) for row in self.rows]

    def record(self, entry):
        position = len(self.rows)
        self._crash_if_due(self.crash_before, position)
        self.rows.append(journal.encode(entry))
        self._crash_if_due(self.crash_after, position)

    def emit(self, kind, text):
        self.events.append(kind)

    def take_task_change(self):
        if not self.task_changes:
            return None
        self.record(note := Note(self.task_changes.pop(0), "task_change"))
        return note

    @property
    def money_left(self):
        return self.budget - self.spent

    def reserve(self, quote):
        tokens = quote.affordable_tokens(self.money_left)
        if tokens is None:
            raise OutOfMoney("The budget is spent.")
        self.reserved = quote.worst_case(tokens)
        return Grant(0, self.reserved, tokens)

    def check(self):
        pass

    def settle(self, grant, bill, reply=None):
        self.spent += bill.micros if bill else self.reserved
        self.reserved = 0
        if reply:
            self.record(reply)

    def _crash_if_due(self, positions, position):
        if position in positions:
            positions.remove(position)
            raise Crash


class ScriptedModel:
    """A model that returns its scripted replies in order, and raises any that is an exception."""

    name = "scripted"
    window = WINDOW
    slot = nullcontext

    def __init__(self, script, io):
        self.script = list(script)
        self.io = io
        self.requests = []

    def quote(self, conversation):
        return Quote(prompt_micros=PRICE, micros_per_output_token=Decimal(1), max_tokens=1000)

    def ask(self, conversation, max_tokens):
        assert self.io.reserved, "The model was called with no money reserved."
        assert conversation.awaits_reply
        assert not conversation.unanswered
        self.requests.append(repr(conversation.messages))
        answer = self.script.pop(0)
        if isinstance(answer, Exception):
            raise answer
        return answer, Bill(PRICE)


class MemoryAgent:
    """The agent loop with tools that only record their calls. `edit_file` is not repeatable."""

    def __init__(self, *script, budget=1_000_000, iterations=50):
        self.io = MemoryIO(budget)
        self.model = ScriptedModel(script, self.io)
        self.iterations = iterations
        self.ran = []

    def run(self):
        """Run the loop from the journal alone, as a new worker does."""
        tools = [
            Tool("read_file", ReadFile, self._use),
            Tool("edit_file", EditFile, self._use, repeatable=False),
            Tool("report_done", ReportDone, self._use),
            Tool("report_blocked", ReportBlocked, self._use),
        ]
        return Loop(
            conversation=Conversation(self.io.journal()),
            model=self.model,
            tools=Registry(tools),
            post_tool_use=[halt_on_report],
            io=self.io,
            iterations=self.iterations,
            mask=Masker([SECRET]),
        ).run()

    def run_through_crashes(self):
        while True:
            try:
                return self.run()
            except Crash:
                continue

    def entries(self, kind):
        return [entry for entry in self.io.journal() if isinstance(entry, kind)]

    def _use(self, call, arguments):
        self.ran.append(call)
        return f"Ran on {call.subject}."
