"""Work that an agent already finished is proved on its new base, with no model call."""

from django.db.models import Q

from agents.proof.prover import Prover
from agents.proof.verdict import PROOF, BaseRed, Proof, Refusal, read_proof
from agents.proof.working_files import with_undelivered
from devorch import lifecycle
from devorch.execution.proofs import base_red
from devorch.execution.proofs.prover import prover_for
from devorch.execution.proofs.reviewing import with_earlier_review
from devorch.execution.run_context import RunContext
from devorch.execution.task_changes import has_missed_a_change
from devorch.lifecycle.events import emit
from devorch.models import Run, Task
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
    if tree == workspace.tree_of(run.start):
        return False
    ctx.lease.write(task_digest=earlier.task_digest, last_note=earlier.last_note)
    if not run.needs_proof:
        ctx.advance(tree=tree, summary=earlier.summary)
        return True

    sentence = f"devorch proves the finished work on {ctx.task} again, with no model call."
    emit(ctx.project, "dev.proving", sentence, task=ctx.task, agent=ctx.agent)
    prover = prover_for(ctx)
    verdict = prove_again(prover, ctx.task, tree, run.start, read_proof(earlier.proof))
    if isinstance(verdict, BaseRed):
        raise base_red.stop(ctx, prover.base(run.start))
    if isinstance(verdict, Refusal):
        below = "what it now builds on" if run.stacked_on else f"the present {run.target}"
        feedback = f"The finished work fails on {below}.\n{verdict.message}"
        with ctx.fenced():
            lifecycle.update_task(ctx.task, feedback=sanitize(feedback))
        return False
    ctx.advance(tree=tree, summary=earlier.summary, proof=masked(PROOF.to_data(verdict)))
    return True


def prove_again(
    prover: Prover, task: Task, tree: str, start: str, before: Proof | None
) -> Proof | Refusal:
    """Prove finished work on a new start. Keep what only its agent's run could add to a proof."""
    reason = before.reason if before else ""
    verdict = prover.prove(
        tree, start, reason, acceptance=task.acceptance, brings_in=task.brings_in
    )
    if isinstance(verdict, Refusal):
        return verdict
    verdict = with_undelivered(verdict, before.undelivered if before else [])
    return with_earlier_review(task.project, verdict, before)


def _finished_run(ctx: RunContext) -> Run | None:
    """Return the last run that did any work, if it reported done on the task as it is now."""
    run = ctx.run
    if not run.snapshot or run.turns or run.conflicts or ctx.task.feedback:
        return None
    last = ctx.task.runs.filter(Q(turns__gt=0) | ~Q(summary="")).order_by("pk").last()
    if not (last and last.summary and last.needs_proof == run.needs_proof):
        return None
    return None if has_missed_a_change(last) else last
