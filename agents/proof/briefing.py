"""Messages that tell an agent what the proof requires, and what already fails on the base."""

from agents.proof.base import Base
from agents.proof.evidence.new_tests import REQUIRED
from agents.proof.verdict import BaseRed
from agents.text import bullets


def briefing(base: Base, acceptance: str) -> str:
    """Describe the proof for the agent's first message. Tests the base unless that is cached."""
    recipe = base.recipe
    commands = [f"{name}: {command}" for name, command in recipe.checks]
    commands += [f"this task's acceptance: {acceptance}"] if acceptance else []
    failures = [name + " (tolerated)" * base.is_known(name) for name in base.failures()]
    parts = [
        commands and f"Beside the suite, these must pass:\n{bullets(commands)}",
        recipe.require_test and REQUIRED,
        recipe.format and f"devorch formats the files that you changed, with: {recipe.format}",
        failures
        and f"These already fail, before any change of yours:\n{bullets(failures)}\n"
        "Fix them only if the task asks for it. Otherwise leave them alone, and call report_done "
        "when your own work is finished.",
    ]
    return "\n\n".join(part for part in parts if part)


def with_advice(refusal: BaseRed) -> str:
    """Return the message of a red-base refusal, followed by what the agent should do next."""
    return (
        f"{refusal.message}\n\nAll of this fails on the base too, and nothing else stands in the "
        "way. If the task is to fix it, carry on. If not, change nothing more and call "
        "report_blocked: your work is kept, and is delivered once a person has dealt with the base."
    )
