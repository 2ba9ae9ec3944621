"""devorch's section of a PR's description. All other text there is people's, and stays.

The section also has a hidden mark that says whether devorch made the PR a draft. The mark is on the
forge, and not in a row, so that a crash cannot part it from the draft.
"""

import hashlib
import re
from difflib import SequenceMatcher
from typing import Any

from gitops.inert import without_marks
from gitops.providers import Pull

OURS = "<!-- devorch draft -->"
LIFTED = "<!-- devorch draft lifted -->"  # by a person, whose choice stands from then on
BEGIN = "<!-- devorch begin {digest}: it rewrites this section, so write above or below it -->"
END = "<!-- devorch end -->"
SECTION = re.compile(
    rf"<!-- devorch begin (\w+)[^>]*-->((?:(?!<!-- devorch begin ).)*?){END}", re.DOTALL
)
ANY_MARK = re.compile(r"<!-- devorch [^>]*-->|^It builds on #.*must merge first\.$", re.MULTILINE)
LONGEST_BODY = 65_000


def _mark_in(found: dict[str, Any]) -> str:
    marks = (line.strip() for line in reversed((found.get("body") or "").splitlines()))
    return next((mark for mark in marks if mark in (OURS, LIFTED)), "")


def was_lifted(found: dict[str, Any]) -> bool:
    return _mark_in(found) == OURS and not found.get("draft")


def is_a_persons_draft(found: dict[str, Any]) -> bool:
    return bool(found.get("draft")) and _mark_in(found) != OURS


def draft_state(pull: Pull, found: dict[str, Any]) -> tuple[str, bool]:
    """Return the mark for an open PR's description, and whether the PR is to be a draft."""
    mark, is_draft = _mark_in(found), bool(found.get("draft"))
    if not pull.parents:
        return "", is_a_persons_draft(found)
    if mark:
        return mark if is_draft else LIFTED, is_draft
    return "" if is_draft else OURS, True


def body_of(pull: Pull, mark: str, present: str = "") -> str:
    """Return the `present` description, with devorch's section rewritten or added."""
    present = present.replace("\r\n", "\n")  # as a browser saves it
    if found := SECTION.search(present):
        above, below = present[: found.start()], present[found.end() :]
        if _digest(found[2]) != found[1]:
            above += _added_by_people(found[2], pull.earlier_body)
    else:  # a person has removed its marks, or it is from a release that set none
        above, below = _added_by_people(present, pull.earlier_body), ""
    above, below = above.rstrip(), below.lstrip("\n")
    text = without_marks(pull.body)[: max(0, LONGEST_BODY - len(above) - len(below))]
    if pull.parents:
        parents = ", ".join(f"#{number}" for number in pull.parents)
        text = f"It builds on {parents}, which must merge first.\n\n{text}\n\n{mark}"
    parts = [above, BEGIN.format(digest=_digest(text)), text, END, below]
    return "\n\n".join(filter(None, parts))


def _digest(section: str) -> str:
    return hashlib.sha256(ascii(ANY_MARK.sub("", section).split()).encode()).hexdigest()[:12]


def _added_by_people(text: str, earlier: str) -> str:
    """Return `text` without the lines that devorch wrote there `earlier`."""
    lines = ANY_MARK.sub("", text).splitlines()
    unticked = [re.sub(r"^- \[[xX]\]", "- [ ]", line).rstrip() for line in lines]
    ours = [line.rstrip() for line in earlier.splitlines()]
    for _, start, size in reversed(SequenceMatcher(None, ours, unticked).get_matching_blocks()):
        # A blank line or a fence by itself may be theirs too.
        if re.search(r"\w", "".join(lines[start : start + size])):
            lines[start : start + size] = [""]
    return "\n".join(lines).strip("\n")
