"""Step 2: the agent works."""

from agents.budget import dollars
from agents.conversation import Conversation
from agents.endings import Blocked, Done
from agents.journal import Note, Reply
from agents.proof.verdict import read_proof
from devorch.execution.assignment import assignment_of
from devorch.execution.engines.choice import engine_of
from devorch.execution.engines.run_io import RunIO
from devorch.execution.proofs import base_red
from devorch.execution.proofs.finished_work import reuse_finished_work
from devorch.execution.proofs.prover import prover_for
from devorch.execution.run_context import RunContext
from devorch.execution.starts import check_is_green
from devorch.execution.steps.prepare import restore_worktree
from devorch.execution.task_changes import as_seen
from devorch.lifecycle import TaskBlocked
from devorch.models import Action, Task
from devorch.runtime.masking import sanitize
from gitops.worktree import Worktree

REBUILT = Note(
    "Your working directory was rebuilt from its last snapshot. Your latest changes, and files "
    "that git ignores, may be missing: check with git status before you go on."
)
LIMITS = ("budget_exceeded", "iteration_limit", "repeating")
LAST_COMMANDS = 5  # among which a denial is taken for the cause of a failure


def run_agent(ctx: RunContext) -> None:
    if ctx.run.needs_proof:
        engine_of(ctx).check()  # `prepare` may have run on another machine
        if ctx.run.stacked_on and not ctx.run.turns:
            check_is_green(prover_for(ctx).base(ctx.run.start), ctx.run.stacked_on)
    if reuse_finished_work(ctx):
        return
    with ctx.worktree() as worktree:
        io = RunIO(ctx, worktree)
        is_resumed = ctx.run.turns > 0 or ctx.run.attempts > 1
        is_whole = worktree.is_readable() if is_resumed else worktree.exists
        if not is_whole or worktree.notes.owner != ctx.run.pk:
            restore_worktree(ctx, worktree)
            if ctx.run.turns:
                io.record(REBUILT)
        if not ctx.run.journal.exists():  # otherwise its first message is written already
            ctx.lease.write(**as_seen(ctx.task))
        try:
            ending = engine_of(ctx).work(worktree, io, assignment_of(ctx))
        except Exception:
            io.checkpoint(urgent=True)
            raise
        if isinstance(ending, Blocked):
            io.checkpoint(urgent=True)
            if not (ctx.run.tree and ending.code in LIMITS):
                raise _block_on_red_base(ctx, worktree, io, ending) or _block(ctx, io, ending)
            # The agent hit a limit while fixing a reviewer's findings. Deliver the proven tree.
            ending = Done(_summary_of_proven_tree(ctx, io))
        # The tree that was proven is delivered, whatever the files contain by now.
        tree = ctx.run.tree if ctx.run.needs_proof else worktree.snapshot()
        worktree.save_notes(saved_tree=tree)
    ctx.advance(tree=tree, summary=sanitize(ending.summary))


def _summary_of_proven_tree(ctx: RunContext, io: RunIO) -> str:
    """Return the summary that came with the proven tree. Later ones describe refused work."""
    review = ctx.run.reviews.filter(tree=ctx.run.tree).first()
    conversation = Conversation([])
    for entry in io.journal():
        if review and isinstance(entry, Reply) and conversation.turns >= review.author_turn:
            break
        conversation.add(entry)
    return conversation.reported_summary or ctx.task.title


def _block_on_red_base(
    ctx: RunContext, worktree: Worktree, io: RunIO, ending: Blocked
) -> TaskBlocked | None:
    """If only a red base failed the last proof, keep that work and return a TaskBlocked."""
    proof = read_proof(ctx.run.proof)
    if proof is None or ctx.run.tree or ending.code == Task.QUESTION:
        return None
    if not io.proving.base.blocking_failures():
        return None
    base_red.keep_reported_work(ctx, proof.tree, io.journal())
    worktree.save_notes(saved_tree=proof.tree)  # so that any later edit is rescued
    return base_red.stop(ctx, io.proving.base, ending.reason)


def _block(ctx: RunContext, io: RunIO, ending: Blocked) -> TaskBlocked:
    why = block_for_ending(ctx, ending)
    is_its_own = ending.is_models_failure and why.origin != Task.Origin.INFRA
    why.may_escalate = is_its_own and ctx.run.needs_proof and not _was_hindered(ctx, io)
    return why


def block_for_ending(ctx: RunContext, ending: Blocked) -> TaskBlocked:
    origin, reason = Task.Origin.MODEL, ending.reason
    if ending.code == "budget_exceeded":
        origin = Task.Origin.POLICY
        unanswered = sum(ctx.run.charges.filter(assumed=True).values_list("micros", flat=True))
        if unanswered:
            origin = Task.Origin.INFRA
            reason += f" {dollars(unanswered)} of it is the worst case of calls that were cut off."
    return TaskBlocked(ending.code, origin, reason, ending.next_step, ending.findings)


def _was_hindered(ctx: RunContext, io: RunIO) -> bool:
    """Return whether a denial or a red base was in the way, as it would be for any model."""
    latest = ctx.run.actions.order_by("-pk").values_list("status", flat=True)[:LAST_COMMANDS]
    return Action.Status.DENIED in latest or bool(io.proving.base.blocking_failures())
