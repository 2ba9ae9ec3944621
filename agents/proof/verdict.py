"""The results of proving: a suite run, a proof and a refusal."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal

from agents.proof.causes import Cause
from agents.proof.findings import Finding, urgent_first
from agents.sandbox import SERVICES_FAILED
from agents.text import clip
from gitops.stored import Schema

Outcome = Literal["passed", "failed", "skipped"]
WHOLE_SUITE = "(the whole suite)"


@dataclass(frozen=True)
class Coverage:
    missed: dict[str, list[int]] = field(default_factory=dict)
    """For each tracked file that the report measures, the lines that no test ran."""
    problem: str = ""
    """Why the report could not be used. Completes the sentence "The report …"."""


@dataclass(frozen=True)
class SuiteRun:
    """The result of running the suite, a check or an acceptance command once."""

    status: int
    output: str
    seconds: float
    tests: dict[str, Outcome] | None
    """The outcome of each test, by id. None if the command wrote no report."""
    killed_for: str = ""
    flaky: list[str] = field(default_factory=list)
    rewritten: list[str] = field(default_factory=list)
    """Tracked files that `setup` changed."""
    failed_before: list[str] = field(default_factory=list)
    """Tests that failed in earlier attempts."""
    causes: dict[str, Cause] = field(default_factory=dict)
    """The cause of each failure, by test id."""
    coverage: Coverage | None = None
    refused: list[str] = field(default_factory=list)
    """Hosts that the proxy refused during `setup`."""
    files: dict[str, list[str]] = field(default_factory=dict)
    """The tests in each tracked file, where the report says which file a test is in."""
    lacking: dict[str, str] = field(default_factory=dict)
    """The module or fixture for lack of which a test failed, by test id."""
    gap: str = ""
    """Why the runner left some tests out, if its report says so."""
    report_problem: str = ""
    """Why a report could not be used. Completes the sentence "The report …"."""

    def with_outcome(self, *outcomes: Outcome) -> list[str]:
        return [test for test, outcome in (self.tests or {}).items() if outcome in outcomes]

    def lacked_services(self, services: str) -> bool:
        return bool(services) and self.status == SERVICES_FAILED and self.tests is None

    def tail(self, limit: int) -> str:
        if not self.output.strip():
            return ""
        return f"\n\nThe output ends:\n{clip(self.output, limit, head=0)}"

    @property
    def ending(self) -> str:
        return self.killed_for or f"exit status {self.status}"

    @property
    def green(self) -> bool:
        ran_something = self.tests is None or bool(self.with_outcome("passed"))
        has_failed = self.status != 0 or self.report_problem or self.with_outcome("failed")
        return ran_something and not has_failed

    @property
    def counts(self) -> dict[str, int] | None:
        if self.tests is None:
            return None
        return {str(outcome): n for outcome, n in Counter(self.tests.values()).items()}


SUITE_RUN = Schema("suite run", SuiteRun)


@dataclass(frozen=True)
class Mutant:
    """One line of a file, changed on purpose to see whether a test notices."""

    path: str
    line: int
    before: str
    after: str


@dataclass(frozen=True)
class Proof:
    """The evidence that a tree passed. People read its `findings`, and code reads the rest."""

    tree: str
    command: str
    counts: dict[str, int] | None = None
    """The number of tests with each outcome, or None if the suite wrote no report."""
    added: list[str] = field(default_factory=list)
    """The tests that the base did not have."""
    lost: dict[str, str] = field(default_factory=dict)
    """Each test that ran on the base and no longer does, with the cause, such as "gone"."""
    reason: str = ""
    undelivered: list[str] = field(default_factory=list)
    """Paths that the agent changed inside submodules, which the tree cannot include."""
    findings: list[Finding] = field(default_factory=list)
    """All the findings, with those that need a person first."""
    uncovered: dict[str, list[int]] = field(default_factory=dict)
    """The changed lines that no test ran, by path."""
    survivors: list[Mutant] = field(default_factory=list)
    """The mutants that the changed tests did not notice."""

    def with_findings(self, *findings: Finding) -> "Proof":
        return replace(self, findings=urgent_first([*self.findings, *findings]))

    @property
    def caution(self) -> str:
        """Return why only a person may approve the merge, or "" if a rule may approve it."""
        return ", and ".join(f.approval_reason for f in self.findings if f.needs_person)

    @property
    def status_line(self) -> str:
        """Summarize the proof in one line, for a commit status on a forge."""
        open_points = [f"{f.title}: {f.verdict}" for f in self.findings if f.needs_person]
        return "; ".join([*open_points, self.headline])

    @property
    def headline(self) -> str:
        if self.counts is None:
            is_red = any((f.name, f.verdict) == ("suite", "unknown") for f in self.findings)
            return f"{'red' if is_red else 'exit status 0'}, with no test report"
        return ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(self.counts.items()))


PROOF = Schema("proof", Proof)


def read_proof(stored: object) -> Proof | None:
    """Return the proof that is stored in a database column, or None if the column is empty."""
    return PROOF.from_data(stored) if stored else None


@dataclass(frozen=True)
class Refusal:
    """Why a tree was not accepted, with a message for the agent."""

    code: Literal[
        "unstorable",
        "no_change",
        "secrets",
        "conflict_markers",
        "setup_failed",
        "not_run",
        "killed",
        "no_tests",
        "red",
        "lost_tests",
        "changed_expectations",
        "no_new_test",
        "out_of_date",
        "check_failed",
        "acceptance_failed",
        "base_red",
        "review",
        "task_changed",
        "flaky",
    ]
    message: str


@dataclass(frozen=True)
class BaseRed(Refusal):
    """A refusal whose only cause is failures that the base has too."""

    failures: list[str]
    otherwise: Proof
    """The rest of the evidence. It is not a valid proof, so never deliver a tree with it."""
