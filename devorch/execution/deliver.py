"""Steps 3 and 4: commit the tree that the agent ended with, and push that commit."""

from django.contrib.auth.models import User

from agents.keys import without_keys
from agents.proof.verdict import read_proof
from devorch import lifecycle
from devorch.execution import signatures, troubles
from devorch.execution.guard import caution_about_push
from devorch.execution.run_context import RunContext
from devorch.execution.task_changes import redo_if_edited
from devorch.lifecycle import TaskBlocked
from devorch.models import Task
from gitops import lfs
from gitops.errors import PushRejected
from gitops.inert import inert
from gitops.workspace import Identity
from policy import ActionType, Request


def commit_tree(ctx: RunContext) -> None:
    run, workspace = ctx.run, ctx.workspace
    proof = read_proof(run.proof)
    if ctx.is_real and not (proof and proof.tree == run.tree):
        raise RuntimeError("A real agent's tree is committed only with its proof.")
    action = ctx.begin_git(Request(ActionType.GIT_COMMIT, branch=run.branch), run.tree)
    if run.parents == [run.branch_tip] and workspace.tree_of(run.branch_tip) == run.tree:
        head = run.branch_tip  # an earlier run pushed this very work
    else:
        if trouble := signatures.trouble(ctx.project, workspace):  # a key may have locked since
            raise trouble
        author = Identity.bot(ctx.agent.name)
        head = signatures.commit(
            ctx.project, workspace, run.tree, run.parents, _message(ctx), author, task=ctx.task
        )
    ctx.keep_commit(head)
    ctx.advance(action, commit=head)


def push_commit(ctx: RunContext) -> None:
    run, workspace = ctx.run, ctx.workspace
    if redo_if_edited(ctx):
        return
    branches = workspace.remote.listing()
    tip = branches.tip(run.target)
    base = tip if tip == run.base_commit else workspace.fetch(run.target, tip)
    if not workspace.contains(base, run.base_commit):
        # The push would publish what the base dropped.
        ctx.start_over(
            f"{run.target} was rewritten, so {ctx.task} is carried onto it before a push."
        )
        return
    if run.branch in branches.heads and (trouble := troubles.branch_in_use(workspace, run.branch)):
        raise trouble
    caution = caution_about_push(run, workspace)
    request = Request(ActionType.GIT_PUSH, branch=run.branch, caution=caution)
    action = ctx.begin_git(request, run.commit)
    lfs.push(workspace, run.base_commit, run.commit)
    try:
        workspace.remote.push(run.commit, run.branch, expected=run.branch_tip)
    except PushRejected as error:
        signatures.note_refusal(workspace, error)
        way_on = "Way on:\nUnblock the task. It starts again from its saved work and the branch."
        reason = f"{run.branch} could not be pushed."
        diagnosis = f"{error}\n\n{way_on}"
        raise TaskBlocked("push_rejected", Task.Origin.INFRA, reason, diagnosis) from error
    with ctx.fenced():
        lifecycle.update_task(ctx.task, branch=run.branch)
        ctx.advance(action)


def _message(ctx: RunContext) -> str:
    trailers = f"Task: {ctx.task}"
    if person := ctx.agent.activated_by:
        trailers += f"\nCo-authored-by: {_signature(person)}"
    title, summary = without_keys(ctx.mask(ctx.task.title)), without_keys(ctx.run.summary)
    words = inert(f"{title[:200]}\n\n{summary[:5000]}")
    return f"{words}\n\n{trailers}\n"


def _signature(person: User) -> str:
    name = person.get_full_name() or person.username
    return " ".join(f"{name} <{person.email or f'{person.username}@devorch.invalid'}>".split())
