"""Fitting out the engine of a run."""

from agents.engines import BUILTIN, Engine
from agents.engines.builtin import RealAgent
from agents.engines.noop import NoopAgent
from agents.sandbox import Sandbox
from devorch.execution import readiness
from devorch.execution.run_context import RunContext
from devorch.execution.run_io import RunIO
from gitops.worktree import Worktree


def engine_of(ctx: RunContext, worktree: Worktree, io: RunIO) -> Engine:
    if not ctx.is_real:
        return NoopAgent(worktree.path)
    project, run = ctx.project, ctx.run
    readiness.check_run(run)
    model = readiness.model_of(
        project, run.model, lambda: io.suite_is_slow, ctx.lease.check_known, run.effort
    )
    iterations = ctx.agent.iterations or project.iterations
    if run.engine != BUILTIN:
        from devorch.execution.outside import OutsideRun  # others do without the meter's libraries

        return OutsideRun(ctx, worktree, io, model.window, iterations)
    return RealAgent(
        model,
        Sandbox(worktree, ctx.recipe.sandbox, ctx.lease.check),
        ctx.recipe,
        iterations=iterations,
        command_seconds=project.command_seconds,
        mask=ctx.mask,
        money_left=lambda: io.money_left,
    )
