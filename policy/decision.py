"""Decide on one proposed action, from the user's role, the autonomy setting and the rules."""

from collections.abc import Iterable
from dataclasses import dataclass

from policy.patterns import matches_branch, may_mean_branch
from policy.rules import Rule
from policy.shell import CommandLine, analyse
from policy.terms import ActionType, Effect, Role, Verdict

ALWAYS_PROTECTED = (
    *("main", "master", "trunk", "dev", "develop", "qa", "rc", "staging", "production", "stable"),
    *("release", "release/*", "release-*"),
)


@dataclass(frozen=True)
class Request:
    action: ActionType
    command: str = ""
    branch: str = ""
    """The branch that would move. For a PR or a merge, this is its target."""
    caution: str = ""
    """Why a person must approve this action whatever the settings say, such as lost tests."""


@dataclass(frozen=True)
class Grants:
    """What an agent may do: the role of the user who started it, and the project's settings."""

    role: Role | None
    autonomy: Verdict | None = None
    rules: tuple[Rule, ...] = ()
    protected: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    reason: str


def is_protected(branch: str, patterns: Iterable[str] = ()) -> bool:
    always = any(matches_branch(pattern, branch) for pattern in ALWAYS_PROTECTED)
    return always or any(may_mean_branch(pattern, branch) for pattern in patterns)


def decide(request: Request, grants: Grants) -> Ruling:
    """Return the verdict on a request. A merge into a protected branch is never auto-approved."""
    rules = _ApplicableRules(request, grants.rules)
    protected = is_protected(request.branch, grants.protected)
    needed = request.action.required_role

    if grants.role is None or not grants.role.covers(needed):
        has = f"is a {grants.role}" if grants.role else "is not a member"
        return Ruling(
            Verdict.DENY, f"it needs a {needed}, and the user who started the agent {has}"
        )
    if grants.autonomy is Verdict.DENY:
        return Ruling(Verdict.DENY, f"{request.action} autonomy is deny")
    if rule := rules.matching(Effect.DENY):
        return Ruling(Verdict.DENY, str(rule))
    if request.action is ActionType.GIT_PUSH and protected:
        return Ruling(Verdict.DENY, f"{request.branch} is a protected branch")

    if request.action is ActionType.GIT_MERGE and protected:
        return Ruling(Verdict.REQUIRE_APPROVAL, f"{request.branch} is a protected branch")
    if rule := rules.unreadable:
        return Ruling(Verdict.REQUIRE_APPROVAL, f"a setting must be fixed: {rule.problem}")
    if request.caution:
        return Ruling(Verdict.REQUIRE_APPROVAL, request.caution)
    if rule := rules.matching(Effect.ASK) or _guard_of_target(request, grants.rules):
        return Ruling(Verdict.REQUIRE_APPROVAL, str(rule))
    if rule := rules.undecidable():
        return Ruling(Verdict.REQUIRE_APPROVAL, f"it cannot be checked against the {rule}")

    if grants.autonomy is Verdict.AUTO_APPROVE:
        return Ruling(Verdict.AUTO_APPROVE, f"{request.action} autonomy")
    if allowing := rules.allowing():
        return Ruling(Verdict.AUTO_APPROVE, ", ".join(map(str, allowing)))
    return Ruling(Verdict.REQUIRE_APPROVAL, "no autonomy or rule allows it")


def _guard_of_target(request: Request, rules: Iterable[Rule]) -> Rule | None:
    """For a merge, return any ask or deny `GitPush` rule that names its target branch."""
    if request.action is not ActionType.GIT_MERGE:
        return None
    guards = (r for r in rules if r.action is ActionType.GIT_PUSH and r.effect is not Effect.ALLOW)
    named = (rule for rule in guards if rule.words not in ((), ("*",)))
    return next((rule for rule in named if rule.matches_branch(request.branch)), None)


class _ApplicableRules:
    def __init__(self, request: Request, rules: Iterable[Rule]) -> None:
        self.branch = request.branch
        rules = [rule for rule in rules if rule.action is request.action]
        self.rules = [rule for rule in rules if not rule.problem]
        self.unreadable = next((rule for rule in rules if rule.problem), None)
        self.line: CommandLine | None = None
        if self.rules and request.action is ActionType.TERMINAL:
            self.line = analyse(request.command)

    def matching(self, effect: Effect) -> Rule | None:
        return next((r for r in self.rules if r.effect is effect and self._matches(r)), None)

    def _matches(self, rule: Rule) -> bool:
        if self.line is None:
            return rule.matches_branch(self.branch)
        return not rule.words or any(rule.names(program) for program in self.line.programs)

    def undecidable(self) -> Rule | None:
        """Return a deny or ask rule that the command might match after shell expansion."""
        if self.line is None:
            return None
        for rule in self.rules:
            unknown = self.line.malformed or None in map(rule.names, self.line.programs)
            if unknown and rule.effect is not Effect.ALLOW:
                return rule
        return None

    def allowing(self) -> list[Rule]:
        allows = [rule for rule in self.rules if rule.effect is Effect.ALLOW]
        if self.line is None:
            return [rule for rule in allows if rule.matches_branch(self.branch)][:1]
        if self.line.has_side_effects or self.line.malformed:
            return [rule for rule in allows if not rule.words][:1]
        parts = [part for part in self.line.parts if part[:1] != ("cd",)]
        if not all(any(rule.covers(part) for rule in allows) for part in parts):
            return []
        return [rule for rule in allows if any(map(rule.covers, parts))]
