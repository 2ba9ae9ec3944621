"""Run the project's `checks`, such as a linter. A check that fails is retried once."""

from agents.proof.candidate import Candidate
from agents.proof.findings import Finding, as_items
from agents.proof.verdict import Proof, Refusal, SuiteRun
from agents.text import last_lines


def examine(candidate: Candidate, proof: Proof) -> Proof | Refusal:
    """Run every check, even after one fails, so that the agent can fix them all at once."""
    base, broken, not_run = candidate.base, [], []
    for name, command in candidate.recipe.checks:
        run = _run(candidate, command)
        report = f"The check {name} fails ({run.ending}): {command}{run.tail(3000)}"
        if run.status == 0:
            proof = proof.with_findings(passed(f"check:{name}", run))
        elif run.lacked_services(candidate.recipe.services):
            not_run.append(report)
        elif not base.fails_check(name):
            broken.append(report)
        elif base.is_known(name):
            proof = proof.with_findings(_tolerated(name, run))
        else:
            candidate.obstacles[name] = report
    if broken or not_run:
        return Refusal("check_failed" if broken else "not_run", "\n\n".join(broken + not_run))
    return proof


def passed(name: str, run: SuiteRun, *items: str) -> Finding:
    if run.flaky:
        summary = f"failed once, then passed, in {run.seconds:g} s"
        return Finding(name, "note", summary, as_items(items))
    return Finding(name, "ok", f"passed, in {run.seconds:g} s", as_items(items))


def _run(candidate: Candidate, command: str) -> SuiteRun:
    runs, tree = candidate.runs, candidate.tree
    run = runs.recall(command, tree)
    if run is None or run.status != 0:
        run = runs.check(command, tree, candidate.base.trusted)
        if run.status == 0:
            runs.remember(command, tree, run)
    return run


def _tolerated(name: str, run: SuiteRun) -> Finding:
    return Finding(
        f"check:{name}",
        "unknown",
        "it fails here and on the base, so a new problem would go unseen",
        as_items(last_lines(run.output)),
        caution=f"the check {name} fails, as on the base",
    )
