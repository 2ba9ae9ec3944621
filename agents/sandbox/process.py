"""One child process, bounded in time and output."""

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
TICK_SECONDS = 0.1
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
    def __init__(self) -> None:
        self.kept = bytearray()
        self.total = 0

    def add(self, chunk: bytes) -> None:
        self.total += len(chunk)
        self.kept += chunk
        del self.kept[HEAD_BYTES:-TAIL_BYTES]

    def __str__(self) -> str:
        shown = self.kept
        if missing := self.total - len(shown):
            cut = f"\n[… {missing:,} bytes left out …]\n".encode()
            shown = shown[:HEAD_BYTES] + cut + shown[HEAD_BYTES:]
        return printable(ANSI_CODE.sub("", shown.decode(errors="replace")))


def run_process(
    argv: list[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    seconds: float,
    interrupt: Callable[[], None],
    lifeline: bool,
) -> Completed:
    """With `lifeline`, standard input is a pipe that closes only when this process lets go."""
    interrupt()
    output = _HeadAndTail()
    with subprocess.Popen(
        argv,
        cwd=cwd,
        env=env,
        stdin=subprocess.PIPE if lifeline else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        try:
            killed_for = _follow(process, output, seconds, interrupt)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    status = process.returncode if process.returncode >= 0 else 128 - process.returncode
    return Completed(KILLED if killed_for else status, str(output), killed_for)


def _follow(
    process: subprocess.Popen[bytes],
    output: _HeadAndTail,
    seconds: float,
    interrupt: Callable[[], None],
) -> str:
    """Collect output until the process exits. Returns why it must be killed instead, if so."""
    assert process.stdout
    deadline = time.monotonic() + seconds
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while True:
            # A server left in the background holds the pipe open, so its end proves nothing.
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
            interrupt()
