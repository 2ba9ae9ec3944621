"""Handing a task's work to a person, as a branch in their repository."""

import shlex

from django.contrib.auth.models import User

from agents.proof.evidence.secrets import places_of_secrets
from agents.text import bullets
from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.adapters.repository import workspace_of
from devorch.backlog.tasks import refuse_if_planning
from devorch.errors import Refused
from devorch.execution.guarded_paths import guarded_paths
from devorch.execution.rescue import latest_work
from devorch.lifecycle.events import emit
from devorch.models import Run, Task
from devorch.runtime.database import release_connection
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import masker_of
from gitops import lfs
from gitops.errors import GitError
from gitops.names import free_branch
from gitops.remote import Remote
from gitops.workspace import Workspace
from policy import Role


def take(user: User, task: Task) -> str:
    """Stop the task's agent, put its work on a branch, and return the branch. Safe to repeat."""
    project = task.project
    require(user, project, Role.MAINTAINER)
    refuse_if_planning(task)
    with project_lock(project):
        task = lifecycle.lock_task(task)
        if task.status == Task.Status.DONE:
            raise Refused(f"{task} is done, so there is nothing to take.")
        if not task.finished and not (task.is_taken and task.blocked):
            lifecycle.take(task, user, _earlier_block(task))
    try:
        branch = _hand_over(task, workspace_of(project, release_connection))
    except GitError as error:
        raise Refused(f"{task} is stopped, but no branch could be made. {error}") from error
    if branch != task.branch:
        with project_lock(project):
            if not task.pulls.filter(state="open").exists():
                lifecycle.update_task(task, branch=branch)
            sentence = f"The work on {task} is on {branch}."
            emit(project, "task.taken", sentence, task=task, actor=user)
    return branch


def _earlier_block(task: Task) -> str:
    """Describe why the task was blocked, for the person and for an agent that gets it back."""
    if not task.blocked:
        return ""
    return f"It was blocked: {task.blocked_reason}\n\n{task.diagnosis}".strip()


def _hand_over(task: Task, workspace: Workspace) -> str:
    """Push the work to the user's checkout, or else to the repository. Return its branch."""
    project, shared = task.project, workspace.remote.branches()
    # A checkout comes first, to keep unproven work off a forge.
    destination = Remote(project.checkout, workspace.git) if project.checkout else workspace.remote
    heads, run = destination.branches().heads, latest_work(task, workspace)
    tip = heads.get(task.branch, "")
    if tip:
        destination.fetch(f"+refs/heads/{task.branch}:refs/devorch/taken")
    if run is None:
        work = tip or workspace.fetch(project.base, shared.tip(project.base))
    else:  # the queue may have carried its PR since
        pull = task.pulls.filter(run=run, state="open").first()
        work = pull.head_sha if pull else run.snapshot
    if tip and workspace.contains(tip, work):
        return task.branch
    if run and work == run.snapshot:
        _check_fit_to_push(workspace, run)
        if destination.location == project.repo:
            lfs.push(workspace, run.start, work)
    if task.branch and (not tip or workspace.contains(work, tip)):
        destination.push(work, task.branch, expected=tip)
        return task.branch
    branch = free_branch(task.key, {*heads, *shared.heads})
    destination.push(work, branch, expected="")
    return branch


def _check_fit_to_push(workspace: Workspace, run: Run) -> None:
    project, base, work = run.project, run.base_commit, run.snapshot
    problems = places_of_secrets(workspace, masker_of(project), run.start, work, [base])
    if not project.checkout:
        paths = guarded_paths(project, workspace, base, run.start, work)
        problems += [f"{path}: a push could run it" for path in sorted(paths)]
    if problems:
        fetch = shlex.join(["git", "fetch", str(workspace.git_dir), work])
        raise Refused(
            f"The task is stopped, but its work is not pushed:\n{bullets(problems)}\n"
            f"On devorch's machine, `{fetch}` brings it as FETCH_HEAD."
        )
