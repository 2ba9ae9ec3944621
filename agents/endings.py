"""How an agent's work ends: done, or blocked with a diagnosis for a person to read."""

from dataclasses import dataclass, replace
from typing import Literal

from agents.conversation import Conversation
from agents.journal import Call, Result
from agents.text import bullets, clip, counted
from agents.unfit import why_unfit

BlockCode = Literal[
    "reported", "question", "repeating", "iteration_limit", "budget_exceeded", "stopped"
]

LONGEST_QUESTION = 4000  # characters
NEXT_STEPS: dict[BlockCode, str] = {
    "reported": "Unblock the task with a note that answers the agent, or cancel it.",
    "question": "Answer it, or cancel the task.",
    "repeating": "Unblock it with a hint about that call, or with a stronger model.",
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
    is_models_failure: bool = True
    """Whether the model could work and failed, so that a stronger one might succeed."""


Ending = Done | Blocked


def halt_on_report(call: Call, result: Result) -> Ending | None:
    if call.name == "report_done" and not result.is_error:
        return Done(call.arguments["summary"])
    if call.name == "report_blocked" and not result.is_error:
        return Blocked("reported", call.arguments["reason"], call.arguments["diagnosis"])
    if call.name == "ask_person" and not result.is_error:
        return question(call.arguments["question"])
    return None


def question(text: str) -> Blocked:
    return Blocked("question", text.strip(), is_models_failure=False)


def work_so_far(why: str, conversation: Conversation, window: int) -> str:
    """Return a summary of the work, with which a new conversation can replace `conversation`."""
    steps = f"Your last steps:\n{recent_steps(conversation, min(15, window // 1000))}"
    notes = clip(conversation.own_summary, window // 3)  # characters, so a tenth of the window
    head = f"# Your work so far\n{why} The files keep your changes."
    return "\n\n".join(filter(None, [head, notes, steps]))


def out_of_turns(iterations: int) -> Blocked:
    return Blocked("iteration_limit", f"Not finished after {counted(iterations, 'turn')}.")


def recent_steps(conversation: Conversation, count: int) -> str:
    return bullets(
        (
            f"{call.name} {first_line(call.subject)} → {first_line(result.text)}"
            for call, result in conversation.steps[-count:]
        ),
        limit=count,
    )


def diagnose(
    ending: Blocked, conversation: Conversation, window: int, turns: int | None = None
) -> Blocked:
    """Return the ending with a diagnosis: what was tried, the last failure, and the next step."""
    failures = [(call, result) for call, result in conversation.steps if result.is_error]
    # A refused report_done is devorch's own evidence, so it outranks the agent's later commands.
    refusals = [step for step in failures if step[0].name == "report_done"]
    last = "None."
    for call, result in (refusals or failures)[-1:]:
        last = f"{call.name} {first_line(call.subject)}\n{result.text}"
    steps = recent_steps(conversation, 10) or "Nothing yet."
    turns = turns or conversation.turns
    sections = [ending.findings, f"What was tried, in {counted(turns, 'turn')}:\n{steps}"]
    if ending.code == "question":
        ending = replace(ending, reason=_all_questions(ending.reason, conversation))
    if ending.code != "repeating" and (failures or ending.code != "question"):
        sections.append(f"Last failure:\n{clip(last, 3000)}")
    ending = replace(ending, findings="\n\n".join(filter(None, sections)))
    ending = _with_next_step(ending, conversation, window, turns)
    return replace(
        ending, next_step=f"{ending.next_step} The next run starts from the work so far."
    )


def _with_next_step(
    ending: Blocked, conversation: Conversation, window: int, turns: int
) -> Blocked:
    """Add the next step. If the model could not work as it is set up, name that as the cause."""
    has_called_tools = bool(conversation.steps)
    is_its_own_word = ending.code in ("reported", "question") and not conversation.last_words
    if not is_its_own_word and (unfit := why_unfit(conversation, turns, window)):
        # A model that worked, and then began to babble, has failed by itself.
        has_failed = has_called_tools and bool(conversation.cut_in_a_row)
        next_step = f"{unfit.remedy} Then unblock the task."
        return Blocked("stopped", unfit.reason, ending.findings, next_step, has_failed)
    next_step = NEXT_STEPS[ending.code]
    if has_called_tools or ending.code in ("budget_exceeded", "question"):
        return replace(ending, next_step=next_step)
    advice = "The model never called a tool. If you host it, `devorch doctor` tries whether it can."
    return replace(ending, next_step=f"{next_step} {advice}", is_models_failure=False)


def _all_questions(first: str, conversation: Conversation) -> str:
    """Return the question, with any others of the same turn: the work ends at the first."""
    calls = (call for call in conversation.calls_of_turn if call.name.endswith("ask_person"))
    return "\n\n".join(dict.fromkeys([first, *(call.subject.strip() for call in calls)])).strip()


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0][:120]
