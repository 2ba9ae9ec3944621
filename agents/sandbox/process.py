"""Run one child process, with limits on its time and output."""

import os
import re
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agents.text import printable

HEAD_BYTES, TAIL_BYTES = 4_000, 10_000
OUTPUT_LIMIT = 64_000_000
KILLED = 137
TICK_SECONDS = 0.05
ANSI_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass(frozen=True)
class Completed:
    status: int
    output: str
    killed_for: str = ""

    @property
    def report(self) -> str:
        note = f" (killed: {self.killed_for})" if self.killed_for else ""
        return f"exit {self.status}{note}\n{self.output}".rstrip()


class _HeadAndTail:
    def __init__(self, on_output: Callable[[bytes], None]) -> None:
        self._on_output = on_output
        self.kept = bytearray()
        self.total = 0

    def add(self, chunk: bytes) -> None:
        self._on_output(chunk)
        self.total += len(chunk)
        self.kept += chunk
        del self.kept[HEAD_BYTES:-TAIL_BYTES]

    def __str__(self) -> str:
        shown = self.kept
        if missing := self.total - len(shown):
            cut = f"\n[… {missing:,} bytes left out …]\n".encode()
            shown = shown[:HEAD_BYTES] + cut + shown[HEAD_BYTES:]
        return printable(ANSI_CODE.sub("", shown.decode(errors="replace")))


class _Child:
    """A child process that leads a process group. Closing it kills the whole group."""

    def __init__(
        self,
        argv: list[str],
        cwd: Path,
        env: Mapping[str, str],
        piped: bool,
        inherited: tuple[int, ...] = (),
    ) -> None:
        self._process = subprocess.Popen(
            argv,
            bufsize=0,
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE if piped else None,
            stdout=subprocess.PIPE if piped else None,
            stderr=subprocess.STDOUT if piped else None,
            start_new_session=True,
            pass_fds=inherited,
        )
        self.pid = self._process.pid

    def _completed(self, output: str, killed_for: str) -> Completed:
        code = self._process.returncode
        status = KILLED if killed_for else code if code >= 0 else 128 - code
        return Completed(status, output, killed_for)

    def close(self) -> None:
        with self._process, suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)


class Attached(_Child):
    """A child process that uses this process's standard streams."""

    def __init__(self, argv: list[str], cwd: Path, env: Mapping[str, str]) -> None:
        super().__init__(argv, cwd, env, piped=False)

    def finish(self, exceeded: Callable[[], str]) -> Completed:
        while not (killed_for := exceeded()):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(TICK_SECONDS)
                break
        return self._completed("", killed_for)


class Shell(_Child):
    """A started shell that waits for its command on standard input.

    That pipe is kept open, so that the shell can tell from its closing that the worker has died.
    """

    def __init__(
        self, argv: list[str], cwd: Path, env: Mapping[str, str], inherited: tuple[int, ...] = ()
    ) -> None:
        super().__init__(argv, cwd, env, piped=True, inherited=inherited)

    def send(self, *texts: str) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # it failed to start, and its output says why
            self._process.stdin.write(
                "".join(f"{text}\0" for text in texts).encode(errors="replace")
            )

    def finish(
        self,
        seconds: float,
        interrupt: Callable[[], None],
        exceeded: Callable[[], str] = lambda: "",
        on_output: Callable[[bytes], None] = lambda _: None,
    ) -> Completed:
        """Wait for the command to end. Kill it as soon as `exceeded` returns a reason."""
        output = _HeadAndTail(on_output)
        killed_for = _follow(self._process, output, seconds, interrupt, exceeded)
        return self._completed(str(output), killed_for)


def _follow(
    process: subprocess.Popen[bytes],
    output: _HeadAndTail,
    seconds: float,
    interrupt: Callable[[], None],
    exceeded: Callable[[], str],
) -> str:
    """Collect output until the process exits. Return a reason if it must be killed instead."""
    assert process.stdout
    deadline = time.monotonic() + seconds
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while True:
            # A background server can keep the pipe open, so wait for the exit and not for EOF.
            exited = process.poll() is not None
            if not selector.get_map():
                with suppress(subprocess.TimeoutExpired):
                    process.wait(TICK_SECONDS)
                    return ""
            elif selector.select(0 if exited else TICK_SECONDS):
                if chunk := os.read(process.stdout.fileno(), 1 << 16):
                    output.add(chunk)
                else:
                    selector.unregister(process.stdout)
            elif exited:
                return ""
            if output.total > OUTPUT_LIMIT:
                return f"it printed more than {OUTPUT_LIMIT // 1_000_000} MB"
            if time.monotonic() > deadline:
                return f"it was still running after {seconds:g} seconds"
            if reason := exceeded():
                return reason
            asked = time.monotonic()
            interrupt()
            deadline += time.monotonic() - asked  # it may have waited for the database
