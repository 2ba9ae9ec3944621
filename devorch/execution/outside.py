"""An outside engine at work on a run, or on trial."""

import tempfile
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings

from agents.budget import DEFAULT_WINDOW
from agents.context import Assignment
from agents.endings import Ending
from agents.engines.desk import Desk
from agents.engines.launcher import EngineFailed, Launcher
from agents.engines.outside import OutsideEngine
from agents.engines.program import Choices
from agents.engines.programs import PROGRAMS
from agents.engines.trial import try_engine
from agents.io import AgentIO
from agents.meter.calls import Meter
from agents.sandbox import Sandbox
from agents.tools.standard import StandardTools
from devorch.backlog.pairings import Pairing, api_for
from devorch.errors import BadInput
from devorch.execution.metering import metered
from devorch.execution.recipes import recipe_of
from devorch.execution.run_context import RunContext
from devorch.execution.run_io import RunIO
from devorch.models import Project
from gitops.files import remove_tree
from gitops.worktree import Worktree


@dataclass
class OutsideRun:
    ctx: RunContext
    worktree: Worktree
    io: RunIO
    window: int
    iterations: int

    def work(self, job: Assignment, io: AgentIO) -> Ending:
        ctx, project, run = self.ctx, self.ctx.project, self.ctx.run
        pairing = Pairing(run.engine, run.model, run.effort)
        # A run that moves to another worktree leaves this folder to the frozen worker, too.
        folder = project.sessions_root / f"{run.pk}.{self.worktree.name}"
        choices, options = _choices(project, pairing, self.window), ctx.recipe.sandbox
        launcher = Launcher(PROGRAMS[run.engine], choices, self.worktree, options, folder)
        sandbox = Sandbox(self.worktree, options, ctx.lease.check)
        tools = StandardTools(io, sandbox, ctx.recipe, project.command_seconds)
        mask = ctx.mask
        engine = OutsideEngine(
            launcher, tools, self._metered, self.iterations, mask, ctx.lease.check
        )
        try:
            ending = engine.work(job, self.io)
        except EngineFailed:
            try_pairing(project, pairing)  # if this fails too, the fault is not the task's
            raise
        remove_tree(folder)
        return ending

    def _metered(self, socket: Path, desk: Desk) -> AbstractContextManager[Meter]:
        return metered(
            self.ctx,
            socket,
            iterations=self.iterations,
            on_request=desk.on_request,
            on_reply=desk.on_reply,
            routes=desk.routes,
        )


def try_pairing(project: Project, pairing: Pairing) -> str:
    """Start the engine, at no cost. Returns its version."""
    choices = _choices(project, pairing, DEFAULT_WINDOW)
    scratch = Path(tempfile.mkdtemp(prefix="trial-", dir=settings.HOME))
    try:
        return try_engine(PROGRAMS[pairing.engine], choices, recipe_of(project).sandbox, scratch)
    except EngineFailed as error:
        raise BadInput(str(error)) from None
    finally:
        remove_tree(scratch)


def _choices(project: Project, pairing: Pairing, window: int) -> Choices:
    api = api_for(project, pairing.model)
    return Choices(pairing.model, api, pairing.effort, window, project.command_seconds)
