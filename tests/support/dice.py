"""Chance for a suite: it reads its luck from a pipe, its only way to differ between runs."""

import os


class Dice:
    ALWAYS_LUCKY = "." * 500

    def __init__(self, folder):
        folder.mkdir()
        self.path = folder / "throws"
        os.mkfifo(self.path)
        self._pipe = os.open(self.path, os.O_RDWR)
        self.throw = f"read -n1 luck <{self.path}"
        """A command that sets $luck to the next throw."""
        self.settings = {"sandbox": {"read": [str(folder)]}}

    def load(self, throws):
        """One character each. After these, every throw is a full stop."""
        os.write(self._pipe, (throws + self.ALWAYS_LUCKY).encode())

    def close(self):
        os.close(self._pipe)
