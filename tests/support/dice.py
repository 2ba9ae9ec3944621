"""Scripted flakiness: a suite reads from a named pipe whether this run passes or fails."""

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
        """Queue the throws, one character each. Every later throw is "."."""
        os.write(self._pipe, (throws + self.ALWAYS_LUCKY).encode())

    def close(self):
        os.close(self._pipe)
