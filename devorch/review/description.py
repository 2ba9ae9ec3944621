"""The title and Markdown body of a pull request."""

import re
import textwrap
from collections.abc import Iterable

from agents.budget import dollars
from agents.proof.verdict import Proof, read_proof
from agents.text import bullets, clip, printable
from devorch.models import Run, Task

NOOP_PROOF = "Not tested: the noop agent runs no model, no setup and no suite."


def title_of(task: Task) -> str:
    title = f"{task.story.title[:100]}: {task.title}" if task.story else task.title
    return textwrap.shorten(title, 250, placeholder="…") if " " in title[:200] else title[:250]


def body_of(run: Run) -> str:
    task, proof = run.task, read_proof(run.proof)
    checklist = task.story.definition_of_done if task.story else []
    sections = {
        "Tests were lost": proof and proof.lost and _lost(proof),
        "Not compared with the base": proof and proof.unknown and _unknown(proof),
        "Not delivered": proof
        and _listing("The agent's changes in submodules were left out", proof.undelivered),
        "Definition of done": "\n".join(f"- [ ] {item}" for item in checklist),
        "The agent's summary": quoted(run.summary),
        "Proof": _proof(proof, run.commit) if proof else NOOP_PROOF,
        "Cost": f"{dollars(task.spent_micros)} of {dollars(task.budget_micros or 0)} for task "
        f"{code(task.key)}. The last run was by {code(run.agent.name)}, in {run.turns} turns.",
    }
    body = "\n\n".join(f"## {heading}\n\n{text}" for heading, text in sections.items() if text)
    return f"{body}\n\n{closing(task)}".strip()


def closing(task: Task | None) -> str:
    return f"Closes #{task.issue}" if task and task.issue else ""


def quoted(text: str) -> str:
    """Fenced, so that a model's words cannot pose as a proof, or mention or close anything."""
    lines = (textwrap.fill(line, 100) for line in clip(text, 8000).splitlines())
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return "\n".join([fence + "text", *lines, fence])


def code(text: str) -> str:
    line = " ".join(printable(text).split())[:300]
    fence = "`" * (_longest_backticks(line) + 1)
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _listing(heading: str, items: Iterable[str]) -> str:
    listed = bullets(map(code, items), limit=20)
    return f"{heading}:\n{listed}" if listed else ""


def _lost(proof: Proof) -> str:
    tests = bullets((f"{code(test)}: {code(how)}" for test, how in proof.lost.items()), limit=50)
    return f"{tests}\n\nThe agent's reason:\n\n{quoted(proof.reason)}"


def _unknown(proof: Proof) -> str:
    return (
        "Tests may have been lost unseen, so only a person can approve this merge.\n\n"
        f"{quoted(proof.unknown)}"
    )


def _tally(proof: Proof) -> str:
    if proof.counts is None:
        return (
            "The command writes no JUnit report, so the proof is its exit status alone, and a lost "
            "test would go unseen."
        )
    if proof.unknown:
        return "Tests added: unknown. Tests lost: unknown."
    return f"Tests added: {len(proof.added)}. Tests lost: {len(proof.lost)}."


def _proof(proof: Proof, commit: str) -> str:
    parts = [
        f"devorch ran {code(proof.command)} on a clean checkout of the tree of commit {commit}: "
        f"**{proof.headline}**, in {proof.seconds:g} s.",
        _tally(proof),
        _listing("Added", proof.added),
        _listing("Flaky (failed once, then passed)", proof.flaky),
        _listing(
            "Test or CI configuration changed, so read it closely", proof.changed_configuration
        ),
        _listing("Existing test files changed", proof.changed_tests),
    ]
    return "\n\n".join(filter(None, parts))
