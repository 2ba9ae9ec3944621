"""Locks and deletion for the directories that workers share."""

import fcntl
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def try_lock(path: Path, patience: float = 0) -> Iterator[bool]:
    """Yield whether we got the lock within `patience` seconds. It dies with the process."""
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + patience
    with path.open("a") as file:
        while not (held := _flock(file.fileno())) and time.monotonic() < deadline:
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


def break_if_stale(lock: Path, seconds: float) -> None:
    """Delete a lock file that its holder has not touched in time, so that others can lock anew."""
    with suppress(FileNotFoundError):
        if time.time() - lock.stat().st_mtime >= seconds:
            lock.unlink()


def _flock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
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
