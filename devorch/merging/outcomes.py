"""The ways in which a turn in the queue can end. `records.py` says what follows from each."""

from dataclasses import dataclass

from agents.proof.verdict import Proof, Refusal
from devorch.execution.holds import Trouble
from devorch.review.checks import Report


@dataclass(frozen=True)
class Landed:
    commit: str


@dataclass(frozen=True)
class Withdrawn:
    """An approval no longer counts. Whatever replaces it is stored, and the rest start again."""


@dataclass(frozen=True)
class Conflict:
    files: list[str]


@dataclass(frozen=True)
class TargetRewritten:
    """The merge would bring back commits that were dropped from the target."""

    dropped: list[str]


@dataclass(frozen=True)
class NeedsSuite:
    """Suites run in a step of their own, so that they hold up no quick one."""


@dataclass(frozen=True)
class Red:
    evidence: str


@dataclass(frozen=True)
class ChecksRed:
    """A check that the forge requires has failed."""

    reason: str
    report: Report


@dataclass(frozen=True)
class Unknown:
    """Green, but a lost test would go unseen, and no person has accepted that."""

    caution: str
    reason: str


@dataclass(frozen=True)
class Waiting:
    """The forge may take it later."""

    reason: str


@dataclass(frozen=True)
class Retry:
    """This attempt failed, and another may not."""

    error: str
    may_have_landed: bool = False


@dataclass(frozen=True)
class Failed:
    """Nothing is known to be wrong with the work. A person mends the cause and approves again."""

    reason: str


@dataclass(frozen=True)
class TargetRed:
    """It fails just as the target does, so halving its batch would find no culprit."""

    reason: str


@dataclass(frozen=True)
class Interrupted:
    """It has another turn at no cost: the worker is stopping, or it must follow another PR."""


@dataclass(frozen=True)
class Suspect:
    """Something in its batch failed. The batch is halved until the cause stands alone."""


@dataclass(frozen=True)
class Held:
    """The repository is out of reach. The approval stands until it is back."""

    trouble: Trouble
    may_have_landed: bool = True


@dataclass(frozen=True)
class HeadTested:
    """The verdict on a head that a person pushed."""

    verdict: Proof | Refusal


Outcome = (
    Landed
    | Withdrawn
    | Conflict
    | TargetRewritten
    | NeedsSuite
    | Red
    | ChecksRed
    | Unknown
    | Waiting
    | Retry
    | Failed
    | TargetRed
    | Interrupted
    | Suspect
    | Held
    | HeadTested
)
