"""Work that agents pushed in the gap between a backup and its restore, of which no row knows."""

from devorch import lifecycle
from devorch.execution.run_context import RunContext
from devorch.models import PullRequest
from devorch.runtime.leases import LeaseLost
from gitops.names import free_branch
from gitops.remote import Branches


def end_if_landed(ctx: RunContext, base: str) -> None:
    """Finish the task, which ends this run, if its work reached the base in the gap."""
    if _commits_in_gap(ctx, base) and not ctx.task.pulls.filter(state=PullRequest.State.MERGED):
        with ctx.fenced():
            sentence = f"{ctx.task} is done: it was merged after the restored backup was taken."
            lifecycle.finish_task(lifecycle.lock_task(ctx.task), sentence)
        raise LeaseLost


def pushed_branch(ctx: RunContext, branches: Branches) -> str:
    """Return the task's branch if an agent last pushed to it in the gap, or else ""."""
    task = ctx.task
    name = ctx.run.branch or task.branch or free_branch(task.key, ())
    if not (ctx.project.gap_from and name in branches.heads):
        return ""
    tip = ctx.workspace.fetch(name, branches.heads[name])
    is_known = task.runs.filter(commit=tip).exists() or task.pulls.filter(head_sha=tip).exists()
    return name if not is_known and tip in _commits_in_gap(ctx, tip) else ""


def _commits_in_gap(ctx: RunContext, tip: str) -> list[str]:
    since, until = ctx.project.gap_from, ctx.project.gap_until
    if not (since and until):
        return []
    period = (f"--since=@{since.timestamp():.0f}", f"--until=@{until.timestamp():.0f}")
    trailer = f"--grep=^Task: {ctx.task.key.replace('.', '[.]')}$"
    return ctx.workspace.git("rev-list", *period, trailer, tip).text.split()
