"""Step 2: the agent works."""

from dataclasses import replace

from agents.budget import dollars
from agents.conversation import Conversation
from agents.endings import Blocked, Done, Ending
from agents.journal import Note, Reply
from agents.proof.briefing import briefing
from agents.proof.verdict import read_proof
from devorch.execution import base_red
from devorch.execution.assignment import assignment_of
from devorch.execution.engines import engine_of
from devorch.execution.finished import pass_on_finished_work
from devorch.execution.run_context import RunContext
from devorch.execution.run_io import RunIO
from devorch.execution.task_changes import as_seen
from devorch.lifecycle import TaskBlocked
from devorch.models import Task
from devorch.runtime.masking import sanitize
from gitops.worktree import Worktree

REBUILT = Note(
    "Your working directory was rebuilt from its last snapshot. Your latest changes, and files "
    "that git ignores, may be missing: check with git status before you go on."
)


def run_agent(ctx: RunContext) -> None:
    if pass_on_finished_work(ctx):
        return
    with ctx.worktree() as worktree:
        io = RunIO(ctx, worktree)
        is_resumed = ctx.run.turns > 0 or ctx.run.attempts > 1
        is_whole = worktree.is_sound() if is_resumed else worktree.exists
        if not is_whole or worktree.notes.owner != ctx.run.pk:
            ctx.restore(worktree)
            if ctx.run.turns:
                io.record(REBUILT)
        engine = engine_of(ctx, worktree, io)
        if not ctx.run.journal.exists():  # otherwise its first message is written already
            ctx.lease.write(**as_seen(ctx.task))
        job = assignment_of(ctx)
        if ctx.is_real and not ctx.run.turns:
            job = replace(job, proof=briefing(io.proving.base, ctx.task.acceptance))
            base_red.warn(ctx, io.proving.base)
        try:
            ending: Ending = engine.work(job, io)
        except Exception:
            io.checkpoint(urgent=True)
            raise
        if isinstance(ending, Blocked):
            io.checkpoint(urgent=True)
            if not (ctx.run.tree and ending.code in ("budget_exceeded", "iteration_limit")):
                raise _block_on_red_base(ctx, worktree, io, ending) or _block(ctx, ending)
            # It ran out while mending what a reviewer found. What was proven goes to a person.
            ending = Done(_summary_of_proven_tree(ctx, io))
        # A real agent's tree is the one that was proven, whatever its files hold now.
        tree = ctx.run.tree if ctx.is_real else worktree.snapshot()
        worktree.remember(saved_tree=tree)
    ctx.advance(tree=tree, summary=sanitize(ctx.mask(ending.summary)))


def _summary_of_proven_tree(ctx: RunContext, io: RunIO) -> str:
    """A later report tells of work that was refused, and is not delivered."""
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
    """If its last report was refused only for what fails on the base too."""
    held_back = read_proof(ctx.run.proof)
    if held_back is None or ctx.run.tree or not io.proving.base.obstacles():
        return None
    base_red.keep_reported_work(ctx, held_back.tree, io.journal())
    worktree.remember(saved_tree=held_back.tree)  # so that any later edit is rescued
    return base_red.stop(ctx, io.proving.base, ending.reason)


def _block(ctx: RunContext, ending: Blocked) -> TaskBlocked:
    origin, reason = Task.Origin.MODEL, ending.reason
    if ending.code == "budget_exceeded":
        origin = Task.Origin.POLICY
        unanswered = sum(ctx.run.charges.filter(assumed=True).values_list("micros", flat=True))
        if unanswered:
            origin = Task.Origin.INFRA
            reason += f" {dollars(unanswered)} of it is the worst case of calls that were cut off."
    return TaskBlocked(ending.code, origin, reason, ending.findings)
