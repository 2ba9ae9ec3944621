"""Decide whether an action is denied, needs approval or goes ahead. Start at `decide`."""

from policy.decision import Decision, Grants, Request, decide, is_protected
from policy.rules import InvalidRule, Rule
from policy.terms import ActionType, Effect, Role, Verdict

__all__ = [
    "ActionType",
    "Decision",
    "Effect",
    "Grants",
    "InvalidRule",
    "Request",
    "Role",
    "Rule",
    "Verdict",
    "decide",
    "is_protected",
]
