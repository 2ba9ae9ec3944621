"""Logs a slow command's output to a file, and reports its progress to whoever waits."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from django.conf import settings

from agents.masking import Masker
from agents.sandbox.process import ANSI_CODE
from agents.text import printable
from devorch.models import Project
from devorch.runtime.masking import masker_of

PROGRESS_SECONDS = 5


class CommandLog:
    def __init__(
        self,
        file: TextIO,
        mask: Masker,
        progress: Callable[[str], None],
        every: float = PROGRESS_SECONDS,
    ) -> None:
        self._file = file
        self._mask = mask
        self._progress, self._every = progress, every
        self._pending = bytearray()  # a secret can be masked only once its line is whole
        self.next_command()

    def next_command(self) -> None:
        """Start the progress report afresh, for the next command."""
        if self._pending:
            self.flush()
        self._latest = "no output yet"
        self._began = self._reported = time.monotonic()

    def add(self, chunk: bytes) -> None:
        lines, newline, rest = chunk.rpartition(b"\n")
        if newline:
            self._pending += lines + newline
            self.flush()
        self._pending += rest

    def flush(self) -> None:
        text = printable(self._mask(ANSI_CODE.sub("", self._pending.decode(errors="replace"))))
        self._pending.clear()
        self._file.write(text)
        self._latest = text.strip().rpartition("\n")[2][:80] or self._latest

    def tick(self) -> None:
        if (now := time.monotonic()) - self._reported >= self._every:
            self._reported = now
            self._progress(f"{now - self._began:.0f} s: {self._latest}")


def log_path(project: Project, verb: str) -> Path:
    return Path(settings.HOME, "logs", f"{verb}-{project.slug}.log")


@contextmanager
def command_log(
    project: Project, verb: str, progress: Callable[[str], None]
) -> Iterator[CommandLog]:
    path, mask = log_path(project, verb), masker_of(project)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", buffering=1, encoding="utf-8") as file:
        log = CommandLog(file, mask, progress)
        try:
            yield log
        finally:
            log.flush()
