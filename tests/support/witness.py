"""Observes suite runs and pushes from outside devorch."""

import os
from contextlib import suppress


class Witness:
    """Records suite runs. The suite lists its files to a pipe, which a read-only mount allows."""

    def __init__(self, folder):
        folder.mkdir()
        self.path = folder / "runs"
        os.mkfifo(self.path)
        self._pipe = os.open(self.path, os.O_RDWR | os.O_NONBLOCK)
        self._heard = b""

    def close(self):
        os.close(self._pipe)

    def settings(self, test="true"):
        report = f"echo $(git ls-files) >{self.path}"
        return {"test": f"{report}; {test}", "sandbox": {"read": [str(self.path.parent)]}}

    def runs(self):
        """Return the file names of each tree that was tested, in order."""
        with suppress(BlockingIOError):
            self._heard += os.read(self._pipe, 1 << 20)
        return [set(line.split()) for line in self._heard.decode().splitlines()]


def pushes(repo, branch="main"):
    """Return the commits that pushes moved the branch to, oldest first."""
    log = repo.git("reflog", "--format=%H %gs", branch).splitlines()
    return [line.split()[0] for line in reversed(log) if line.endswith(" push")]
