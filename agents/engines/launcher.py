"""Start an engine's program in the sandbox, with a folder that only its run can see."""

import json
import math
import os
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

from agents.engines import sandbox_shim
from agents.engines.program import EngineSettings, Json, Program, Start
from agents.recipe import agent_environment
from agents.repository.sub_agents import SubAgent
from agents.sandbox import Completed, Sandbox, SandboxOptions
from agents.sandbox.toolchains import PYTHON, needed_by
from agents.text import clip
from gitops.files import remove_tree
from gitops.worktree import Worktree

COMMANDS = "running-commands"


class EngineFailed(Exception):
    """The engine's program is missing, or failed before it could make a model call."""


def locate(program: Program) -> str:
    """Return the program's absolute path, so that no file in the worktree can shadow it."""
    if path := shutil.which(program.executable):
        return str(Path(path).absolute())
    raise EngineFailed(
        f"The engine {program.name} needs `{program.executable}` on the PATH of devorch's "
        f"workers: {program.install_command}"
    )


def _keep_only(folder: Path, globs: list[str]) -> None:
    """Delete whatever is not at, or on the way to, a path that one of the globs matches."""
    steps = [glob.partition("/") for glob in globs]
    folder.chmod(0o700)
    for entry in folder.iterdir():
        below = [rest for first, _, rest in steps if fnmatch(entry.name, first)]
        if not below or entry.is_symlink():
            remove_tree(entry)
        elif all(below) and entry.is_dir():
            _keep_only(entry, below)


@dataclass
class Launcher:
    program: Program
    settings: EngineSettings
    worktree: Worktree
    options: SandboxOptions
    folder: Path
    notes: str = ""
    sub_agents: Sequence[SubAgent] = ()

    def __post_init__(self) -> None:
        self._readonly_dir, self._state = self.folder / "readonly", self.folder / "state"
        self._place = self.folder / "worktree"
        self._script = [str(PYTHON), "-IS", str(self._readonly_dir / "sandbox_shim.py")]

    @property
    def has_session(self) -> bool:
        return self._state.exists() and bool(self.program.move_session or not self.has_moved)

    def forget_session(self) -> None:
        remove_tree(self._state, self._place)

    @property
    def has_moved(self) -> bool:
        """Whether the session began in a worktree at another path, by which programs look it up."""
        return self._place.exists() and self._place.read_bytes() != bytes(self.worktree.path)

    def note_place(self) -> None:
        self._place.write_bytes(bytes(self.worktree.path))

    @contextmanager
    def socket(self) -> Iterator[Path]:
        """Recreate the read-only folder with the shim, and yield a path for the meter's socket."""
        remove_tree(self._readonly_dir)
        self._readonly_dir.mkdir(parents=True)
        shutil.copyfile(sandbox_shim.__file__, self._readonly_dir / "sandbox_shim.py")
        folder = os.open(self._readonly_dir, os.O_PATH)
        try:
            yield Path(f"/proc/self/fd/{folder}", sandbox_shim.SOCKET)  # short enough for a socket
        finally:
            os.close(folder)

    def run(
        self,
        instructions: str,
        message: str,
        token: str,
        interrupt: Callable[[], None],
        services: str = "",
    ) -> Completed:
        """Run the program until it exits, resuming its session if it has one."""
        script = self._script
        start = Start(
            self.settings,
            instructions,
            self.notes,
            self.sub_agents,
            resume=self.has_session,
            worktree=self.worktree.path,
            home=self.worktree.home,
            state=self._state,
            readonly_dir=self._readonly_dir,
            url=sandbox_shim.METER_URL,
            token=token,
            # Programs treat any other exit status as permission, so a crash must refuse too.
            hook=f"{shlex.join([*script, 'hook'])} || exit {sandbox_shim.REFUSED}",
            tools=[*script, "tools"],
        )
        launch = self.program.launch(start)
        state_files = {}
        for path, text in launch.files.items():
            if path.is_relative_to(self._readonly_dir):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, "utf-8")
            else:
                state_files[str(path)] = text
        launch_spec = {
            "argv": [locate(self.program), *launch.arguments],
            "env": {"HOME": str(self._readonly_dir)} | launch.env,
            "home": str(self.worktree.home),
            "files": state_files,
            "token": token,
            "commands": str(self._state / COMMANDS),
        }
        (self._readonly_dir / sandbox_shim.LAUNCH).write_text(json.dumps(launch_spec))
        (self._readonly_dir / sandbox_shim.MESSAGE).write_text(message, "utf-8")
        self._state.mkdir(exist_ok=True)
        # The agent can write there, and programs load hooks and settings from it.
        _keep_only(self._state, [COMMANDS, *self.program.session_files])
        if self.has_moved and self.program.move_session:
            self.program.move_session(self._state, self.worktree.path)
        else:
            self.note_place()
        sandbox = self.sandbox(interrupt)
        return sandbox.run(
            f"exec {shlex.join([*script, 'start'])}",
            math.inf,
            services=services,
            env=agent_environment(sandbox),
            writable=(self._state,),
        )

    def allow_output(self, command: str) -> Json:
        """Return the JSON that the hook prints to let this command run."""
        return self.program.allow_output([*self._script, "command", command], self.settings)

    def sandbox(self, interrupt: Callable[[], None]) -> Sandbox:
        programs = (Path(locate(self.program)), PYTHON)
        needed = (str(path) for program in programs for path in needed_by(program))
        read = (*self.options.read, str(self._readonly_dir), *needed)
        return Sandbox(self.worktree, replace(self.options, read=read), interrupt)

    def failure(self, ran: Completed, mask: Callable[[str], str]) -> EngineFailed:
        report = clip(mask(ran.report), 2000, head=0.1)
        return EngineFailed(f"The engine {self.program.name} did not reach the model: {report}")
