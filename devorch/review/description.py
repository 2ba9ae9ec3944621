"""The title and Markdown body of a pull request."""

import re
import textwrap
from collections.abc import Iterable
from itertools import groupby

from agents.budget import dollars
from agents.keys import without_keys
from agents.proof.findings import LONGEST_ITEM, Finding
from agents.proof.verdict import Proof, read_proof
from agents.text import bullets, clip, counted, printable
from devorch.models import Run, Task
from devorch.money import spend
from devorch.runtime.masking import masked
from gitops.inert import inert

NOOP_PROOF = "Not tested: the noop agent runs no model, no setup and no suite."
LONGEST_QUOTE = 8000
ALL_SUMMARIES = 24_000  # a forge takes about 65,000 characters


def title_of(task: Task) -> str:
    title = f"{task.story.title[:100]}: {task.title}" if task.story else task.title
    title = inert(masked(without_keys(title)))
    return textwrap.shorten(title, 250, placeholder="…") if " " in title[:200] else title[:250]


def body_of(run: Run) -> str:
    task, proof = run.task, read_proof(run.proof)
    checklist = task.story.definition_of_done if task.story else []
    models = (f"{code(model)}: {dollars(micros)}" for model, micros in spend.by_model(task))
    sections = {
        "Proof": _proof(proof, run.commit) if proof else NOOP_PROOF,
        "Definition of done": "\n".join(f"- [ ] {item}" for item in checklist),
        "The agent's summary": _quoted_summaries(run),
        "Cost": f"{dollars(task.spent_micros)} of {dollars(task.budget_micros or 0)} for task "
        f"{code(task.key)}. The last run was by {code(run.agent.name)}, in "
        f"{counted(run.turns, 'turn')}.\n\n{bullets(models)}".strip(),
    }
    body = "\n\n".join(f"## {heading}\n\n{text}" for heading, text in sections.items() if text)
    return f"{inert(masked(body))}\n\n{closing(task)}".strip()


def summaries_of(run: Run) -> list[Run]:
    """Return the runs whose summaries describe this run's commit, oldest first."""
    earlier = [
        each
        for each in run.task.runs.all()  # so that a list of PRs can prefetch them
        if each.pk < run.pk and each.outcome == Run.Outcome.DELIVERED
    ]
    runs = [*sorted(earlier, key=lambda each: each.pk), run]
    # Work that was only carried onto a new base repeats its summary.
    return [next(alike) for _, alike in groupby(runs, key=lambda each: each.summary)]


def _quoted_summaries(run: Run) -> str:
    first, *later = runs = summaries_of(run)
    share = min(LONGEST_QUOTE, ALL_SUMMARIES // len(runs))
    revisions = (f"Then, in {each.commit}:\n\n{quoted(each.summary, share)}" for each in later)
    return "\n\n".join([quoted(first.summary, share), *revisions])


def closing(task: Task | None) -> str:
    return f"Closes #{task.issue}" if task and task.issue else ""


def quoted(text: str, limit: int = LONGEST_QUOTE) -> str:
    """Put text in a code fence, so that a model's words cannot pose as a proof."""
    lines = (textwrap.fill(line, 100) for line in clip(without_keys(text), limit).splitlines())
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return "\n".join([fence + "text", *lines, fence])


def code(text: str, limit: int = 300) -> str:
    line = " ".join(printable(without_keys(text)).split())[:limit]
    fence = "`" * (_longest_backticks(line) + 1)
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _findings(findings: Iterable[Finding]) -> str:
    """List the findings in Markdown. Only devorch's pages show the items of an `ok` finding."""
    lines = []
    for finding in findings:
        verdict = f"**{finding.verdict}**" if finding.needs_person else finding.verdict
        lines.append(f"- {verdict} · {finding.title}: {finding.summary}")
        if finding.verdict != "ok":
            lines += [f"  - {code(item, LONGEST_ITEM)}" for item in finding.items]
    return "\n".join(lines)


def _proof(proof: Proof, commit: str) -> str:
    ran = f"devorch ran {code(proof.command)} on a clean checkout of the tree of commit {commit}."
    return f"{_findings(proof.findings)}\n\n{ran}"
