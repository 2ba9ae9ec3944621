class GitError(Exception):
    """A git operation failed. The message is fit to show to a person."""


class PushRejected(GitError):
    """The repository answered, and would not take the push."""


class BranchMoved(PushRejected):
    """The branch is no longer where we last saw it."""


class ChangeTooLarge(GitError):
    def __init__(self, message: str, excess: list[str]) -> None:
        super().__init__(message)
        self.excess = excess
        """The largest files, without which the rest would fit."""


class Unobtainable(GitError):
    """Something that a checkout needs, a submodule or an LFS file, cannot be had."""
