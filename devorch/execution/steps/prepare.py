"""Step 1: choose the branch, and put the task's starting point in the agent's worktree."""

from devorch import lifecycle
from devorch.execution import readiness, signing
from devorch.execution.engines.choice import engine_of
from devorch.execution.rescue import rescue, save_last_writes
from devorch.execution.run_context import RunContext
from devorch.holds import causes
from devorch.lifecycle import TaskBlocked
from devorch.lifecycle.events import emit
from devorch.models import PullRequest, Run, Task
from devorch.runtime.masking import sanitize
from gitops.history import carry, dropped_commits
from gitops.names import free_branch
from gitops.workspace import Workspace
from gitops.worktree import Worktree

REWRITTEN = (
    "The base was rewritten. What it dropped must stay out, so a file that it dropped was removed "
    "from your work too."
)


def prepare_worktree(ctx: RunContext) -> None:
    readiness.check_forge(ctx.project)
    engine_of(ctx).check()
    _check_delivery(ctx)
    _choose_start(ctx)
    with ctx.worktree() as worktree:
        restore_worktree(ctx, worktree)
    ctx.advance()


def restore_worktree(ctx: RunContext, worktree: Worktree) -> None:
    """Give the worktree to this run, with the run's files as they were last saved."""
    run = ctx.run
    rescue(ctx.project, worktree)
    engine_of(ctx).check_out(worktree, ctx.workspace.tree_of(run.snapshot or run.base_commit))
    worktree.save_notes(owner=run.pk)


def _check_delivery(ctx: RunContext) -> None:
    """Raise Trouble if the work could not be pushed, before any money is spent on it."""
    if trouble := causes.branch_in_use(ctx.workspace, ctx.task.branch):
        raise trouble
    if trouble := signing.trouble(ctx.project, ctx.workspace):
        raise trouble


def _choose_start(ctx: RunContext) -> None:
    """Choose the run's branch and first commit: the fresh base, merged with any earlier work."""
    run, task, workspace = ctx.run, ctx.task, ctx.workspace
    branches = workspace.remote.listing()
    base = workspace.fetch(run.target, branches.tip(run.target))
    _check_dependencies(ctx, base)
    is_pushed = task.branch in branches.heads
    tip = workspace.fetch(task.branch, branches.heads[task.branch]) if is_pushed else ""

    saved = _saved_work(ctx, tip)
    work, left_over = _off_dropped_commits(ctx, _distinct_work(ctx, saved, tip), base)
    incoming = [task.brings_in] if task.brings_in else []
    start, conflicts = _merge_all(workspace, [*work, *incoming], base)
    conflicts = sorted({*left_over, *conflicts})

    parents = [base]  # without the tip as a parent, the push replaces the branch
    if tip and not workspace.contains(base, tip) and not _dropped(ctx, tip, base):
        parents = [tip] if workspace.contains(tip, base) else [tip, base]
    parents += [commit for commit in incoming if not workspace.contains(parents[0], commit)]
    with ctx.fenced():
        others = ctx.project.runs.live().exclude(pk=run.pk).values_list("branch", flat=True)
        branch = task.branch if is_pushed else free_branch(task.key, {*branches.heads, *others})
        ctx.lease.write(
            branch=branch, branch_tip=tip, base_commit=base, parents=parents, conflicts=conflicts
        )
    if start != base:
        ctx.keep_commit(start)


def _check_dependencies(ctx: RunContext, base: str) -> None:
    """Block the task, once, if a dependency was merged into another branch and not this base."""
    target, workspace = ctx.run.target, ctx.workspace
    merged = PullRequest.objects.filter(task__dependents=ctx.task, state=PullRequest.State.MERGED)
    for pull in merged.exclude(target=target):
        if workspace.has_commit(pull.merge_sha) and workspace.contains(base, pull.merge_sha):
            continue
        # A squash or a cherry-pick brings the code without the commit, so a person may overrule.
        if not ctx.task.runs.filter(target=target, outcome=Run.Outcome.BLOCKED).exists():
            reason = f"It depends on {pull.task}, which went into {pull.target} and not {target}."
            next_step = f"Merge {pull.target} into {target}, then unblock the task."
            raise TaskBlocked("dependency_elsewhere", Task.Origin.INFRA, reason, next_step)


