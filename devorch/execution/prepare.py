"""Step 1: choose the branch, and put the task's starting point in the agent's worktree."""

from devorch.backlog import transitions
from devorch.backlog.transitions import Block
from devorch.events import emit
from devorch.execution import readiness
from devorch.execution.workbench import Workbench
from devorch.masking import clean
from devorch.models import Agent, PullRequest, Run, Task
from gitops.names import free_branch
from gitops.workspace import Workspace


def prepare(bench: Workbench) -> None:
    if bench.project.github_repo:
        readiness.github_token()
    if bench.is_real:
        readiness.check_machine()
        readiness.check_test_command(bench.project)
        readiness.check_price(bench.project, bench.run.model)
    elif bench.task.runs.filter(impl=Agent.Impl.REAL).exclude(snapshot="").exists():
        reason = "A real agent began this task, and the noop agent cannot prove its work."
        way_on = "Way on:\nActivate the real agent and unblock the task, or cancel it."
        raise Block("needs_real_agent", Task.Origin.POLICY, reason, way_on)
    _choose_start(bench)
    with bench.worktree() as worktree:
        bench.restore(worktree)
    bench.advance()


def _choose_start(bench: Workbench) -> None:
    """The fresh base, merged with whatever earlier runs pushed or saved."""
    run, task, workspace = bench.run, bench.task, bench.workspace
    branches = workspace.remote.branches()
    base = workspace.fetch(run.target, branches.tip(run.target))
    _check_dependencies(bench, base)
    is_pushed = task.branch in branches.heads
    tip = workspace.fetch(task.branch, branches.heads[task.branch]) if is_pushed else ""

    saved = _saved_work(bench, tip)
    start, conflicts = _merge_all(workspace, [commit for commit in (saved, tip, base) if commit])

    parents = [base]
    if tip and not workspace.contains(base, tip):
        parents = [tip] if workspace.contains(tip, base) else [tip, base]
    with bench.fenced():
        others = bench.project.runs.live().exclude(pk=run.pk).values_list("branch", flat=True)
        branch = task.branch if is_pushed else free_branch(task.key, {*branches.heads, *others})
        bench.lease.write(
            branch=branch, branch_tip=tip, base_commit=base, parents=parents, conflicts=conflicts
        )
    if start != base:
        bench.keep_commit(start)


def _check_dependencies(bench: Workbench, base: str) -> None:
    """After a change of `base`, a dependency can be done and yet be on another branch."""
    target, workspace = bench.run.target, bench.workspace
    merged = PullRequest.objects.filter(task__dependents=bench.task, state=PullRequest.State.MERGED)
    for pull in merged.exclude(target=target):
        if workspace.has_commit(pull.merge_sha) and workspace.contains(base, pull.merge_sha):
            continue
        # A squash or a cherry-pick brings the code without the commit, so a person may overrule.
        if not bench.task.runs.filter(target=target, outcome=Run.Outcome.BLOCKED).exists():
            reason = f"It depends on {pull.task}, which went into {pull.target} and not {target}."
            way_on = f"Way on:\nMerge {pull.target} into {target}, then unblock the task."
            raise Block("dependency_elsewhere", Task.Origin.INFRA, reason, way_on)


def _saved_work(bench: Workbench, tip: str) -> str:
    workspace = bench.workspace
    saving = bench.task.runs.exclude(pk=bench.run.pk).exclude(snapshot="").order_by("-pk")
    for earlier in saving:
        if not workspace.has_commit(earlier.snapshot):
            _report_left_out(bench, earlier, "it is missing from the workspace")
            continue
        was_delivered = earlier.outcome == Run.Outcome.DELIVERED
        last_tip = earlier.commit if was_delivered else earlier.branch_tip
        # A person who rewrote the branch may have taken something out, which must not come back.
        if tip and last_tip and not workspace.contains(tip, last_tip):
            if not was_delivered:
                _report_left_out(bench, earlier, f"{bench.task.branch} was rewritten since")
            return ""
        return earlier.snapshot
    return ""


def _report_left_out(bench: Workbench, earlier: Run, cause: str) -> None:
    """To the agent in the task's feedback, and to people in the feed."""
    task = bench.task
    sentence = f"The work that {earlier} saved on {task} could not be restored: {cause}."
    if sentence not in task.feedback:
        feedback = f"{task.feedback}\n\n{sentence} Do again whatever your files lack."
        with bench.fenced():
            transitions.update(task, feedback=feedback.strip())
            emit(bench.project, "execution.work_missing", sentence, task=task, agent=bench.agent)


def _merge_all(workspace: Workspace, commits: list[str]) -> tuple[str, list[str]]:
    """Conflicts stay in the files, with markers, for the agent to resolve."""
    result, conflicts = commits[0], []
    for commit in commits[1:]:
        if not workspace.contains(result, commit):
            merged = workspace.merge(result, commit)
            conflicts += [clean(path) for path in merged.conflicts]
            result = workspace.commit(
                merged.tree, [result, commit], "Merge for the agent to finish"
            )
    return result, conflicts
