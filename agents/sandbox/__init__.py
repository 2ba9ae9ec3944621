"""Runs a project's commands in one worktree, cut off from everything else."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from agents.sandbox import bubblewrap, toolchains
from agents.sandbox.process import Completed, Shell
from gitops.worktree import Worktree

__all__ = ["SERVICES_FAILED", "Completed", "Sandbox", "SandboxOptions"]

INHERITED = ("LANG", "LC_ALL", "LC_CTYPE", "TZ")
NEVER_PASSED = ("ANTHROPIC_", "DEVORCH_")
SERVICES_FAILED = 125

# The services and the command share one shell, so that the command sees their exports.
SCRIPT = f"""\
IFS= read -rd '' _services && IFS= read -rd '' _command || exit
exec 3<&0 </dev/null
%s
exec 3<&-
if [ -n "$_services" ]; then
    _log=$(mktemp)
    eval "$_services" >"$_log" 2>&1 ||
        {{ cat "$_log"; echo services failed; exit {SERVICES_FAILED}; }}
    rm -f "$_log"
    exec bash -c "$_command"
fi
eval "$_command"
"""
# Without bubblewrap, this kills the process group when the worker's end of the pipe closes.
WATCHER = "( (read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & )"
# A sandbox dies with the thread that started it, so start them from one that never ends.
_builder = ThreadPoolExecutor(1, "sandboxes")


@dataclass(frozen=True)
class SandboxOptions:
    enabled: bool = True
    network: bool = False
    read: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    hidden: tuple[Path, ...] = ()
    checkout: Path | None = None
    """The user's own working directory, which is hidden too."""


class Sandbox:
    def __init__(
        self, worktree: Worktree, options: SandboxOptions, interrupt: Callable[[], None]
    ) -> None:
        """`interrupt` is called often during a command, and may raise to kill it."""
        self.worktree = worktree
        self.options = options
        self._interrupt = interrupt
        self._spare: Future[Shell] | None = None
        checkout = options.checkout
        self._hidden = (*options.hidden, *([checkout] if checkout else []))
        self._tools = toolchains.find(os.environ.get("PATH", os.defpath), self._hidden)
        self.editable_checkout = checkout if checkout and self._tools.installs(checkout) else None
        """The user's checkout, if a Python on PATH imports the project's code from there."""

    @contextmanager
    def warm(self) -> Iterator[None]:
        """Inside this block, each command's sandbox is started early, while the model thinks."""
        self._spare = _builder.submit(self._start)
        try:
            yield
        finally:
            self._spare.result().close()
            self._spare = None

    def run(
        self,
        command: str,
        seconds: float,
        *,
        services: str = "",
        network: bool = False,
        env: Mapping[str, str] | None = None,
        writable: tuple[Path, ...] = (),
    ) -> Completed:
        self._interrupt()
        spare = None if network or env or writable else self._spare
        with closing(spare.result() if spare else self._start(network, env, writable)) as shell:
            shell.send(services, command)
            try:
                return shell.finish(seconds, self._interrupt)
            finally:
                if spare:
                    self._spare = _builder.submit(self._start)

    def _start(
        self,
        network: bool = False,
        env: Mapping[str, str] | None = None,
        writable: tuple[Path, ...] = (),
    ) -> Shell:
        argv = ["bash", "-c", SCRIPT % ("" if self.options.enabled else WATCHER)]
        if self.options.enabled:
            walls = bubblewrap.command(self._mounts(writable), network or self.options.network)
            argv = [*walls, "--chdir", str(self.worktree.path), "--", *argv]
        return Shell(argv, self.worktree.path, {**self._environment(), **(env or {})})

    def _mounts(self, writable: tuple[Path, ...]) -> bubblewrap.Mounts:
        worktree = self.worktree
        extra = (Path(path).expanduser() for path in self.options.read)
        alias = self.editable_checkout
        if alias and worktree.path.is_relative_to(alias):
            alias = None
        return bubblewrap.Mounts(
            readable=(*self._tools.roots, *extra, worktree.workspace.git_dir, worktree.pointer),
            writable=(worktree.path, worktree.home, *writable),
            hidden=(Path.home(), *self._hidden),
            # An editable install then finds this branch's code where it expects the user's.
            aliases=((worktree.path, alias),) if alias else (),
        )

    def _environment(self) -> dict[str, str]:
        passed = (n for n in (*INHERITED, *self.options.env) if not n.startswith(NEVER_PASSED))
        home = self.worktree.home
        return {
            "PATH": self._tools.path,
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            "CI": "true",
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_CONFIG_PARAMETERS": "'lfs.storage=/tmp/lfs'",  # `git status` must write somewhere
            "UV_LINK_MODE": "copy",  # the home and the worktree are separate mounts
            "npm_config_store_dir": f"{home}/.pnpm-store",
            "pnpm_config_store_dir": f"{home}/.pnpm-store",
            **self._tools.variables,
            **{name: os.environ[name] for name in passed if name in os.environ},
        }
