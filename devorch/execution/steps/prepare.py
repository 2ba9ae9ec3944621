"""Step 1: choose the branch, and put the task's starting point in the agent's worktree."""

from devorch import lifecycle
from devorch.execution import gap, readiness, signing
from devorch.execution.engines.choice import engine_of
from devorch.execution.rescue import rescue, save_last_writes
from devorch.execution.run_context import RunContext
from devorch.execution.starts import Obstacle, Start, choose_start, merged_elsewhere, not_its_own
from devorch.holds import causes
from devorch.lifecycle import TaskBlocked
from devorch.lifecycle.events import emit
from devorch.models import Run, Task
from devorch.runtime.masking import sanitize
from devorch.stacks import Stacks
from gitops.history import carry
from gitops.names import free_branch
from gitops.workspace import Workspace
from gitops.worktree import Worktree

REWRITTEN = (
    "Some commits that your work was built on were dropped, and must stay out. So a file that only "
    "they had was removed from your work too."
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
    engine_of(ctx).check_out(worktree, ctx.workspace.tree_of(run.snapshot or run.start))
    worktree.save_notes(owner=run.pk)


def _check_delivery(ctx: RunContext) -> None:
    """Raise Trouble if the work could not be pushed, before any money is spent on it."""
    if trouble := causes.branch_in_use(ctx.workspace, ctx.task.branch):
        raise trouble
    if trouble := signing.trouble(ctx.project, ctx.workspace):
        raise trouble


def _choose_start(ctx: RunContext) -> None:
    """Choose the run's branch and first commit: a fresh start, merged with any earlier work."""
    run, task, workspace = ctx.run, ctx.task, ctx.workspace
    branches = workspace.remote.listing()
    base = workspace.fetch(run.target, branches.tip(run.target))
    gap.end_if_landed(ctx, base)
    _check_dependencies(ctx, base)
    if later := gap.pushed_branch(ctx, branches):  # it is newer than any saved work
        with ctx.fenced():
            lifecycle.update_task(task, branch=later)
    is_pushed = task.branch in branches.heads
    tip = workspace.fetch(task.branch, branches.heads[task.branch]) if is_pushed else ""

    work = [tip] if later else _distinct_work(ctx, _saved_work(ctx, tip), tip)
    start = _start_of(ctx, base, work)
    work, left_over = _off_dropped_commits(ctx, work, start)
    incoming = [task.brings_in] if task.brings_in else []
    first, conflicts = _merge_all(workspace, [*work, *incoming], start)
    conflicts = sorted({*left_over, *conflicts})

    inherited_tree = workspace.tree_of(first) if work and _is_unfinished(ctx) else ""

    parents = [start.commit]  # without the tip as a parent, the push replaces the branch
    has_own_commits = tip and not workspace.contains(start.commit, tip)
    if has_own_commits and not not_its_own(task, workspace, tip, start.commit):
        parents = [tip] if workspace.contains(tip, start.commit) else [tip, start.commit]
    parents += [commit for commit in incoming if not workspace.contains(parents[0], commit)]
    with ctx.fenced():
        others = ctx.project.runs.live().exclude(pk=run.pk).values_list("branch", flat=True)
        branch = task.branch if is_pushed else free_branch(task.key, {*branches.heads, *others})
        ctx.lease.write(
            branch=branch,
            branch_tip=tip,
            base_commit=base,
            start_commit=start.in_stack,
            stacked_on=start.stacked_on,
            parents=parents,
            conflicts=conflicts,
            inherited_tree=inherited_tree,
        )
        if start.stacked_on:
            lifecycle.note_start(task, start.stacked_on.values())
    if first != start.commit:
        ctx.keep_commit(first)


def _is_unfinished(ctx: RunContext) -> bool:
    """Return whether the last run that saved any work ended without reporting it done."""
    last = ctx.task.runs.exclude(pk=ctx.run.pk).exclude(snapshot="").order_by("pk").last()
    return last is not None and not last.summary


def _start_of(ctx: RunContext, base: str, work: list[str]) -> Start:
    if not ctx.task.stack_state:
        return Start(base, base)
    with ctx.fenced():
        stacks = Stacks(ctx.project)
        task = stacks.tasks.get(ctx.task.pk, ctx.task)
        if stacks.obstacle(task):  # a parent has changed since the claim
            raise Obstacle
    return choose_start(task, stacks, ctx.workspace, base, work)


def _check_dependencies(ctx: RunContext, base: str) -> None:
    """Block the task, once, if a dependency was merged into another branch and not this base."""
    target = ctx.run.target
    for pull in merged_elsewhere(ctx.task, ctx.workspace, target, base):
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


def _off_dropped_commits(
    ctx: RunContext, work: list[str], start: Start
) -> tuple[list[str], list[str]]:
    """Carry onto `start` any work that is built on commits which it does not have.

    Return the commits to merge, and the conflicts. A plain merge would restore the dropped commits.
    """
    commits: list[str] = []
    conflicts: list[str] = []
    for commit in work:
        if dropped := not_its_own(ctx.task, ctx.workspace, commit, start.commit):
            carried = carry(ctx.workspace, commit, dropped, start.commit, start.base)
            conflicts += map(sanitize, carried.conflicts)
            commits.append(ctx.workspace.commit(carried.tree, [start.commit], "Carried work"))
        else:
            commits.append(commit)
    if conflicts and REWRITTEN not in ctx.task.feedback:
        with ctx.fenced():
            lifecycle.update_task(ctx.task, feedback=f"{ctx.task.feedback}\n\n{REWRITTEN}".strip())
    return commits, conflicts


def _merge_all(workspace: Workspace, work: list[str], start: Start) -> tuple[str, list[str]]:
    """Merge the commits with the start. Conflicts stay in the files for the agent to resolve."""
    result, *others = *work, start.commit
    conflicts = []
    for commit in others:
        if not workspace.contains(result, commit):
            merged = workspace.merge(result, commit, start.base)
            conflicts += [sanitize(path) for path in merged.conflicts]
            parents = [result, commit]
            result = workspace.commit(merged.tree, parents, "Merge for the agent to finish")
    return result, conflicts
