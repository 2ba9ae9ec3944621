"""Steps 3 and 4: commit the tree that the agent ended with, and push that commit."""

from django.contrib.auth.models import User

from devorch.backlog import transitions
from devorch.backlog.transitions import Block
from devorch.events import emit
from devorch.execution.guard import caution_about_push
from devorch.execution.workbench import Workbench
from devorch.models import Task
from gitops import lfs
from gitops.errors import PushRejected
from gitops.workspace import Identity
from policy import ActionType, Request


def commit(bench: Workbench) -> None:
    run, workspace = bench.run, bench.workspace
    if bench.is_real and (run.proof or {}).get("tree") != run.tree:
        raise RuntimeError("A real agent's tree is committed only with its proof.")
    action = bench.begin_git(Request(ActionType.GIT_COMMIT, branch=run.branch), run.tree)
    if run.parents == [run.branch_tip] and workspace.tree_of(run.branch_tip) == run.tree:
        head = run.branch_tip  # an earlier run pushed this very work
    else:
        head = workspace.commit(
            run.tree, run.parents, _message(bench), Identity.bot(bench.agent.name)
        )
    bench.keep_commit(head)
    bench.advance(action, commit=head)


def push(bench: Workbench) -> None:
    run, workspace = bench.run, bench.workspace
    base = workspace.fetch(run.target, workspace.remote.branches().tip(run.target))
    if not workspace.contains(base, run.base_commit):
        _start_over(bench)
        return
    caution = caution_about_push(run, workspace)
    request = Request(ActionType.GIT_PUSH, branch=run.branch, caution=caution)
    action = bench.begin_git(request, run.commit)
    lfs.push(workspace, run.base_commit, run.commit)
    try:
        workspace.remote.push(run.commit, run.branch, expected=run.branch_tip)
    except PushRejected as error:
        way_on = "Way on:\nUnblock the task. It starts again from its saved work and the branch."
        reason = f"{run.branch} could not be pushed."
        raise Block("push_rejected", Task.Origin.INFRA, reason, f"{error}\n\n{way_on}") from error
    with bench.fenced():
        transitions.update(bench.task, branch=run.branch)
        bench.advance(action)


def _start_over(bench: Workbench) -> None:
    """The push would publish what the base dropped. The next run carries the work off it."""
    with bench.fenced():
        task = transitions.fresh(bench.task)
        transitions.update(task, feedback="")  # this run has dealt with it
        transitions.requeue(task)
        sentence = f"{bench.run.target} was rewritten, so {task} is carried onto it before a push."
        emit(bench.project, "task.returned", sentence, task=task)


def _message(bench: Workbench) -> str:
    trailers = f"Task: {bench.task}"
    if person := bench.agent.activated_by:
        trailers += f"\nCo-authored-by: {_signature(person)}"
    return f"{bench.task.title[:200]}\n\n{bench.run.summary[:5000]}\n\n{trailers}\n"


def _signature(person: User) -> str:
    name = person.get_full_name() or person.username
    return " ".join(f"{name} <{person.email or f'{person.username}@devorch.invalid'}>".split())
