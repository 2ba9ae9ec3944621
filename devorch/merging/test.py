"""Second: run the suite on the merged tree."""

from dataclasses import dataclass, replace

from agents.proof.verdict import PROOF, Proof, Refusal, read_proof
from agents.recipe import Recipe
from agents.text import bullets
from devorch.execution import readiness
from devorch.execution.providers import as_pull
from devorch.execution.recipes import masker_of
from devorch.merging.build import Built
from devorch.merging.outcomes import HeadTested, NeedsSuite, Red, Retry, Unknown
from devorch.merging.turn import Turn
from devorch.review.opening import body_of_head


@dataclass(frozen=True)
class Green:
    recipe: Recipe | None
    """What it was tested with. None for work that needs no suite."""


def test(
    turn: Turn, built: Built, may_run_suite: bool
) -> Green | Red | Unknown | NeedsSuite | Retry:
    pull = turn.pull
    if not pull.needs_suite:
        return Green(None)
    proof = read_proof(pull.proof)
    if proof and proof.tree == built.tree and turn.prover.is_proven(built.tree):
        return Green(turn.prover.recipe)
    if not may_run_suite:
        return NeedsSuite()

    verdict = _prove(turn, built.tree, built.onto, "Compared below with what the PR declared.")
    if isinstance(verdict, Refusal):
        return Retry(verdict.message) if _could_not_start(verdict) else Red(verdict.message)
    if pull.run is None:  # a promotion lists what its own PRs lost, and a person approves it
        return Green(turn.prover.recipe)
    proof = proof or read_proof(pull.run.proof)
    declared = proof.lost if proof else {}
    if undeclared := [name for name in verdict.lost if name not in declared]:
        return Red(f"These tests run on the target and not after the merge:\n{bullets(undeclared)}")
    caution = replace(verdict, lost={}).caution
    if caution not in pull.caution:
        return Unknown(caution, verdict.unknown)
    return Green(turn.prover.recipe)


def test_head(turn: Turn, may_run_suite: bool) -> HeadTested | NeedsSuite:
    """Prove a head that a person pushed, so that its reviewer has a proof of what they see."""
    if not may_run_suite:
        return NeedsSuite()
    pull = turn.pull
    tree = turn.workspace.tree_of(pull.head_sha)
    earlier = read_proof(pull.run.proof) if pull.run else None
    reason = earlier.reason if earlier else ""
    verdict = _prove(turn, tree, pull.base_sha, reason or "None: a person changed the branch.")
    if isinstance(verdict, Proof):
        described = replace(as_pull(pull), body=body_of_head(pull, verdict))
        turn.provider.publish(described, verdict.headline)
    return HeadTested(verdict)


def _could_not_start(refusal: Refusal) -> bool:
    """As when a package index is down. A suite that started and then hung is red."""
    return refusal.code in ("setup_failed", "not_run")


def _prove(turn: Turn, tree: str, base: str, reason: str) -> Proof | Refusal:
    readiness.check_test_command(turn.project)
    readiness.check_sandbox()
    verdict = turn.prover.prove(tree, base, reason)
    mask = masker_of(turn.prover.recipe)
    if isinstance(verdict, Refusal):
        return replace(verdict, message=mask(verdict.message))
    return PROOF.from_data(mask.within(PROOF.to_data(verdict)))
