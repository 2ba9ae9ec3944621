"""Starting an engine as a run would, up to its first model call, which goes nowhere."""

import json
import re
import shlex
import time
from contextlib import suppress
from pathlib import Path

from werkzeug import Request, Response

from agents.engines import sandbox_shim
from agents.engines.callbacks import hook_not_called, mcp_answer
from agents.engines.launcher import EngineFailed, Launcher, locate
from agents.engines.program import EngineSettings, Program
from agents.meter.server import serving
from agents.models.client import WIRES
from agents.sandbox import SandboxOptions
from gitops.workspace import Workspace
from gitops.worktree import Worktree

SECONDS = 60
TOOL = {"name": "report_done", "description": "Finish.", "input_schema": {"type": "object"}}


class _Over(Exception):
    pass


def probe_engine(
    program: Program, settings: EngineSettings, options: SandboxOptions, scratch: Path
) -> str:
    """Returns its version, or raises EngineFailed."""
    worktree = Worktree(Workspace(scratch, ""), "trial")
    for folder in (worktree.path, worktree.home):
        folder.mkdir(parents=True)
    launcher = Launcher(program, settings, worktree, options, scratch / "engine")
    heard: dict[str, bytes] = {}  # by route, up to the first model call
    model_route, deadline = WIRES[settings.api].ROUTE, time.monotonic() + SECONDS

    def answer(request: Request) -> Response:
        if model_route not in heard:
            heard[request.path] = request.get_data()
        if request.path == sandbox_shim.TOOLS_ROUTE:
            return Response(json.dumps(mcp_answer(json.loads(request.get_data()), [TOOL])))
        return Response("{}", 200 if request.path == sandbox_shim.HOOK_ROUTE else 402)

    def watch() -> None:
        if model_route in heard:
            raise _Over
        if time.monotonic() > deadline:
            raise EngineFailed(f"The engine {program.name} made no call in {SECONDS} seconds.")

    with launcher.socket() as socket, serving(answer, socket), suppress(_Over):
        ran = launcher.run("This is a trial.", "Say hello.", "trial", watch)
        watch()
        raise launcher.failure(ran, str)
    if sandbox_shim.HOOK_ROUTE not in heard:
        raise hook_not_called(program.name)
    if b"report_done" not in heard[model_route]:
        raise EngineFailed(f"The engine {program.name} does not offer the model devorch's tools.")
    said = launcher.sandbox(lambda: None).run(f"{shlex.quote(locate(program))} --version", SECONDS)
    return next(iter(re.findall(r"\d+\.\d+\.\d+\S*", said.output)), "of an unknown version")
