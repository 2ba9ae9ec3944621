"""Second: run the suite on the merged tree, once for a whole batch."""

from dataclasses import dataclass, replace
from typing import Any

from agents.proof.findings import Finding
from agents.proof.known_failures import line_to_paste
from agents.proof.prover import FOR_A_MERGE
from agents.proof.reports import family_of
from agents.proof.verdict import PROOF, BaseRed, Proof, Refusal, read_proof
from agents.recipe import Recipe
from agents.text import bullets
from devorch.execution import readiness
from devorch.execution.providers import as_pull
from devorch.merging.build import Built
from devorch.merging.outcomes import HeadTested, NeedsSuite, Red, Retry, TargetRed, Unknown
from devorch.merging.turn import Turn
from devorch.models import PullRequest
from devorch.review.opening import body_of_head


@dataclass(frozen=True)
class Green:
    recipe: Recipe | None
    """What it was tested with. None for work that needs no suite."""


def test(
    stack: list[Built], may_run_suite: bool
) -> Green | Red | TargetRed | Unknown | NeedsSuite | Retry:
    """Only the top is tested, against the target."""
    built, pulls = stack[-1], [each.turn.pull for each in stack]
    turn, pull = built.turn, pulls[-1]
    if not any(each.needs_suite for each in pulls):
        return Green(None)
    proof = read_proof(pull.proof)
    commands = [each.task.acceptance for each in pulls if each.task]
    is_same_tree = not stack[1:] and proof and proof.tree == built.tree
    if is_same_tree and turn.prover.is_proven(built.tree, *commands):
        return Green(turn.prover.recipe)
    if not may_run_suite:
        return NeedsSuite()

    reason = "Compared below with what the PR declared."
    brings_in = next(filter(None, (each.brings_in for each in pulls)), "")
    onto = stack[0].onto
    verdict = _prove(
        turn,
        built.tree,
        onto,
        reason,
        acceptance=commands,
        evidence=FOR_A_MERGE,
        brings_in=brings_in,
    )
    if isinstance(verdict, BaseRed):  # no agent is paid to look at what it did not break
        return TargetRed(_target_is_red(turn, verdict))
    if isinstance(verdict, Refusal):
        return Retry(verdict.message) if _blames_nobody(verdict) else Red(verdict.message)
    if pull.run is None and not pull.is_catch_up:
        # A promotion lists what its own PRs lost, and a person approves it.
        return Green(turn.prover.recipe)
    proofs = (read_proof(each.proof or (each.run and each.run.proof)) for each in pulls)
    declared = {family_of(name) for each in proofs if each for name in each.lost}
    if undeclared := [name for name in verdict.lost if family_of(name) not in declared]:
        return Red(f"These tests run on the target and not after the merge:\n{bullets(undeclared)}")
    unknown = [finding for finding in verdict.findings if finding.verdict == "unknown"]
    if news := [finding for finding in unknown if not _was_accepted(finding, pulls)]:
        caution = ", and ".join(finding.why_a_person for finding in news)
        return Unknown(caution, "\n".join(item for finding in news for item in finding.items))
    return Green(turn.prover.recipe)


def _was_accepted(finding: Finding, pulls: list[PullRequest]) -> bool:
    return all(finding.why_a_person in pull.caution for pull in pulls)


def test_head(turn: Turn, may_run_suite: bool) -> HeadTested | NeedsSuite:
    """Prove a head that a person pushed, so that its reviewer has a proof of what they see."""
    if not may_run_suite:
        return NeedsSuite()
    pull = turn.pull
    tree = turn.workspace.tree_of(pull.head_sha)
    earlier = read_proof(pull.run.proof) if pull.run else None
    reason = earlier.reason if earlier else ""
    reason = reason or "None: a person changed the branch."
    acceptance = pull.task.acceptance if pull.task else ""
    verdict = _prove(
        turn, tree, pull.base_sha, reason, acceptance=acceptance, brings_in=pull.brings_in
    )
    if isinstance(verdict, Proof):
        described = replace(as_pull(pull), body=body_of_head(pull, verdict))
        turn.provider.publish(described, verdict.status_line)
    return HeadTested(verdict)


def _target_is_red(turn: Turn, refusal: BaseRed) -> str:
    line = line_to_paste(turn.prover.recipe, refusal.failures)
    return turn.prover.mask(
        f"{turn.pull.target} is red with or without the merge:\n{bullets(refusal.failures)}\n"
        f"Mend it, or load this line in devorch.yaml. Then approve the merge again.\n{line}"
    )


def _blames_nobody(refusal: Refusal) -> bool:
    """As when a package index is down, or tests fail at random. A suite that hung is red."""
    return refusal.code in ("setup_failed", "not_run", "flaky")


def _prove(turn: Turn, tree: str, base: str, reason: str, **options: Any) -> Proof | Refusal:
    readiness.check_test_command(turn.project)
    readiness.check_sandbox()
    verdict = turn.prover.prove(tree, base, reason, **options)
    mask = turn.prover.mask
    if isinstance(verdict, Refusal):
        return replace(verdict, message=mask(verdict.message))
    return PROOF.from_data(mask.within(PROOF.to_data(verdict)))
