"""The task's own command. It gets no second try, and its failure is never tolerated."""

from agents.proof.candidate import Candidate
from agents.proof.findings import Finding, listed
from agents.proof.verdict import Proof, Refusal


def examine(candidate: Candidate, proof: Proof) -> Proof | Refusal:
    if not (command := candidate.acceptance):
        return proof
    run = candidate.runs.run(command, candidate.tree, candidate.base.commit)
    if not run.green:
        why = run.ending if run.status else "its report has a failure, or no test that passed"
        report = f"The task's acceptance command fails ({why}): {command}{run.tail(6000)}"
        return Refusal("acceptance_failed", report)
    summary = f"passed, in {run.seconds:g} s"
    return proof.adding(Finding("acceptance", "ok", summary, listed([command])))
