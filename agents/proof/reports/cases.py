"""What the reader of each format of report yields."""

from dataclasses import dataclass

from agents.proof.causes import Cause, cause_in, lacking_in
from agents.proof.verdict import Outcome

NOT_LOADED = "a test file could not be loaded"
STOPPED = "the suite stopped before it had run every test"
LONGEST_MESSAGE = 20_000  # characters of a failure's text that are searched for its cause


@dataclass(slots=True)
class Case:
    test: str
    outcome: Outcome
    file: str = ""
    was_retried: bool = False
    is_unique: bool = False
    """Whether the language allows only one test of this id, so that a second is a retry."""
    cause: Cause = "other"
    lacks: str = ""
    """The module or fixture for lack of which it failed."""
    gap: str = ""
    """Why this failure means that other tests did not run."""

    def explained_by(self, *messages: str) -> "Case":
        if self.outcome == "failed":
            texts = [message[-LONGEST_MESSAGE:] for message in messages]
            self.cause, self.lacks = cause_in(*texts), lacking_in(*texts)
        return self
