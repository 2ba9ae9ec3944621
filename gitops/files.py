"""File locks, and deletion, for the directories that workers share."""

import fcntl
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

FROZEN_SECONDS = 60  # a lock is broken after this long without a heartbeat


@contextmanager
def try_lock(path: Path, patience: float = 0, shared: bool = False) -> Iterator[bool]:
    """Try for `patience` seconds to lock a file for the block. Yield whether that succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + patience
    with path.open("a") as file:
        while not (is_locked := _flock(file.fileno(), shared)) and time.monotonic() < deadline:
            time.sleep(0.01)
        yield is_locked


@contextmanager
def breakable_lock(path: Path, patience: float) -> Iterator[None]:
    """Take a lock, breaking it after `patience` seconds. Use only if two holders do no harm."""
    while True:
        with try_lock(path, patience) as is_locked:
            if is_locked:
                path.touch()
                yield
                return
        break_if_stale(path, patience)


@contextmanager
def heartbeat_lock(lock: Path, interrupt: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Hold a lock during long work. Yield a function that keeps it alive and calls `interrupt`."""

    def heartbeat() -> None:
        lock.touch()
        interrupt()

    while True:
        with try_lock(lock) as is_locked:
            if is_locked:
                heartbeat()
                yield heartbeat
                return
        interrupt()
        time.sleep(0.05)
        break_if_stale(lock, FROZEN_SECONDS)


def break_if_stale(lock: Path, seconds: float) -> None:
    """Delete a lock file that has not been touched for `seconds`, so that others can lock."""
    with suppress(FileNotFoundError):
        if time.time() - lock.stat().st_mtime >= seconds:
            lock.unlink()


def _flock(descriptor: int, shared: bool) -> bool:
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def remove_tree(path: Path, *more: Path) -> None:
    """Delete files and folders, including read-only folders such as Go's module cache."""
    paths = (path, *more)
    folders = [each for each in paths if each.is_dir() and not each.is_symlink()]
    for file in set(paths) - set(folders):
        file.unlink(missing_ok=True)
    remove = ["rm", "-rf", *map(str, folders)]
    if folders and subprocess.run(remove, capture_output=True, check=False).returncode:
        subprocess.run(["chmod", "-R", "u+rwX", *folders], capture_output=True, check=False)
        subprocess.run(remove, capture_output=True, check=True)
