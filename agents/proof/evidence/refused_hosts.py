"""Report the hosts that `setup` was refused, since it may reach any host once the change merges."""

from agents.proof.candidate import Candidate
from agents.proof.findings import Finding, as_items
from agents.proof.verdict import Proof
from agents.text import counted

REMEDY = "If the project needs one, add it to sandbox.hosts"


def examine(candidate: Candidate, proof: Proof) -> Proof:
    refused = candidate.suite.refused
    if not refused:
        return proof
    summary = f"the install was refused {counted(len(refused), 'host')}"
    if set(refused) <= set(candidate.base.suite.refused):
        summary += f", as on the base. {REMEDY}"
        return proof.with_findings(Finding("hosts", "note", summary, as_items(refused)))
    summary += f". After a merge it may reach any, so read what it runs. {REMEDY}"
    caution = "its install asked for a host that it is not known to need"
    return proof.with_findings(Finding("hosts", "attention", summary, as_items(refused), caution))
