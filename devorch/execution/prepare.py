"""Step 1: choose the branch, and put the task's starting point in the agent's worktree."""

from devorch.backlog import transitions
from devorch.backlog.transitions import Block
from devorch.events import emit
from devorch.execution import readiness
from devorch.execution.workbench import Workbench
from devorch.masking import clean
from devorch.models import Agent, PullRequest, Run, Task
from gitops.history import carry, dropped_commits
from gitops.names import free_branch
from gitops.workspace import Workspace

REWRITTEN = (
    "The base was rewritten. What it dropped must stay out, so a file that it dropped was removed "
    "from your work too."
)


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
    work, left_over = _off_dropped_commits(bench, _distinct_work(bench, saved, tip), base)
    start, conflicts = _merge_all(workspace, [*work, base])
    conflicts = sorted({*left_over, *conflicts})

    parents = [base]  # alone, it makes the push replace a tip that holds dropped commits
    if tip and not workspace.contains(base, tip) and not _dropped(bench, tip, base):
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
        last_tip = earlier.commit if was_delivered or tip == earlier.commit else earlier.branch_tip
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


def _distinct_work(bench: Workbench, saved: str, tip: str) -> list[str]:
    """Only one of the two, where it has all that the other has."""
    if saved and tip:
        if bench.workspace.contains(tip, saved):
            return [tip]
        if bench.task.runs.filter(snapshot=saved, branch_tip=tip).exists():
            return [saved]
    return [commit for commit in (saved, tip) if commit]


def _dropped(bench: Workbench, work: str, base: str) -> list[str]:
    former = [
        *bench.task.runs.exclude(base_commit="").values_list("base_commit", flat=True),
        *bench.task.pulls.values_list("base_sha", flat=True),
    ]
    return dropped_commits(bench.workspace, work, former, base)


def _off_dropped_commits(
    bench: Workbench, work: list[str], base: str
) -> tuple[list[str], list[str]]:
    """After the base was rewritten, a plain merge would bring back what it dropped."""
    commits: list[str] = []
    conflicts: list[str] = []
    for commit in work:
        if dropped := _dropped(bench, commit, base):
            carried = carry(bench.workspace, commit, dropped, base)
            conflicts += map(clean, carried.conflicts)
            commits.append(bench.workspace.commit(carried.tree, [base], "Work on the new base"))
        else:
            commits.append(commit)
    if conflicts and REWRITTEN not in bench.task.feedback:
        with bench.fenced():
            transitions.update(bench.task, feedback=f"{bench.task.feedback}\n\n{REWRITTEN}".strip())
    return commits, conflicts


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
