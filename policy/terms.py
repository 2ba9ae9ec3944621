"""The enums of policy: action types, roles, verdicts and the effects of rules."""

from enum import StrEnum


class ActionType(StrEnum):
    TERMINAL = "terminal"
    GIT_COMMIT = "git_commit"
    GIT_PUSH = "git_push"
    PR_OPEN = "pr_open"
    GIT_MERGE = "git_merge"

    @property
    def required_role(self) -> "Role":
        if self in (ActionType.TERMINAL, ActionType.GIT_COMMIT):
            return Role.DEVELOPER
        return Role.MAINTAINER


class Role(StrEnum):
    VIEWER = "viewer"
    DEVELOPER = "developer"
    MAINTAINER = "maintainer"

    def covers(self, other: "Role") -> bool:
        ladder = list(Role)
        return ladder.index(self) >= ladder.index(other)


class Verdict(StrEnum):
    DENY = "deny"
    REQUIRE_APPROVAL = "require_approval"
    AUTO_APPROVE = "auto_approve"


class Effect(StrEnum):
    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"
