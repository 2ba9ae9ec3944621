"""Steps 3 and 4: commit the tree that the agent ended with, and push that commit."""

from django.contrib.auth.models import User

from devorch.backlog import transitions
from devorch.backlog.transitions import Block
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
    run = bench.run
    action = bench.begin_git(Request(ActionType.GIT_PUSH, branch=run.branch), run.commit)
    lfs.push(bench.workspace, run.base_commit, run.commit)
    try:
        bench.workspace.remote.push(run.commit, run.branch, expected=run.branch_tip)
    except PushRejected as error:
        way_on = "Way on:\nUnblock the task. It starts again from its saved work and the branch."
        reason = f"{run.branch} could not be pushed."
        raise Block("push_rejected", Task.Origin.INFRA, reason, f"{error}\n\n{way_on}") from error
    with bench.fenced():
        transitions.update(bench.task, branch=run.branch)
        bench.advance(action)


def _message(bench: Workbench) -> str:
    trailers = f"Task: {bench.task}"
    if person := bench.agent.activated_by:
        trailers += f"\nCo-authored-by: {_signature(person)}"
    return f"{bench.task.title[:200]}\n\n{bench.run.summary[:5000]}\n\n{trailers}\n"


def _signature(person: User) -> str:
    name = person.get_full_name() or person.username
    return " ".join(f"{name} <{person.email or f'{person.username}@devorch.invalid'}>".split())
