"""How an agent's work ends: done, or blocked with a diagnosis for a person to read."""

from dataclasses import dataclass
from typing import Literal

from agents.conversation import Conversation
from agents.journal import Call, Result
from agents.text import bullets, clip, counted

BlockCode = Literal["reported", "iteration_limit", "budget_exceeded", "stopped"]

NEXT_STEPS: dict[BlockCode, str] = {
    "reported": "Unblock the task with a note that answers the agent, or cancel it.",
    "iteration_limit": "Unblock it with a hint, split the task, or raise limits.iterations.",
    "budget_exceeded": "Unblock it with more budget, or split the task.",
    "stopped": "Unblock it with a note that says what to do next, or reword the task.",
}


@dataclass(frozen=True)
class Done:
    summary: str


@dataclass(frozen=True)
class Blocked:
    code: BlockCode
    reason: str
    findings: str = ""
    next_step: str = ""


Ending = Done | Blocked


def halt_on_report(call: Call, result: Result) -> Ending | None:
    if call.name == "report_done" and not result.is_error:
        return Done(call.arguments["summary"])
    if call.name == "report_blocked" and not result.is_error:
        return Blocked("reported", call.arguments["reason"], call.arguments["diagnosis"])
    return None


def work_so_far(why: str, notes: str, conversation: Conversation) -> str:
    """Return a summary of the work, with which a new conversation can replace `conversation`."""
    steps = f"Your last steps:\n{recent_steps(conversation, 15)}"
    head = f"# Your work so far\n{why} The files keep your changes."
    return "\n\n".join(filter(None, [head, notes, steps]))


def recent_steps(conversation: Conversation, count: int) -> str:
    return bullets(
        (
            f"{call.name} {_first_line(call.subject)} → {_first_line(result.text)}"
            for call, result in conversation.steps[-count:]
        ),
        limit=count,
    )


def diagnose(ending: Blocked, conversation: Conversation, turns: int | None = None) -> Blocked:
    """Return the ending with a diagnosis: what was tried, the last failure, and the next step."""
    failures = [(call, result) for call, result in conversation.steps if result.is_error]
    # A refused report_done is devorch's own evidence, so it outranks the agent's later commands.
    refusals = [step for step in failures if step[0].name == "report_done"]
    last = "None."
    for call, result in (refusals or failures)[-1:]:
        last = f"{call.name} {_first_line(call.subject)}\n{result.text}"
    steps = recent_steps(conversation, 10) or "Nothing yet."
    sections = [
        ending.findings,
        f"What was tried, in {counted(turns or conversation.turns, 'turn')}:\n{steps}",
        f"Last failure:\n{clip(last, 3000)}",
    ]
    next_step = f"{NEXT_STEPS[ending.code]} The next run starts from the work so far."
    return Blocked(ending.code, ending.reason, "\n\n".join(filter(None, sections)), next_step)


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0][:120]
