"""Check an engine at no cost: start it as a run would, and stop it at its first model call."""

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


class _ModelCalled(Exception):
    pass


def probe_engine(
    program: Program, settings: EngineSettings, options: SandboxOptions, scratch: Path
) -> str:
    """Start the program in `scratch` and return its version. Raises EngineFailed if it fails."""
    worktree = Worktree(Workspace(scratch, ""), "probe")
    for folder in (worktree.path, worktree.home):
        folder.mkdir(parents=True)
    launcher = Launcher(program, settings, worktree, options, scratch / "engine")
    received: dict[str, bytes] = {}  # request bodies by route, up to the first model call
    model_route, deadline = WIRES[settings.api].ROUTE, time.monotonic() + SECONDS

    def answer(request: Request) -> Response:
        if model_route not in received:
            received[request.path] = request.get_data()
        if request.path == sandbox_shim.TOOLS_ROUTE:
            return Response(json.dumps(mcp_answer(json.loads(request.get_data()), [TOOL])))
        return Response("{}", 200 if request.path == sandbox_shim.HOOK_ROUTE else 402)

    def watch() -> None:
        if model_route in received:
            raise _ModelCalled
        if time.monotonic() > deadline:
            raise EngineFailed(f"The engine {program.name} made no call in {SECONDS} seconds.")

    with launcher.socket() as socket, serving(answer, socket), suppress(_ModelCalled):
        ran = launcher.run("This is a probe.", "Say hello.", "probe", watch)
        watch()
        raise launcher.failure(ran, str)
    if sandbox_shim.HOOK_ROUTE not in received:
        raise hook_not_called(program.name)
    if b"report_done" not in received[model_route]:
        raise EngineFailed(f"The engine {program.name} does not offer the model devorch's tools.")
    ran = launcher.sandbox(lambda: None).run(f"{shlex.quote(locate(program))} --version", SECONDS)
    return next(iter(re.findall(r"\d+\.\d+\.\d+\S*", ran.output)), "of an unknown version")
