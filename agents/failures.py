"""The ways in which a model call can fail, grouped by what can be done about them."""

from agents.budget import Bill


class ModelFailure(Exception):
    def __init__(self, message: str, bill: Bill | None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.bill = bill
        """What the failed call cost, or None if it may have been billed for an unknown amount."""
        self.retry_after = retry_after
        self.model = ""
        """The model that was called, which need not be the run's model."""


class Outage(ModelFailure):
    """A temporary failure that is worth retrying later, such as overload or a cut stream."""


class Throttled(Outage):
    """The server declined the call because of a rate limit or overload."""


class NoAccess(ModelFailure):
    """The key, credit or account is unusable, so retries and other tasks would fail too."""


class OutOfCredit(NoAccess):
    """The API says explicitly that the account's credit has run out."""


class UnknownModel(NoAccess):
    pass


class ModelUnfit(ModelFailure):
    """The model cannot do any task as its server is set up, though a tiny call would succeed."""


class PromptTooLong(ModelFailure):
    pass


class RequestRejected(ModelFailure):
    """The API rejects this conversation, though it may accept others."""
