"""Step 2: the agent works. It is the only step in which noop and real agents differ."""

from django.db.models import Q

from agents.budget import dollars
from agents.context import Assignment, Story
from agents.endings import Blocked, Ending
from agents.journal import Note
from agents.noop import NoopAgent
from agents.real import RealAgent
from agents.sandbox import Sandbox
from agents.text import bullets
from devorch.execution import readiness
from devorch.execution.finished import pass_on_finished_work
from devorch.execution.recipes import masker_of
from devorch.execution.run_context import RunContext
from devorch.execution.run_io import RunIO
from devorch.lifecycle import TaskBlocked
from devorch.models import PullRequest, Task
from devorch.renamed import old_names_of
from devorch.runtime.masking import sanitize
from gitops.worktree import Worktree

__getattr__ = old_names_of(__name__)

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
        agent = _real_agent(ctx, worktree, io) if ctx.is_real else NoopAgent(worktree.path)
        try:
            ending: Ending = agent.work(_assignment(ctx), io)
            if isinstance(ending, Blocked):
                raise _block(ctx, ending)
        except Exception:
            io.checkpoint(urgent=True)
            raise
        # A real agent's tree is the one that was proven, whatever its files hold now.
        tree = ctx.run.tree if ctx.is_real else worktree.snapshot()
        worktree.remember(saved_tree=tree)
    summary = masker_of(ctx.recipe)(ending.summary) if ctx.is_real else ending.summary
    ctx.advance(tree=tree, summary=sanitize(summary))


def _real_agent(ctx: RunContext, worktree: Worktree, io: RunIO) -> RealAgent:
    project = ctx.project
    readiness.check_machine()
    return RealAgent(
        readiness.model_of(project, ctx.run.model, lambda: io.suite_is_slow, ctx.lease.check),
        Sandbox(worktree, ctx.recipe.sandbox, ctx.lease.check),
        ctx.recipe,
        iterations=ctx.agent.iterations or project.iterations,
        command_seconds=project.command_seconds,
        mask=masker_of(ctx.recipe),
    )


def _assignment(ctx: RunContext) -> Assignment:
    task, module = ctx.task, ctx.task.module
    decisions = ctx.project.decisions.filter(Q(modules=None) | Q(modules=module)).order_by("pk")
    feedback = task.feedback
    if ctx.run.snapshot:
        feedback += "\n\nYour files hold the work so far, merged with the latest base."
    if conflicts := ctx.run.conflicts:
        feedback += f" Resolve the merge conflicts in:\n{bullets(conflicts)}"
    return Assignment(
        agent=ctx.agent.name,
        task_key=task.key,
        title=task.title,
        description=task.description,
        instructions=ctx.agent.instructions,
        module=module.name,
        responsibility=module.responsibility,
        paths=module.paths,
        decisions=[f"## {decision.title}\n{decision.text}" for decision in decisions],
        story=_story(task),
        feedback=feedback.strip(),
        is_correction=task.pulls.filter(state=PullRequest.State.OPEN).exists(),
    )


def _story(task: Task) -> Story | None:
    if not (row := task.story):
        return None
    return Story(
        row.title, row.functional, row.non_functional, row.business_rules, row.definition_of_done
    )


def _block(ctx: RunContext, ending: Blocked) -> TaskBlocked:
    origin, reason = Task.Origin.MODEL, ending.reason
    if ending.code == "budget_exceeded":
        origin = Task.Origin.POLICY
        unanswered = sum(ctx.run.charges.filter(assumed=True).values_list("micros", flat=True))
        if unanswered:
            origin = Task.Origin.INFRA
            reason += f" {dollars(unanswered)} of it is the worst case of calls that were cut off."
    mask = masker_of(ctx.recipe) if ctx.is_real else str
    return TaskBlocked(ending.code, origin, mask(reason), mask(ending.findings))
