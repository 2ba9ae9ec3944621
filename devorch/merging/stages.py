"""The three stages of a merge: `build` its commit, `test` that, and `land` it on the target."""

from dataclasses import dataclass, replace

from agents.proof.findings import Finding
from agents.proof.identity import family_of, short_name
from agents.proof.known_failures import line_to_paste
from agents.proof.prover import FOR_A_MERGE
from agents.proof.verdict import PROOF, BaseRed, Proof, Refusal, read_proof
from agents.recipe import Recipe
from agents.text import bullets
from devorch.adapters.recipe import recipe_of
from devorch.adapters.repository import as_pull, to_publish
from devorch.execution import readiness, signing
from devorch.merging import conflicts, on_forge
from devorch.merging.attempt import Attempt, recheck_approval, snapshot_of
from devorch.merging.outcomes import (
    ChecksRed,
    Conflict,
    Contested,
    Failed,
    HeadTested,
    Inconclusive,
    Landed,
    NeedsSuite,
    Red,
    Retry,
    TargetRed,
    TargetRewritten,
    Withdrawn,
)
from devorch.models import PullRequest
from devorch.review.opening import body_of_head
from devorch.runtime.masking import masked
from devorch.stacks import Stacks
from gitops.checkout_update import recover_updates
from gitops.errors import BranchMoved, PushRejected
from gitops.history import dropped_commits
from gitops.inert import inert


@dataclass(frozen=True)
class Built:
    attempt: Attempt
    commit: str
    tree: str
    onto: str
    """The commit's first parent: the target's tip, or the merge before it in its batch."""


def build(
    attempt: Attempt, earlier: list[Built]
) -> Built | Conflict | Contested | Failed | TargetRewritten | Withdrawn:
    """Build the PR's merge on the target, or on the `earlier` merges of its batch."""
    pull, workspace = attempt.pull, attempt.workspace
    recover_updates(workspace.root)  # an earlier attempt may have been killed
    # Ask this first, or a PR that merges in between would seem dropped from the forge's queue.
    is_enqueued = on_forge.is_enqueued(attempt)
    seen = snapshot_of(attempt)
    branches = workspace.remote.branches()
    if not recheck_approval(seen, branches):
        return Withdrawn()
    if not _has_its_parents(pull, earlier):
        return Withdrawn()
    if on_forge.was_enqueued(attempt):
        return on_forge.wait_in_queue(attempt, is_enqueued)
    workspace.fetch(pull.branch, branches.tip(pull.branch))
    if earlier:
        return _merge_onto(attempt, earlier[-1].commit)
    return _merge_onto(attempt, workspace.fetch(pull.target, branches.tip(pull.target)))


def _has_its_parents(pull: PullRequest, earlier: list[Built]) -> bool:
    """Return whether the PR waits for no parent, apart from those before it in its batch."""
    if not (pull.task and pull.task.stack_state):
        return True
    stacks, heads = Stacks(pull.project), {each.attempt.pull.head_sha for each in earlier}
    return not stacks.is_outdated(pull.task) and heads.issuperset(pull.stacked_on.values())


def _merge_onto(attempt: Attempt, onto: str) -> Built | Conflict | Contested | TargetRewritten:
    pull, action, workspace = attempt.pull, attempt.action, attempt.workspace
    # Whatever the rows say, no commit that it was only built on may land through it.
    former = [pull.base_sha, *(pull.task.built_on if pull.task else ())]
    if dropped := dropped_commits(workspace, action.sha, former, onto):
        return TargetRewritten(dropped)
    merged = workspace.merge(onto, action.sha)
    if merged.conflicts:
        return conflicts.describe(attempt, onto, merged.conflicts)
    if contested := conflicts.would_jump_a_line(attempt, onto, merged.tree):
        return contested
    approver = str(action.decided_by or action.rule)
    message = f"Merge {pull}: {inert(pull.title)}\n\nApproved-by: {inert(approver)}\n"
    parents = [onto, action.sha]
    if attempt.is_approved and pull.provider_number is None:
        commit = signing.commit(
            attempt.project, workspace, merged.tree, parents, message, task=pull.task
        )
    else:  # this commit is only for testing: the forge makes and signs its own
        commit = workspace.commit(merged.tree, parents, message)
    return Built(attempt, commit, merged.tree, onto)


@dataclass(frozen=True)
class Green:
    tested_with: Recipe


class NoSuiteNeeded:
    """No PR in the batch needs a suite, as with a noop agent's work."""


