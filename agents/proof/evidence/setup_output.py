"""Check that tracked files that `setup` writes, such as lock files, are up to date."""

from agents.proof.candidate import Candidate
from agents.proof.findings import Finding, as_items
from agents.proof.verdict import Proof, Refusal
from agents.text import bullets, printable


def examine(candidate: Candidate, proof: Proof) -> Proof | Refusal:
    rewritten, base = candidate.suite.rewritten, candidate.base
    if not rewritten:
        return proof
    usual = base.suite.rewritten
    outdated = [printable(path) for path in rewritten if path not in usual]
    if outdated and not base.setup_failure:
        return Refusal(
            "out_of_date",
            f"On a clean checkout, `setup` changes these tracked files:\n{bullets(outdated)}\n"
            "They are out of date with your change. Call run_setup, and keep what it writes.",
        )
    changed = {change.path for change in candidate.changes}
    stale = [path for path in rewritten if path not in changed]
    if stale and any(map(candidate.recipe.is_setup_input, changed)):
        summary = "`setup` rewrites these files, and they may be out of date with the change"
        return proof.with_findings(Finding("setup", "note", summary, as_items(stale)))
    return proof
