"""Refuse a tree that still has conflict markers."""

from agents.proof.candidate import Candidate
from agents.proof.verdict import Proof, Refusal
from agents.text import bullets


def examine(candidate: Candidate, proof: Proof) -> Proof | Refusal:
    if files := candidate.workspace.files_with_markers(candidate.base.commit, candidate.tree):
        return Refusal("conflict_markers", f"Conflict markers are left in:\n{bullets(files)}")
    return proof