def test(
    merges: list[Built], may_run_suite: bool
) -> Green | NoSuiteNeeded | Red | TargetRed | Inconclusive | NeedsSuite | Retry:
    """Run the suite on the last merge of the batch, which contains all the others."""
    built, pulls = merges[-1], [each.attempt.pull for each in merges]
    attempt, pull = built.attempt, pulls[-1]
    if not any(each.needs_suite for each in pulls):
        return NoSuiteNeeded()
    proof = read_proof(pull.proof)
    commands = [each.task.acceptance for each in pulls if each.task]
    is_same_tree = not merges[1:] and proof and proof.tree == built.tree
    if is_same_tree and attempt.prover.is_proven(built.tree, *commands):
        return Green(attempt.prover.recipe)
    if not may_run_suite:
        return NeedsSuite()

    brings_in = next(filter(None, (each.brings_in for each in pulls)), "")
    onto = merges[0].onto
    check_can_prove(attempt)
    verdict = attempt.prover.prove(
        built.tree,
        onto,
        allow_lost_tests=True,  # they are compared below with what the PRs declared
        acceptance=commands,
        evidence=FOR_A_MERGE,
        brings_in=brings_in,
    )
    verdict = with_secrets_masked(verdict)
    if isinstance(verdict, BaseRed):  # no agent is paid to look at what it did not break
        return TargetRed(_target_is_red(attempt, verdict))
    if isinstance(verdict, Refusal):
        return Retry(verdict.message) if _blames_nobody(verdict) else Red(verdict.message)
    if pull.run is None and not pull.is_catch_up:
        # A promotion lists the tests that its PRs removed, and a person approves it.
        return Green(attempt.prover.recipe)
    proofs = (read_proof(each.proof or (each.run and each.run.proof)) for each in pulls)
    declared = {family_of(name) for each in proofs if each for name in each.lost}
    names = {name: {family_of(name), family_of(short_name(name))} for name in verdict.lost}
    if undeclared := [name for name in verdict.lost if declared.isdisjoint(names[name])]:
        return Red(f"These tests run on the target and not after the merge:\n{bullets(undeclared)}")
    unknown = [finding for finding in verdict.findings if finding.verdict == "unknown"]
    if news := [finding for finding in unknown if not _was_accepted(finding, pulls)]:
        caution = ", and ".join(finding.approval_reason for finding in news)
        return Inconclusive(caution, "\n".join(item for finding in news for item in finding.items))
    return Green(attempt.prover.recipe)


def _was_accepted(finding: Finding, pulls: list[PullRequest]) -> bool:
    return all(finding.approval_reason in pull.caution for pull in pulls)


def test_head(attempt: Attempt, may_run_suite: bool) -> HeadTested | NeedsSuite:
    """Prove a commit that a person pushed to the PR, and publish the proof on the PR."""
    if not may_run_suite:
        return NeedsSuite()
    pull = attempt.pull
    tree = attempt.workspace.tree_of(pull.head_sha)
    acceptance = pull.task.acceptance if pull.task else ""
    check_can_prove(attempt)
    verdict = attempt.prover_on(pull.base_sha).prove(
        tree, pull.start, reason_after_a_push(pull), acceptance=acceptance, brings_in=pull.brings_in
    )
    verdict = with_secrets_masked(verdict)
    if isinstance(verdict, Proof):
        described = replace(to_publish(pull), body=body_of_head(pull, verdict))
        attempt.provider.publish(described, verdict.status_line)
    return HeadTested(verdict)


def reason_after_a_push(pull: PullRequest) -> str:
    """Return the reason for lost or changed tests, in a head that a person has pushed."""
    earlier = read_proof(pull.run.proof) if pull.run else None
    return (earlier and earlier.reason) or "None: a person changed the branch."


def _target_is_red(attempt: Attempt, refusal: BaseRed) -> str:
    line = line_to_paste(attempt.prover.recipe, refusal.failures)
    verb = "load" if attempt.project.has_file else "put"
    remedy = f"{verb} this line in {attempt.project.settings_place}"
    return (
        f"{attempt.pull.target} is red with or without the merge:\n{bullets(refusal.failures)}\n"
        f"Fix it, or {remedy}. Then approve the merge again.\n{line}"
    )


def _blames_nobody(refusal: Refusal) -> bool:
    """Return whether the cause lies outside the PR, as with a failed install or a flaky test."""
    return refusal.code in ("setup_failed", "not_run", "flaky")


def check_can_prove(attempt: Attempt) -> None:
    readiness.check_test_command(attempt.project)
    readiness.check_sandbox()
    readiness.check_toolchain(attempt.project)


def with_secrets_masked(verdict: Proof | Refusal) -> Proof | Refusal:
    if isinstance(verdict, Refusal):
        return replace(verdict, message=masked(verdict.message))
    return PROOF.from_data(masked(PROOF.to_data(verdict)))


def land(
    merges: list[Built], tested: Green | NoSuiteNeeded
) -> Landed | Withdrawn | Retry | Failed | ChecksRed:
    """Move the target to the last merge, unless any merge that it contains was withdrawn."""
    top, attempt = merges[-1], merges[-1].attempt
    snapshots = [snapshot_of(built.attempt) for built in merges]
    branches = attempt.workspace.remote.branches()
    with attempt.fenced():
        confirmed = [recheck_approval(seen, branches) for seen in snapshots]
        if not all(confirmed):
            return Withdrawn()
        for built in merges:  # from here on, nobody can withdraw it
            built.attempt.action_row.update(landing=built.commit)
    if isinstance(tested, Green) and tested.tested_with != recipe_of(attempt.project):
        return Retry("The project's set-up or test command changed while the merge was tested.")
    attempt.lease.check()
    try:
        if attempt.is_on_forge:
            return on_forge.merge(attempt, top.commit, was_tested=isinstance(tested, Green))
        return Landed(attempt.provider.merge(as_pull(attempt.pull), top.commit, merges[0].onto))
    except BranchMoved as error:
        return Retry(str(error))
    except PushRejected as error:
        return Failed(str(error))