def _saved_work(ctx: RunContext, tip: str) -> str:
    workspace = ctx.workspace
    save_last_writes(ctx.task, workspace)
    saving = ctx.task.runs.exclude(pk=ctx.run.pk).exclude(snapshot="").order_by("-pk")
    for earlier in saving:
        if not workspace.has_commit(earlier.snapshot):
            _report_left_out(ctx, earlier, "it is missing from the workspace")
            continue
        was_delivered = earlier.outcome == Run.Outcome.DELIVERED
        last_tip = earlier.commit if was_delivered or tip == earlier.commit else earlier.branch_tip
        # A person who rewrote the branch may have taken something out, which must not come back.
        if tip and last_tip and not workspace.contains(tip, last_tip):
            if not was_delivered:
                _report_left_out(ctx, earlier, f"{ctx.task.branch} was rewritten since")
            return ""
        return earlier.snapshot
    return ""


def _report_left_out(ctx: RunContext, earlier: Run, cause: str) -> None:
    """Tell the agent and the feed that an earlier run's saved work could not be restored."""
    task = ctx.task
    sentence = f"The work that {earlier} saved on {task} could not be restored: {cause}."
    if sentence not in task.feedback:
        feedback = f"{task.feedback}\n\n{sentence} Do again whatever your files lack."
        with ctx.fenced():
            lifecycle.update_task(task, feedback=feedback.strip())
            emit(ctx.project, "execution.work_missing", sentence, task=task, agent=ctx.agent)


def _distinct_work(ctx: RunContext, saved: str, tip: str) -> list[str]:
    """Return the saved commit and the branch's tip, or just one if it has the other's work."""
    if saved and tip:
        if ctx.workspace.contains(tip, saved):
            return [tip]
        if ctx.task.runs.filter(snapshot=saved, branch_tip=tip).exists():
            return [saved]
    return [commit for commit in (saved, tip) if commit]


def _dropped(ctx: RunContext, work: str, base: str) -> list[str]:
    former = [
        *ctx.task.runs.exclude(base_commit="").values_list("base_commit", flat=True),
        *ctx.task.pulls.values_list("base_sha", flat=True),
    ]
    return dropped_commits(ctx.workspace, work, former, base)


def _off_dropped_commits(
    ctx: RunContext, work: list[str], base: str
) -> tuple[list[str], list[str]]:
    """Reapply to `base` any work that is built on commits dropped by a rewrite of the base.

    Return the commits to merge, and the conflicts. A plain merge would restore the dropped commits.
    """
    commits: list[str] = []
    conflicts: list[str] = []
    for commit in work:
        if dropped := _dropped(ctx, commit, base):
            carried = carry(ctx.workspace, commit, dropped, base)
            conflicts += map(sanitize, carried.conflicts)
            commits.append(ctx.workspace.commit(carried.tree, [base], "Work on the new base"))
        else:
            commits.append(commit)
    if conflicts and REWRITTEN not in ctx.task.feedback:
        with ctx.fenced():
            lifecycle.update_task(ctx.task, feedback=f"{ctx.task.feedback}\n\n{REWRITTEN}".strip())
    return commits, conflicts


def _merge_all(workspace: Workspace, work: list[str], base: str) -> tuple[str, list[str]]:
    """Merge the commits with the base. Conflicts stay in the files for the agent to resolve."""
    result, *others = *work, base
    conflicts = []
    for commit in others:
        if not workspace.contains(result, commit):
            merged = workspace.merge(result, commit, base)
            conflicts += [sanitize(path) for path in merged.conflicts]
            parents = [result, commit]
            result = workspace.commit(merged.tree, parents, "Merge for the agent to finish")
    return result, conflicts
