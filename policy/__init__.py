"""Decide whether an action is denied, needs approval or goes ahead. Start at `decide`."""

from policy.decision import Grants, Request, Ruling, decide, is_protected
from policy.rules import InvalidRule, Rule
from policy.terms import ActionType, Effect, Role, Verdict

__all__ = [
    "ActionType",
    "Effect",
    "Grants",
    "InvalidRule",
    "Request",
    "Role",
    "Rule",
    "Ruling",
    "Verdict",
    "decide",
    "is_protected",
]
