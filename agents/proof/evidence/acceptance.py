"""Run the task's acceptance command, which must pass whatever `known_failures` says."""

from collections.abc import Callable

from agents.proof.candidate import Candidate
from agents.proof.evidence.checks import passed
from agents.proof.verdict import Proof, Refusal, SuiteRun


def examine(candidate: Candidate, proof: Proof) -> Proof | Refusal:
    """Run each acceptance command once, with no retry: the task may be to fix a flaky test."""
    return _examine(candidate, proof, candidate.runs.run)


def examine_merged(candidate: Candidate, proof: Proof) -> Proof | Refusal:
    """Run each acceptance command on a merged tree, and refuse only if it fails twice."""
    return _examine(candidate, proof, candidate.runs.check)


def _examine(
    candidate: Candidate, proof: Proof, run_on: Callable[[str, str, str], SuiteRun]
) -> Proof | Refusal:
    runs, tree = candidate.runs, candidate.tree
    for command in candidate.acceptances:
        run = runs.recall(command, tree)
        if run is None or not run.green:
            run = run_on(command, tree, candidate.base.trusted)
        if not run.green:
            why = run.ending if run.status else "its report has a failure, or no test that passed"
            report = f"The task's acceptance command fails ({why}): {command}{run.tail(6000)}"
            is_machine = run.lacked_services(candidate.recipe.services)
            return Refusal("not_run" if is_machine else "acceptance_failed", report)
        runs.remember(command, tree, run)
        proof = proof.with_findings(passed("acceptance", run, command))
    return proof
