"""Limits on a command's memory, processes and disk, and the monitor that enforces them.

Usage is polled, because the kernel's limits do not fit: a cgroup needs privileges, a limit on
address space breaks Node, Go and the JVM, and root is exempt from the limit on processes.
"""

import os
import platform
import re
import shutil
import stat
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from agents.text import first_few, printable

MB = 1024**2
PROC = Path("/proc")
POLL_SECONDS = 0.05
DYING_SECONDS = 5
NUMBERS = re.compile(r"^(\w+):\s+(\d+)", re.MULTILINE)
SPARE_PROCESSES = 64  # so that the monitor sees the limit exceeded before forks fail


@dataclass(frozen=True)
class Limits:
    memory_mb: int = 4096
    processes: int = 1024
    """The most processes and threads that a command may have at once."""
    free_disk_mb: int = 512
    """Disk space that a command must leave free, for the database and for other tasks."""

    @property
    def tmp_mb(self) -> int:
        return max(self.memory_mb // 2, 1)

    @property
    def shm_mb(self) -> int:
        return max(self.memory_mb // 4, 1)

    @property
    def ulimit(self) -> str:
        """Return a `ulimit` command that caps processes, since polling is too slow to do so alone.

        Returns "" before Linux 5.14, where the cap would count processes outside the sandbox too.
        """
        if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < (5, 14):
            return ""
        return f"ulimit -u {self.processes + SPARE_PROCESSES} 2>/dev/null"


class ResourceMonitor:
    """Polls one command's use of memory, processes and disk."""

    def __init__(self, limits: Limits, pid: int, confined: bool, folders: tuple[Path, ...]) -> None:
        self._limits = limits
        self._pid = pid
        self._confined = confined
        self._own_proc: Path | None = None
        self._init: psutil.Process | None = None  # the sandbox's PID 1, which exits last
        self._disk = Disk(folders, limits.free_disk_mb * MB)
        self._next_poll = time.monotonic() + POLL_SECONDS

    def exceeded(self) -> str:
        """Return which limit the command has exceeded, or "" if it is within them all."""
        if time.monotonic() < self._next_poll:
            return ""
        self._next_poll = time.monotonic() + POLL_SECONDS
        limits, processes = self._limits, self._processes()
        too_many = f"it had more than {limits.processes:,} processes and threads (limits.processes)"
        if len(processes) > limits.processes:  # first, since a fork bomb starves this thread
            return too_many
        status = _totals(processes, "status")
        if status["Threads"] > limits.processes:
            return too_many
        if self._is_over_memory(processes, status):
            return f"it used more than {limits.memory_mb:,} MB of memory (limits.memory_mb)"
        if self._disk.is_short() and (
            self._disk.is_short(of_reserve=0.5)  # the count of bytes misses `fallocate`
            or _totals(processes, "io")["write_bytes"] > self._disk.notable
        ):
            return self._disk.message
        return ""

    def free_the_disk(self) -> str:
        """If the finished command filled the disk, free space and return a message about it."""
        if self._disk.is_short():
            self._await_end()
        return self._disk.recover()

    def _await_end(self) -> None:
        """Wait for the killed processes to exit, since a file that is open frees no space."""
        deadline = time.monotonic() + DYING_SECONDS
        with suppress(psutil.Error):
            while self._init and self._init.status() != psutil.STATUS_ZOMBIE:
                if time.monotonic() > deadline:
                    return
                time.sleep(0.01)

    def _is_over_memory(self, processes: list[Path], status: Counter[str]) -> bool:
        allowed_kb = self._limits.memory_mb * 1024
        if status["RssAnon"] + status["RssShmem"] + status["VmSwap"] <= allowed_kb:
            return False
        # That sum counts a page once for each process that shares it. PSS is slow, but exact.
        exact = _totals(processes, "smaps_rollup")
        return exact["Pss"] - exact["Pss_File"] + exact["SwapPss"] > allowed_kb

    def _processes(self) -> list[Path]:
        with suppress(OSError, psutil.Error):  # it has just ended
            if not self._confined:
                children = psutil.Process(self._pid).children(recursive=True)
                return [PROC / str(pid) for pid in (self._pid, *(c.pid for c in children))]
            if proc := self._own_proc or self._find_own_proc():
                self._own_proc = proc
                return [folder for folder in proc.iterdir() if folder.name.isdigit()]
        return []

    def _find_own_proc(self) -> Path | None:
        """Return the sandbox's /proc, which lists only the sandbox's processes."""
        for init in _children_of(self._pid):
            proc = PROC / str(init.pid) / "root/proc"
            if (proc / "1").stat().st_dev != PROC.stat().st_dev:  # ours, until the sandbox is built
                self._init = init
                return proc
        return None


class Disk:
    """Tracks the free space where a command writes, compared with when the command started."""

    def __init__(self, folders: tuple[Path, ...], reserve: int) -> None:
        self._folders = folders
        self._reserve = reserve
        self._began = time.time() - 0.01  # files are stamped by a coarser clock
        self._free_before = self._free()
        self.notable = max(reserve // 64, MB)
        self.message = f"it was filling the disk, where {reserve // MB:,} MB must stay free"

    def is_short(self, of_reserve: float = 1) -> bool:
        """Return whether free space is below the reserve, and has fallen during the command.

        If low space alone counted, no command could run to make room.
        """
        return self._free() < min(self._reserve * of_reserve, self._free_before - self.notable)

    def recover(self) -> str:
        """Remove the largest files that the command wrote, until the reserve is free again."""
        if not self.is_short():
            return ""
        written = sorted(self._written(), reverse=True)
        if sum(size for size, _ in written) < self.notable:
            return ""  # something else took the space
        removed = []
        for size, file in written:
            if size < MB or not self.is_short():
                break
            with suppress(OSError):
                file.unlink()
                removed.append(printable(os.path.relpath(file, self._folders[0])))
        if not removed:
            return f"{self.message}. Remove the files that it wrote"
        return f"{self.message}. Removed to make room: {first_few(removed)}"

    def _free(self) -> int:
        return shutil.disk_usage(self._folders[0]).free

    def _written(self) -> Iterator[tuple[int, Path]]:
        for folder in self._folders:
            for parent, _, names in os.walk(folder):
                for file in (Path(parent, name) for name in names):
                    with suppress(OSError):
                        details = file.lstat()
                        if stat.S_ISREG(details.st_mode) and details.st_ctime >= self._began:
                            yield details.st_blocks * 512, file


def _children_of(pid: int) -> list[psutil.Process]:
    """Return a process's children. psutil would scan all processes, which is too slow."""
    listing = PROC / f"{pid}/task/{pid}/children"
    if not listing.exists():  # a kernel can be built without it
        return psutil.Process(pid).children()
    return [psutil.Process(int(child)) for child in listing.read_text().split()]


def _totals(processes: list[Path], file: str) -> Counter[str]:
    totals: Counter[str] = Counter()
    for process in processes:
        with suppress(OSError):  # it has just ended
            for name, number in NUMBERS.findall((process / file).read_text(errors="replace")):
                totals[name] += int(number)
    return totals
