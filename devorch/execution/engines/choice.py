"""Chooses a run's engine, and hides the differences between engines from the steps."""

from dataclasses import dataclass, replace

from agents.context import Assignment
from agents.endings import Ending
from agents.engines import BUILTIN, NOOP
from agents.engines.builtin import BuiltinEngine
from agents.engines.noop import USE_A_REAL_AGENT, NoopEngine
from agents.installs import install
from agents.proof.briefing import briefing
from agents.recipe import SetupFailed
from agents.sandbox import Sandbox
from agents.tools.standard import StandardTools
from devorch.adapters.model import model_of
from devorch.execution import readiness
from devorch.execution.engines.run_io import RunIO
from devorch.execution.proofs import base_red
from devorch.execution.run_context import RunContext
from devorch.lifecycle import TaskBlocked
from devorch.models import Run, Task
from gitops import lfs
from gitops.worktree import Worktree


def engine_of(ctx: RunContext) -> "NoopRun | ModelRun":
    return NoopRun(ctx) if ctx.run.engine == NOOP else ModelRun(ctx)


@dataclass
class NoopRun:
    """Writes one file, with no model, no install and no proof."""

    ctx: RunContext

    def check(self) -> None:
        task = self.ctx.task
        if task.brings_in:
            reason = "The noop agent cannot finish a merge."
        elif task.runs.exclude(engine=NOOP).exclude(snapshot="").exists():
            reason = "A real agent began this task, and the noop agent cannot prove its work."
        else:
            return
        raise TaskBlocked("needs_real_agent", Task.Origin.POLICY, reason, USE_A_REAL_AGENT)

    def check_out(self, worktree: Worktree, tree: str) -> None:
        run = self.ctx.run
        worktree.reset(run.parents[0], tree, run.branch, run.base_commit)

    def work(self, worktree: Worktree, io: RunIO, job: Assignment) -> Ending:
        return NoopEngine(worktree.path).work(job, io)


@dataclass
class ModelRun:
    """Has a model do the task, through the builtin loop or an outside engine."""

    ctx: RunContext

    def check(self) -> None:
        """Raise BadInput if the run could not call its model, or prove its work."""
        readiness.check_run(self.ctx.run)
        readiness.check_test_command(self.ctx.project)
        readiness.check_toolchain(self.ctx.project)

    def check_out(self, worktree: Worktree, tree: str) -> None:
        """Put this tree in the worktree, with the tags, large files and dependencies it needs."""
        ctx, run = self.ctx, self.ctx.run
        if run.step == Run.Step.PREPARE:  # a rebuild in mid-run must not need the repository
            ctx.workspace.fetch_tags()
        for commit in run.parents:
            lfs.fetch(ctx.workspace, commit)
        worktree.reset(run.parents[0], tree, run.branch, run.base_commit)
        sandbox = Sandbox(worktree, ctx.recipe.sandbox, ctx.lease.check_or_hand_off)
        try:
            install(ctx.recipe, sandbox, tree)
        except SetupFailed:
            if not run.snapshot:  # otherwise the saved work may be the cause: let the agent see
                raise

    def work(self, worktree: Worktree, io: RunIO, job: Assignment) -> Ending:
        ctx, run, proving = self.ctx, self.ctx.run, io.proving
        model = model_of(
            ctx.project, run.model, ctx.lease, run.effort, lambda: proving.suite_is_slow
        )
        if not run.turns:
            proving.base.check_report()
            job = replace(job, proof=briefing(proving.base, ctx.task.acceptance))
            base_red.warn(ctx, proving.base)
        if run.engine != BUILTIN:
            from devorch.execution.engines.outside import run_outside_engine  # slow to import

            return run_outside_engine(ctx, worktree, io, job, model.server)
        sandbox = Sandbox(worktree, ctx.recipe.sandbox, ctx.lease.check)
        tools = StandardTools(io, sandbox, ctx.recipe, ctx.project.command_seconds, model.window)
        return BuiltinEngine(model, tools, ctx.agent.turn_limit, ctx.mask).work(job, io)
