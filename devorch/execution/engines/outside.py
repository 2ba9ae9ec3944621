"""Setting up an outside engine with its meter, for a run or for a probe."""

import tempfile
from pathlib import Path

from django.conf import settings

from agents.budget import DEFAULT_WINDOW
from agents.context import Assignment, notes_and_skills
from agents.endings import Ending
from agents.engines.launcher import EngineFailed, Launcher
from agents.engines.outside import OutsideEngine
from agents.engines.probe import probe_engine
from agents.engines.program import EngineSettings
from agents.engines.programs import PROGRAMS, spare_window
from agents.meter.calls import Meter
from agents.models.prices import Price
from agents.models.servers import Server
from agents.models.wire import NotAllowed
from agents.prompt_size import MeteredSizes
from agents.repository.files import RepositoryFiles
from agents.repository.skills import find_skills
from agents.repository.sub_agents import find_sub_agents, those_that_fit
from agents.sandbox import Sandbox
from agents.tools.standard import StandardTools
from devorch.adapters.model import endpoint_of, price_of
from devorch.adapters.recipe import recipe_of
from devorch.errors import BadInput
from devorch.execution.engines.account import RunAccount
from devorch.execution.engines.run_io import RunIO
from devorch.execution.run_context import RunContext
from devorch.models import Project
from devorch.run_settings import RunSettings, api_for, settings_of_run
from devorch.runtime.model_calls import CallWatcher
from gitops.files import remove_tree
from gitops.worktree import Worktree


def run_outside_engine(
    ctx: RunContext, worktree: Worktree, io: RunIO, job: Assignment, server: Server
) -> Ending:
    project, run, options = ctx.project, ctx.run, ctx.recipe.sandbox
    chosen = settings_of_run(run)
    # A run that leaves a frozen worker's worktree needs a new session folder too.
    folder = project.sessions_root / f"{run.pk}.{worktree.name}"
    engine_settings = _engine_settings(project, chosen, server.window)
    spare = spare_window(run.engine, server.window)
    # From git, since an API may refuse a resumed conversation whose tools have changed.
    files = RepositoryFiles(ctx.workspace, run.start)
    # Once it has begun, the agent may have edited the notes in its worktree.
    notes = notes_and_skills(files if run.turns else RepositoryFiles.of(worktree), job.paths, spare)
    sub_agents = those_that_fit(find_sub_agents(files, find_skills(files)), spare)
    launcher = Launcher(
        PROGRAMS[run.engine], engine_settings, worktree, options, folder, notes, sub_agents
    )
    sandbox = Sandbox(worktree, options, ctx.lease.check)
    tools = StandardTools(io, sandbox, ctx.recipe, project.command_seconds)
    engine = OutsideEngine(launcher, tools, meter_of(ctx, server), ctx.agent.turn_limit, ctx.mask)
    try:
        ending = engine.work(job, io)
    except EngineFailed:
        probe_outside_engine(project, chosen)  # if this fails too, the fault is not the task's
        raise
    remove_tree(folder)
    return ending


def meter_of(ctx: RunContext, server: Server) -> Meter:
    project, run = ctx.project, ctx.run

    def price_here(model: str) -> Price:
        is_stated = model in project.stated_models
        if is_stated and endpoint_of(project, model).name != server.endpoint.name:
            raise NotAllowed(f"{model} has another endpoint, so its price does not hold here.")
        return price_of(project, model, server.endpoint)

    return Meter(
        RunAccount(ctx, run.model),
        run.model,
        server,
        CallWatcher(ctx.lease),
        price_here,
        sizes=MeteredSizes(project.workspace_root / "prompt-sizes" / f"{ctx.agent}.json"),
        turns_left=ctx.agent.turn_limit - run.turns,
    )


def probe_outside_engine(project: Project, chosen: RunSettings) -> str:
    """Start the engine at no cost, and return its version. Raises BadInput if it cannot work."""
    program, options = PROGRAMS[chosen.engine], recipe_of(project).sandbox
    engine_settings = _engine_settings(project, chosen, DEFAULT_WINDOW)
    scratch = Path(tempfile.mkdtemp(prefix="probe-", dir=settings.HOME))
    try:
        return probe_engine(program, engine_settings, options, scratch)
    except EngineFailed as error:
        raise BadInput(str(error)) from None
    finally:
        remove_tree(scratch)


def _engine_settings(project: Project, chosen: RunSettings, window: int) -> EngineSettings:
    api = api_for(project, chosen.model)
    return EngineSettings(chosen.model, api, chosen.effort, window, project.command_seconds)
