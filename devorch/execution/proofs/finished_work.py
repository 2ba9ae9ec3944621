"""Work that an agent already finished is proved on its new base, with no model call."""

from django.db.models import Q

from agents.proof.verdict import PROOF, BaseRed, Refusal, read_proof
from agents.proof.working_files import with_undelivered
from devorch import lifecycle
from devorch.execution.proofs import base_red
from devorch.execution.proofs.prover import prover_of
from devorch.execution.proofs.reviewing import with_earlier_review
from devorch.execution.run_context import RunContext
from devorch.execution.task_changes import has_missed_a_change
from devorch.lifecycle.events import emit
from devorch.models import Run
from devorch.runtime.masking import masked, sanitize


def reuse_finished_work(ctx: RunContext) -> bool:
    """Return whether an earlier run's finished work passes the proof on the new base.

    If it does, the run goes on to its commit. A refusal becomes the task's feedback.
    """
    run, workspace = ctx.run, ctx.workspace
    earlier = _finished_run(ctx)
    if earlier is None:
        return False
    tree = workspace.tree_of(run.snapshot)
    if tree == workspace.tree_of(run.base_commit):
        return False
    ctx.lease.write(task_digest=earlier.task_digest, last_note=earlier.last_note)
    if not run.needs_proof:
        ctx.advance(tree=tree, summary=earlier.summary)
        return True

    sentence = f"devorch proves the finished work on {ctx.task} again, with no model call."
    emit(ctx.project, "dev.proving", sentence, task=ctx.task, agent=ctx.agent)
    before = read_proof(earlier.proof)
    prover = prover_of(ctx.project, workspace, ctx.lease.check_or_hand_off, run.base_commit)
    reason = before.reason if before else ""
    verdict = prover.prove(
        tree, run.base_commit, reason, acceptance=ctx.task.acceptance, brings_in=ctx.task.brings_in
    )
    if isinstance(verdict, BaseRed):
        raise base_red.stop(ctx, prover.base(run.base_commit))
    if isinstance(verdict, Refusal):
        feedback = f"The finished work fails on the present {run.target}.\n{verdict.message}"
        with ctx.fenced():
            lifecycle.update_task(ctx.task, feedback=sanitize(feedback))
        return False
    verdict = with_undelivered(verdict, before.undelivered if before else [])
    verdict = with_earlier_review(ctx.project, verdict, before)
    proof = masked(PROOF.to_data(verdict))
    ctx.advance(tree=tree, summary=earlier.summary, proof=proof)
    return True


def _finished_run(ctx: RunContext) -> Run | None:
    """Return the last run that did any work, if it reported done on the task as it is now."""
    run = ctx.run
    if not run.snapshot or run.turns or run.conflicts or ctx.task.feedback:
        return None
    last = ctx.task.runs.filter(Q(turns__gt=0) | ~Q(summary="")).order_by("pk").last()
    if not (last and last.summary and last.needs_proof == run.needs_proof):
        return None
    return None if has_missed_a_change(last) else last
