"""List changed test and configuration files, since the other evidence depends on them."""

from agents.proof.candidate import Candidate
from agents.proof.findings import Finding, as_items
from agents.proof.paths import CI_FILES, is_runner_file, is_test_file
from agents.proof.verdict import Proof
from agents.recipe import matches
from agents.text import counted


def examine(candidate: Candidate, proof: Proof) -> Proof:
    changes, commands = candidate.changes, candidate.commands
    configuration = [
        c.path for c in changes if is_runner_file(c.path, commands) or matches(c.path, CI_FILES)
    ]
    tests = [c.path for c in changes if c.status != "A" and is_test_file(c.path)]
    # An earlier finding of this name already says what the change does.
    if configuration and all(finding.name != "configuration" for finding in proof.findings):
        summary = "how tests, checks or CI run has changed, so read it closely"
        proof = proof.with_findings(
            Finding("configuration", "note", summary, as_items(configuration))
        )
    if tests:
        summary = f"{counted(len(tests), 'existing test file')} changed"
        proof = proof.with_findings(Finding("changed_tests", "note", summary, as_items(tests)))
    return proof
