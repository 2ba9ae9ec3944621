"""Run a project's commands in a sandbox that is confined to one worktree."""

import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from agents.sandbox import bubblewrap, toolchains, variables
from agents.sandbox.limits import Limits, ResourceMonitor
from agents.sandbox.process import KILLED, Attached, Completed, Shell
from agents.sandbox.proxy import Proxy
from agents.sandbox.proxy_ports import proxy_variables
from gitops.worktree import Worktree

__all__ = ["RESULTS", "SERVICES_FAILED", "Completed", "Limits", "Sandbox", "SandboxOptions"]

SERVICES_FAILED = 125
RESULTS = Path(__file__).resolve().parent / "results" / "devorch-results"

RECEIVE = """\
IFS= read -rd '' _prelude && IFS= read -rd '' _services && IFS= read -rd '' _command || exit
exec 3<&0 </dev/null
%s
exec 3<&-
"""
FROM_ARGUMENTS = "_prelude=$1 _services=$2 _command=$3; set --\n"
# The services and the command share one shell, so that the command sees their exports.
SCRIPT = f"""\
eval "$_prelude"
if [ -n "$_services" ]; then
    _log=$(mktemp)
    eval "$_services" >"$_log" 2>&1 </dev/null ||
        {{ cat "$_log"; echo services failed; exit {SERVICES_FAILED}; }}
    rm -f "$_log"
    exec "$BASH" -c "$_command" bash
fi
eval "$_command"
"""
# Without bubblewrap, this kills the process group when the worker's end of the pipe closes.
WATCHER = "( (read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & )"
# If the machine runs out of memory, the kernel then ends the command and not a worker.
DIE_FIRST = "{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null"
# Otherwise pnpm puts its store in the worktree. Before 11, its only variable makes npm warn.
PNPM_STORE = (
    "[ -e ~/.config/pnpm/rc ] || "
    '{ mkdir -p ~/.config/pnpm && echo "store-dir=$HOME/.pnpm-store" >~/.config/pnpm/rc; } 2>&-'
)
NO_SPACE = "no space left on device"
# A sandbox dies with the thread that started it, so start all from one long-lived thread.
_builder = ThreadPoolExecutor(1, "sandboxes")


@dataclass(frozen=True)
class SandboxOptions:
    enabled: bool = True
    network: bool = False
    read: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    hidden: tuple[Path, ...] = ()
    checkout: Path | None = None
    """The user's own checkout, which is hidden from commands."""
    hosts: tuple[str, ...] = ()
    """Hosts that `setup` may reach, in addition to those that it is known to need."""
    # Left out of the repr, which is part of the key of each stored install and green run.
    limits: Limits = field(default_factory=Limits, repr=False)

    @property
    def is_offline(self) -> bool:
        return self.enabled and not self.network

    @property
    def all_hidden(self) -> tuple[Path, ...]:
        return (*self.hidden, *([self.checkout] if self.checkout else []))

    def find_tools(self) -> toolchains.Toolchains:
        return toolchains.find(os.environ.get("PATH", os.defpath), self.all_hidden)

    def shown(self, tools: toolchains.Toolchains) -> list[Path]:
        """Return the paths that commands can read, besides system folders and the workspace."""
        extra = (Path(path).expanduser() for path in self.read)
        return [*tools.shown, *variables.certificate_paths(), *extra]


