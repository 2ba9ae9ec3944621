"""Step 4: push the run's commit to its branch."""

from devorch import lifecycle
from devorch.execution import gap, signing
from devorch.execution.guarded_paths import caution_about_push
from devorch.execution.run_context import RunContext
from devorch.execution.task_changes import redo_if_edited
from devorch.holds import causes
from devorch.lifecycle import TaskBlocked
from devorch.models import PullRequest, Task
from gitops import lfs
from gitops.errors import BranchMoved, PushRejected
from policy import ActionType, Request


def push_commit(ctx: RunContext) -> None:
    run, workspace = ctx.run, ctx.workspace
    if redo_if_edited(ctx):
        return
    branches = workspace.remote.listing()
    tip = branches.tip(run.target)
    base = tip if tip == run.base_commit else workspace.fetch(run.target, tip)
    gap.end_if_landed(ctx, base)
    if gap.pushed_branch(ctx, branches) and branches.heads[run.branch] != run.branch_tip:
        ctx.start_over(f"{run.branch} was pushed after the restored backup, so that work goes on.")
        return
    if not workspace.contains(base, run.base_commit):
        # The push would publish commits that a rewrite dropped from the base.
        ctx.start_over(
            f"{run.target} was rewritten, so {ctx.task} is carried onto it before a push."
        )
        return
    if parent := _rewritten_parent(ctx):
        ctx.start_over(f"{parent} was rewritten, so {ctx.task} is carried onto it before a push.")
        return
    if run.branch in branches.heads and (trouble := causes.branch_in_use(workspace, run.branch)):
        raise trouble
    caution = caution_about_push(
        ctx.task, workspace, run.base_commit, run.start, run.commit, run.branch_tip
    )
    request = Request(ActionType.GIT_PUSH, branch=run.branch, caution=caution)
    action = ctx.begin_git(request, run.commit)
    lfs.push(workspace, run.start, run.commit)
    try:
        workspace.remote.push(run.commit, run.branch, expected=run.branch_tip)
    except PushRejected as error:
        if isinstance(error, BranchMoved) and _was_moved_by_its_stack(ctx.task):
            ctx.start_over(f"{run.branch} has moved, so {ctx.task} is put on it before a push.")
            return
        signing.note_refusal(workspace, error)
        next_step = "Unblock the task. It starts again from its saved work and the branch."
        reason = f"{run.branch} could not be pushed."
        raise TaskBlocked(
            "push_rejected", Task.Origin.INFRA, reason, next_step, str(error)
        ) from error
    with ctx.fenced():
        lifecycle.update_task(ctx.task, branch=run.branch)
        ctx.advance(action)


def _was_moved_by_its_stack(task: Task) -> bool:
    """Return whether a late carry, or the merge of a child, explains a move of its branch."""
    is_carried = task.pulls.filter(state=PullRequest.State.OPEN).exclude(carrying_sha="")
    return is_carried.exists() or task.project.tasks.filter(merged_into=task).exists()


def _rewritten_parent(ctx: RunContext) -> PullRequest | None:
    """Return a parent that has dropped commits which this run's push would publish again."""
    heads = ctx.run.stacked_on
    parents, contains = PullRequest.parents_in(heads), ctx.workspace.contains
    return next((p for p in parents if not contains(p.head_sha, heads[str(p.task_id)])), None)
