"""What a suite run found, and what the proof makes of it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from gitops.stored import Schema

Outcome = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class SuiteRun:
    status: int
    output: str
    seconds: float
    tests: dict[str, Outcome] | None
    """By test id. None where the command wrote no report."""
    killed_for: str = ""
    flaky: list[str] = field(default_factory=list)
    rewritten: list[str] = field(default_factory=list)
    """Tracked files that `setup` changed."""

    def having(self, *outcomes: Outcome) -> list[str]:
        return [test for test, outcome in (self.tests or {}).items() if outcome in outcomes]

    @property
    def green(self) -> bool:
        ran_something = self.tests is None or bool(self.having("passed"))
        return self.status == 0 and ran_something and not self.having("failed")

    @property
    def counts(self) -> dict[str, int] | None:
        return (
            None
            if self.tests is None
            else {str(k): n for k, n in Counter(self.tests.values()).items()}
        )


SUITE_RUN = Schema("suite run", SuiteRun)


@dataclass(frozen=True)
class Proof:
    tree: str
    command: str
    seconds: float
    counts: dict[str, int] | None
    added: list[str]
    lost: dict[str, str]
    """Each test that ran on the base and no longer does, with the cause, such as "gone"."""
    reason: str
    flaky: list[str]
    changed_configuration: list[str]
    changed_tests: list[str]
    unknown: str = ""
    """Why the comparison with the base could not be made, so that a lost test would go unseen."""
    undelivered: list[str] = field(default_factory=list)
    """What the agent changed inside submodules, which the tree cannot hold."""

    @property
    def caution(self) -> str:
        """Why only a person may approve the merge. Empty where a rule may."""
        reasons = {
            "it lost tests": self.lost,
            "its tests could not be compared with the base's": self.unknown,
        }
        return ", and ".join(reason for reason, applies in reasons.items() if applies)

    @property
    def headline(self) -> str:
        if self.counts is None:
            return "exit status 0, with no test report"
        return ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(self.counts.items()))


PROOF = Schema("proof", Proof)


def read_proof(stored: object) -> Proof | None:
    """The proof in a database column that may be empty."""
    return PROOF.from_data(stored) if stored else None


@dataclass(frozen=True)
class Refusal:
    code: Literal[
        "unstorable",
        "no_change",
        "conflict_markers",
        "setup_failed",
        "not_run",
        "killed",
        "no_tests",
        "red",
        "lost_tests",
        "out_of_date",
    ]
    message: str
