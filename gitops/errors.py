class GitError(Exception):
    """A git operation failed. The message is fit to show to a person."""


class PushRejected(GitError):
    """The repository was reached, but it refused the push."""


class BranchMoved(PushRejected):
    """The branch is no longer where we last saw it."""


class ChangeTooLarge(GitError):
    def __init__(self, message: str, excess: list[str]) -> None:
        super().__init__(message)
        self.excess = excess
        """The largest files. Without them, the change would fit."""


class ContentUnavailable(GitError):
    """A submodule or an LFS file that a checkout needs cannot be fetched."""
