"""Work that an agent already finished is proved on its new base, with no model call."""

from dataclasses import asdict

from django.db.models import Q

from agents.proof.verdict import Refusal
from devorch.backlog import transitions
from devorch.events import emit
from devorch.execution.equipment import masker_of, prover_of
from devorch.execution.workbench import Workbench
from devorch.masking import clean
from devorch.models import Run


def pass_on_finished_work(bench: Workbench) -> bool:
    """Returns whether the step is done. If the work is refused, the task's feedback says why."""
    run, workspace = bench.run, bench.workspace
    earlier = _finished_run(bench)
    if earlier is None:
        return False
    tree = workspace.tree_of(run.snapshot)
    if tree == workspace.tree_of(run.base_commit):
        return False
    if not bench.is_real:
        bench.advance(tree=tree, summary=earlier.summary)
        return True

    sentence = f"devorch proves the finished work on {bench.task} again, with no model call."
    emit(bench.project, "dev.proving", sentence, task=bench.task, agent=bench.agent)
    before, mask = earlier.proof or {}, masker_of(bench.recipe)
    prover = prover_of(bench.project, workspace, bench.lease.check_or_hand_off)
    verdict = prover.prove(tree, run.base_commit, before.get("reason", ""))
    if isinstance(verdict, Refusal):
        feedback = f"The finished work fails on the present {run.target}.\n{verdict.message}"
        with bench.fenced():
            transitions.update(bench.task, feedback=clean(mask(feedback)))
        return False
    proof = mask.within(asdict(verdict)) | {"undelivered": before.get("undelivered", [])}
    bench.advance(tree=tree, summary=earlier.summary, proof=proof)
    return True


def _finished_run(bench: Workbench) -> Run | None:
    """The last run that did any work, if it reported done and nothing more is asked."""
    run = bench.run
    if not run.snapshot or run.turns or run.conflicts or bench.task.feedback:
        return None
    last = bench.task.runs.filter(Q(turns__gt=0) | ~Q(summary="")).order_by("pk").last()
    return last if last and last.summary and last.impl == run.impl else None
