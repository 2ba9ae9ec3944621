"""Locks and deletion for the directories that workers share."""

import fcntl
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

FROZEN_SECONDS = 60  # without a sign of life, after which a turn is taken from its holder


@contextmanager
def try_lock(path: Path, patience: float = 0, shared: bool = False) -> Iterator[bool]:
    """Yield whether we got the lock within `patience` seconds. It dies with the process."""
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + patience
    with path.open("a") as file:
        while not (held := _flock(file.fileno(), shared)) and time.monotonic() < deadline:
            time.sleep(0.01)
        yield held


@contextmanager
def breakable_lock(path: Path, patience: float) -> Iterator[None]:
    """A lock that is taken from a frozen holder. Only for work that is safe if two overlap."""
    while True:
        with try_lock(path, patience) as held:
            if held:
                path.touch()
                yield
                return
        break_if_stale(path, patience)


@contextmanager
def turn_at(lock: Path, interrupt: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Wait for a turn at long work. Yields an `interrupt` that also shows its holder is alive."""

    def show_life() -> None:
        lock.touch()
        interrupt()

    while True:
        with try_lock(lock) as held:
            if held:
                show_life()
                yield show_life
                return
        interrupt()
        time.sleep(0.05)
        break_if_stale(lock, FROZEN_SECONDS)


def break_if_stale(lock: Path, seconds: float) -> None:
    """Delete a lock file that its holder has not touched in time, so that others can lock anew."""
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
    """Delete paths, even where a command left folders read-only, as Go's module cache is."""
    paths = (path, *more)
    folders = [each for each in paths if each.is_dir() and not each.is_symlink()]
    for file in set(paths) - set(folders):
        file.unlink(missing_ok=True)
    remove = ["rm", "-rf", *map(str, folders)]
    if folders and subprocess.run(remove, capture_output=True, check=False).returncode:
        subprocess.run(["chmod", "-R", "u+rwX", *folders], capture_output=True, check=False)
        subprocess.run(remove, capture_output=True, check=True)
