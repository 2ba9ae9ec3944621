"""A PR in a stack is a draft. A hidden mark in its description says whether devorch made it one.

The mark is on the forge, and not in a row, so that a crash cannot part it from the draft.
"""

from typing import Any

from gitops.inert import GAP
from gitops.providers import Pull

OURS = "<!-- devorch draft -->"
LIFTED = "<!-- devorch draft lifted -->"  # by a person, whose choice stands from then on
LONGEST_BODY = 64_000


def _mark_in(found: dict[str, Any]) -> str:
    marks = (line.strip() for line in reversed((found.get("body") or "").splitlines()))
    return next((mark for mark in marks if mark in (OURS, LIFTED)), "")


def was_lifted(found: dict[str, Any]) -> bool:
    return _mark_in(found) == OURS and not found.get("draft")


def state_for(pull: Pull, found: dict[str, Any]) -> tuple[str, bool]:
    """Return the mark for an open PR's description, and whether the PR is to be a draft."""
    mark, is_draft = _mark_in(found), bool(found.get("draft"))
    if not pull.parents:
        return "", is_draft and mark != OURS
    if mark:
        return mark if is_draft else LIFTED, is_draft
    return "" if is_draft else OURS, True


def body_of(pull: Pull, mark: str) -> str:
    body = pull.body[:LONGEST_BODY].replace("<!-- devorch", f"<!--{GAP} devorch")  # not a mark
    if not pull.parents:
        return body
    parents = ", ".join(f"#{number}" for number in pull.parents)
    return f"It builds on {parents}, which must merge first.\n\n{body}\n\n{mark}"
