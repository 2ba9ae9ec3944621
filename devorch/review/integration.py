"""Keeping an integration branch up with the default branch, by merges that are called catch-ups."""

from contextlib import suppress

from django.db.models import Q, QuerySet

from devorch import lifecycle
from devorch.actions.proposals import following_agent
from devorch.adapters.repository import workspace_of
from devorch.backlog.own_tasks import add_urgent_task
from devorch.errors import Refused
from devorch.execution.run_context import RunContext
from devorch.lifecycle.events import emit
from devorch.models import Action, Agent, Project, PullRequest, Task
from devorch.review.opening import propose_merge, store
from devorch.runtime.database import release_connection
from devorch.runtime.leases import HandOff, LeaseLost
from devorch.runtime.locks import project_lock
from gitops.history import is_in_history, merge_bases
from gitops.workspace import Workspace

WAIT_SECONDS = 1


def follow_default(project: Project, workspace: Workspace | None = None) -> None:
    """Propose a catch-up if the default branch has moved, and end those that are out of date."""
    agent = following_agent(project)
    if agent is None:
        return
    # Read these rows before the branches, so that no row is about a commit newer than the tips.
    tasks, waiting = list(catch_up_tasks(project)), [pull.pk for pull in _waiting(project)]
    workspace = workspace or workspace_of(project, release_connection)
    branches = workspace.remote.branches()
    source, target = branches.default_after(project.default_branch), project.base
    head, base = (workspace.fetch(name, branches.tip(name)) for name in (source, target))
    needless = [task for task in tasks if is_in_history(workspace, base, task.brings_in)]
    dropped = [
        t for t in tasks if t not in needless and not is_in_history(workspace, head, t.brings_in)
    ]
    forks = [] if workspace.contains(base, head) else merge_bases(workspace, head, [base])
    if not (forks or needless or dropped):
        return
    with project_lock(project):
        project.refresh_from_db()
        project.update_default_branch(branches)
        for task in map(lifecycle.lock_task, needless):
            if task.status == Task.Status.TODO:
                lifecycle.finish_task(task, f"{target} has {source} now, so {task} is done.")
        for task in dropped:
            with suppress(Refused):  # it is landing at this moment
                drop_catch_up(task)
        if forks and project.base == target:
            for pull in _waiting(project).filter(pk__in=waiting).exclude(head_sha=head):
                lifecycle.close_pull(pull, f"{source} has moved on, and may have the fix.")
            if _is_due(project, head, forks[0]):
                _propose(project, agent, head, forks[0])


def brings_in_dropped_commit(pull: PullRequest, workspace: Workspace) -> bool:
    """Return whether the PR's task merges a commit that the default branch no longer has."""
    if not (pull.task and pull.task.brings_in):
        return False
    branches = workspace.remote.branches()
    source = branches.default_after(pull.project.default_branch)
    return not is_in_history(
        workspace, workspace.fetch(source, branches.tip(source)), pull.task.brings_in
    )


def drop_catch_up(task: Task) -> None:
    """Cancel a catch-up's task after a rewrite of the default branch. Needs the project's lock."""
    task = lifecycle.lock_task(task)
    if not task.finished:
        source = task.project.default_branch
        lifecycle.drop(
            task, f"{source} no longer has {task.brings_in[:12]}, which it was to merge."
        )


def _waiting(project: Project) -> QuerySet[PullRequest]:
    """Return the catch-ups that failed and wait for a person."""
    pending = project.actions.pending()
    return _catch_ups(project).filter(state=PullRequest.State.OPEN, actions__in=pending)


def _catch_ups(project: Project) -> QuerySet[PullRequest]:
    return project.pulls.filter(is_catch_up=True, target=project.base)


def catch_up_tasks(project: Project) -> QuerySet[Task]:
    return project.tasks.filter(brings_in__gt="").exclude(status__in=Task.FINISHED)


def catch_ups_in_queue(project: Project) -> QuerySet[Action]:
    """Return the queued catch-ups that have had no trouble, and so are worth waiting for."""
    cleared = project.actions.cleared().filter(put_off_at=None)
    return cleared.filter(
        Q(pull__is_catch_up=True) | Q(pull__task__brings_in__gt=""), branch=project.base
    )


def _is_due(project: Project, head: str, fork: str) -> bool:
    earlier = _catch_ups(project)
    return not (
        earlier.filter(state=PullRequest.State.OPEN).exists()
        or earlier.filter(state=PullRequest.State.CLOSED, head_sha=head, base_sha=fork).exists()
        or catch_up_tasks(project).exists()
    )


def _propose(project: Project, agent: Agent, head: str, fork: str) -> None:
    source, target = project.default_branch, project.base
    pull = PullRequest(
        project=project,
        is_catch_up=True,
        title=f"Bring {source} into {target}",
        body=f"What {source} has gained, up to commit {head}.",
        branch=source,
        target=target,
        head_sha=head,
        base_sha=fork,
        needs_suite=bool(project.test) and agent.impl == Agent.Impl.REAL,
    )
    store(pull)
    emit(project, "pr.opened", f"devorch opened {pull}: {pull.title}", pull=pull)
    propose_merge(pull)


def hand_to_agent(pull: PullRequest, reason: str, evidence: str) -> None:
    """Replace a conflicting or red catch-up with a task for an agent. Needs the project's lock."""
    project = pull.project
    lifecycle.close_pull(pull, f"{reason}\n{evidence}")
    description = (
        f"{pull.branch} has moved on, and git alone cannot merge it into {pull.target}. The merge "
        "is begun in your files. Finish it, so that what each branch meant to do still holds and "
        f"the suite is green. Change nothing else.\n\n{evidence}"
    )
    add_urgent_task(project, "catch-up", pull.title, description, brings_in=pull.head_sha)


def wait_for_catch_up(ctx: RunContext) -> None:
    """Make a new run wait for a catch-up of its base, if one is due. It proposes at most one."""
    project, run = ctx.project, ctx.run
    if project.base == project.default_branch or run.branch:
        return
    if ctx.task.brings_in:
        follow_default(project, ctx.workspace)  # ends the task if it is no longer needed
        return
    has_had_one = _catch_ups(project).filter(created_at__gte=run.started_at).exists()
    if not has_had_one and not catch_ups_in_queue(project).exists():
        follow_default(project, ctx.workspace)
    if catch_ups_in_queue(project).exists():
        raise HandOff(WAIT_SECONDS)
    if ctx.agent.tasks.claimable().filter(brings_in__gt="").exists():
        with ctx.fenced():
            lifecycle.requeue(lifecycle.lock_task(ctx.task))
        raise LeaseLost  # the run is over, so that its agent takes the catch-up first