class Sandbox:
    def __init__(
        self,
        worktree: Worktree,
        options: SandboxOptions,
        interrupt: Callable[[], None],
        on_output: Callable[[bytes], None] = lambda _: None,
    ) -> None:
        """`interrupt` is polled while a command runs. If it raises, the command is killed."""
        self.worktree = worktree
        self.options = options
        self.interrupt = interrupt
        self._on_output = on_output
        self._spare: Future[Shell] | None = None
        checkout = options.checkout
        self._tools = options.find_tools()
        self._bwrap_commands: dict[tuple[tuple[Path, ...], bool], tuple[str, ...]] = {}
        self.editable_checkout = checkout if checkout and self._tools.installs(checkout) else None
        """The user's checkout, if a Python on PATH imports the project's code from there."""

    @contextmanager
    def warm(self) -> Iterator[None]:
        """Keep a spare shell started during this block, so that commands start sooner."""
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
        env: Mapping[str, str] | None = None,
        writable: tuple[Path, ...] = (),
    ) -> Completed:
        self.interrupt()
        spare = None if writable else self._spare
        with closing(spare.result() if spare else self._start(writable)) as shell:
            monitor = self._monitor(shell.pid, writable)
            shell.send(self._prelude(env), services, command)
            if spare:
                self._spare = _builder.submit(self._start)
            ran = shell.finish(seconds, self.interrupt, monitor.exceeded, self._on_output)
        return self._explain_disk_errors(ran, monitor)

    def install(
        self, command: str, seconds: float, proxy: Proxy | None, writable: tuple[Path, ...] = ()
    ) -> Completed:
        """Run an install command, with the package index variables and a proxy for its traffic."""
        env = variables.passed(self.options.env)
        if proxy is None:
            return self.run(command, seconds, env=env, writable=writable)
        self.interrupt()
        prelude = self._prelude(env | proxy_variables(env))
        with (
            proxy.serving(f"{command}\n{prelude}") as ports,
            closing(self._start(writable, ports.descriptor)) as shell,
        ):
            monitor = self._monitor(shell.pid, writable)
            shell.send(f"{prelude}\n{ports.script}", "", command)
            ran = shell.finish(seconds, self.interrupt, monitor.exceeded, self._on_output)
        report = proxy.report(ran.output if ran.status != 0 else "")
        self._on_output(report.encode())
        output = "\n".join(filter(None, [ran.output.rstrip("\n"), report]))
        return self._explain_disk_errors(replace(ran, output=output), monitor)

    def attach(
        self, command: str, *, services: str, env: Mapping[str, str], writable: tuple[Path, ...]
    ) -> Completed:
        """Run a command on this process's standard streams, with no limit on time or output."""
        script = [FROM_ARGUMENTS + SCRIPT, "bash", self._prelude(env), services, command]
        argv = self._argv(script, writable)
        with closing(Attached(argv, self.worktree.path, self._environment())) as child:
            monitor = self._monitor(child.pid, writable)
            ran = child.finish(monitor.exceeded)
        return self._explain_disk_errors(ran, monitor)

    def path_with(self, folders: Iterable[str]) -> str:
        """Return PATH with these folders of the worktree put first."""
        return os.pathsep.join([*(str(self.worktree.path / f) for f in folders), self._tools.path])

    def _monitor(self, pid: int, writable: tuple[Path, ...]) -> ResourceMonitor:
        folders = (self.worktree.path, self.worktree.home, *writable)
        return ResourceMonitor(self.options.limits, pid, self.options.enabled, folders)

    def _explain_disk_errors(self, ran: Completed, monitor: ResourceMonitor) -> Completed:
        if filled := monitor.free_the_disk():
            return Completed(KILLED, ran.output, filled)
        if self.options.enabled and ran.status != 0 and NO_SPACE in ran.output.lower():
            limits = self.options.limits
            note = (
                f"[/tmp has room for {limits.tmp_mb:,} MB and /dev/shm for {limits.shm_mb:,} MB, "
                "in memory (limits.memory_mb). Larger files fit in the home folder.]"
            )
            return replace(ran, output=f"{ran.output.rstrip()}\n{note}\n")
        return ran

    def _prelude(self, env: Mapping[str, str] | None) -> str:
        exports = (f"export {shlex.quote(f'{name}={text}')}" for name, text in (env or {}).items())
        ceiling = self.options.limits.ulimit if self.options.enabled else ""
        return "\n".join([DIE_FIRST, PNPM_STORE, ceiling, *exports])

    def _start(self, writable: tuple[Path, ...] = (), channel: int | None = None) -> Shell:
        """Start a shell. `channel` is the descriptor over which it passes ports to the proxy."""
        script = RECEIVE % ("" if self.options.enabled else WATCHER) + SCRIPT
        inherited = () if channel is None else (channel,)
        argv = self._argv([script], writable, has_proxy=bool(inherited))
        return Shell(argv, self.worktree.path, self._environment(), inherited)

    def _argv(
        self, script: list[str], writable: tuple[Path, ...], has_proxy: bool = False
    ) -> list[str]:
        argv = ["bash", "-c", *script]
        if not self.options.enabled:
            return argv
        if (key := (writable, has_proxy)) not in self._bwrap_commands:
            self._bwrap_commands[key] = bubblewrap.command(self._mounts(*key), self.options.network)
        return [*self._bwrap_commands[key], "--chdir", str(self.worktree.path), "--", *argv]

    def _mounts(self, writable: tuple[Path, ...], has_proxy: bool) -> bubblewrap.Mounts:
        worktree = self.worktree
        shown = [*self.options.shown(self._tools), RESULTS.parent]
        helper = toolchains.needed_by(toolchains.PYTHON) if has_proxy else ()
        alias = self.editable_checkout
        if alias and worktree.path.is_relative_to(alias):
            alias = None
        return bubblewrap.Mounts(
            readable=(*shown, *helper, worktree.workspace.git_dir, worktree.pointer),
            writable=(worktree.path, worktree.home, *writable),
            hidden=(Path.home(), *self.options.all_hidden),
            aliases=(
                (bubblewrap.password_file(worktree.home), bubblewrap.PASSWD),
                # An editable install then finds this branch's code where it expects the user's.
                *([(worktree.path, alias)] if alias else []),
            ),
            tmp_mb=self.options.limits.tmp_mb,
            shm_mb=self.options.limits.shm_mb,
        )

    def _environment(self) -> dict[str, str]:
        options = self.options
        listed = (n for n in options.env if options.network or not variables.is_for_installs(n))
        home = self.worktree.home
        return {
            "PATH": self._tools.path,
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "TERM": "xterm",  # under "dumb", readline and colours behave as in no user's checkout
            "CI": "true",
            "GIT_OPTIONAL_LOCKS": "0",
            # `git status` must write somewhere. An fsmonitor would run in an engine's git calls.
            "GIT_CONFIG_PARAMETERS": "'lfs.storage=/tmp/lfs' 'core.fsmonitor=false'",
            "UV_LINK_MODE": "copy",  # the home and the worktree are separate mounts
            "pnpm_config_store_dir": f"{home}/.pnpm-store",
            **self._tools.variables,
            **variables.passed([*variables.INHERITED, *variables.CERTIFICATES, *listed]),
        }
