"""How a model call fails, sorted by what can be done about it."""

from agents.budget import Bill


class ModelFailure(Exception):
    def __init__(self, message: str, bill: Bill | None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.bill = bill
        """None where the call may have been billed, and nobody knows for how much."""
        self.retry_after = retry_after
        self.model = ""
        """The one that was called, which need not be the run's own."""


class Outage(ModelFailure):
    """Overload, a rate limit, a cut stream: try again later."""


class Throttled(Outage):
    """A rate limit or overload, by which the server turns a call away."""


class NoAccess(ModelFailure):
    """A bad key, spent credit, an account on hold: no retry and no other task would fare better."""


class OutOfCredit(NoAccess):
    """The API says so outright. What is left may still pay for a tiny call."""


class UnknownModel(NoAccess):
    pass


class PromptTooLong(ModelFailure):
    pass


class RequestRejected(ModelFailure):
    """The API will not take this conversation, though it may take another."""
