"""What an agent is told about the proof: before it starts, and when the base is in its way."""

from agents.proof.base import Base
from agents.proof.evidence.new_tests import REQUIRED
from agents.proof.verdict import BaseRed
from agents.text import bullets


def briefing(base: Base, acceptance: str) -> str:
    """For its first message. This runs the base, unless that is remembered."""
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
        "Mend them only if the task asks for it. Otherwise leave them alone, and call report_done "
        "when your own work is finished.",
    ]
    return "\n\n".join(part for part in parts if part)


def with_advice(refusal: BaseRed) -> str:
    return (
        f"{refusal.message}\n\nAll of this fails on the base too, and nothing else stands in the "
        "way. If the task is to mend it, carry on. If not, change nothing more and call "
        "report_blocked: your work is kept, and is delivered once a person has dealt with the base."
    )
