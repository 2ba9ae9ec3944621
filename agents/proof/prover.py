"""Run each kind of evidence on a tree, and return a proof or a refusal."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from agents.masking import Masker
from agents.proof.base import Base
from agents.proof.candidate import Candidate
from agents.proof.evidence import (
    acceptance,
    checks,
    conflict_markers,
    coverage,
    faked_commands,
    lost_tests,
    mutants,
    new_tests,
    old_expectations,
    refused_hosts,
    secrets,
    sensitive_files,
    setup_output,
    silencing,
    suite,
)
from agents.proof.incoming import Incoming
from agents.proof.runs import GreenCache, SuiteRunner
from agents.proof.verdict import BaseRed, Proof, Refusal
from agents.recipe import Recipe, SetupFailed
from gitops import lfs
from gitops.workspace import Workspace

Evidence = Callable[[Candidate, Proof], Proof | Refusal]

# The cheap kinds come first, and the first refusal ends the proof.
FOR_A_TASK: Sequence[Evidence] = (
    secrets.examine,
    conflict_markers.examine,
    checks.examine,
    acceptance.examine,
    suite.examine,
    setup_output.examine,
    refused_hosts.examine,
    lost_tests.examine,
    old_expectations.examine,
    new_tests.examine,
    faked_commands.examine,
    coverage.examine,
    silencing.examine,
    sensitive_files.examine,
    mutants.examine,
)
FOR_A_MERGE: Sequence[Evidence] = (
    conflict_markers.examine,
    checks.examine,
    acceptance.examine_merged,
    suite.examine,
    setup_output.examine,
    lost_tests.examine,
)


@dataclass
class Prover:
    workspace: Workspace
    recipe: Recipe
    cache: GreenCache
    suite_slot: Callable[[], AbstractContextManager[None]]
    interrupt: Callable[[], None]
    _baselines: dict[str, Base] = field(default_factory=dict)
    mask: Masker = field(default_factory=Masker)
    trusted: str = ""
    """The base branch's commit, if trees are compared with another commit, as in a stack."""

    def prove(
        self,
        tree: str,
        base: str,
        reason: str = "",
        *,
        acceptance: str | Sequence[str] = "",
        evidence: Sequence[Evidence] = FOR_A_TASK,
        brings_in: str = "",
        allow_lost_tests: bool = False,
    ) -> Proof | Refusal:
        """Examine `tree` against the commit `base`, and return a proof or the first refusal.

        `reason` is the author's explanation, without which lost or changed tests are refused.
        `brings_in` is the tip of a branch that the tree merges into the base.
        """
        baseline = self.base(base)
        commands = [acceptance] if isinstance(acceptance, str) else acceptance
        acceptances = list(dict.fromkeys(filter(None, commands)))

        def judge() -> Proof | Refusal:
            candidate = Candidate(self.runs, tree, baseline, reason, acceptances, mask=self.mask)
            candidate.allow_lost_tests = allow_lost_tests
            if brings_in:
                candidate.incoming = Incoming(baseline, brings_in)
            return _examine(candidate, evidence)

        try:
            verdict = judge()
            # If the base's failure was flaky, the failure belongs to this tree after all.
            while isinstance(verdict, BaseRed) and baseline.test_again():
                verdict = judge()
        except SetupFailed as error:
            return Refusal("setup_failed", f"On a clean checkout: {error}\n{error.output}")
        return verdict

    def base(self, commit: str) -> Base:
        if commit not in self._baselines:
            lfs.fetch(self.workspace, commit)
            self._baselines[commit] = Base(self.runs, commit, self.trusted)
        return self._baselines[commit]

    def is_proven(self, tree: str, acceptance: str = "") -> bool:
        """Return whether the cache shows the suite, checks and `acceptance` passing on `tree`."""
        commands = [self.recipe.test, acceptance] if acceptance else [self.recipe.test]
        tests = (self.runs.recall(command, tree) for command in commands)
        checked = (self.runs.recall(command, tree) for _, command in self.recipe.checks)
        return all(run and run.green for run in tests) and all(
            check and check.status == 0 for check in checked
        )

    @property
    def runs(self) -> SuiteRunner:
        return SuiteRunner(self.workspace, self.recipe, self.cache, self.suite_slot, self.interrupt)


def _examine(candidate: Candidate, evidence: Sequence[Evidence]) -> Proof | Refusal:
    proof = Proof(candidate.tree, candidate.recipe.test)
    for examine in evidence:
        verdict = examine(candidate, proof)
        if isinstance(verdict, Refusal):
            return verdict
        proof = verdict
    if failures := list(candidate.obstacles):
        reports = "\n\n".join(dict.fromkeys(candidate.obstacles.values()))
        return BaseRed("base_red", reports, failures, proof)
    return proof
