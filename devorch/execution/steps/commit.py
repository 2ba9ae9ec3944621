"""Step 3: commit the tree that the agent ended with."""

from django.contrib.auth.models import User

from agents.keys import without_keys
from agents.proof.verdict import read_proof
from devorch.execution import signing
from devorch.execution.run_context import RunContext
from devorch.models import Run
from devorch.runtime.masking import masked
from gitops.inert import inert
from gitops.workspace import Identity
from policy import ActionType, Request


def commit_tree(ctx: RunContext) -> None:
    run, workspace = ctx.run, ctx.workspace
    proof = read_proof(run.proof)
    if run.needs_proof and not (proof and proof.tree == run.tree):
        raise RuntimeError("A real agent's tree is committed only with its proof.")
    action = ctx.begin_git(Request(ActionType.GIT_COMMIT, branch=run.branch), run.tree)
    if run.parents == [run.branch_tip] and workspace.tree_of(run.branch_tip) == run.tree:
        head = run.branch_tip  # an earlier run pushed this very work
    else:
        content = (run.tree, run.parents, message_of(run), Identity.bot(ctx.agent.name))
        # Checked again, since the key may be locked by now.
        head = signing.commit(ctx.project, workspace, *content, task=ctx.task, check=True)
    ctx.keep_commit(head)
    ctx.advance(action, commit=head)


def message_of(run: Run) -> str:
    trailers = f"Task: {run.task}"
    if person := run.agent.activated_by:
        trailers += f"\nCo-authored-by: {_signature(person)}"
    title, summary = without_keys(masked(run.task.title)), without_keys(run.summary)
    words = inert(f"{title[:200]}\n\n{summary[:5000]}")
    return f"{words}\n\n{trailers}\n"


def _signature(person: User) -> str:
    name = person.get_full_name() or person.username
    return " ".join(f"{name} <{person.email or f'{person.username}@devorch.invalid'}>".split())
