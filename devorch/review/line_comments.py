"""Turns the line comments of a review in devorch into feedback that quotes the code."""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from devorch.adapters.repository import workspace_of
from devorch.errors import BadInput, Refused
from devorch.lifecycle.tasks import FEEDBACK_CAP
from devorch.models import PullRequest
from devorch.review.diffs import diff_of
from devorch.review.timeline import as_of
from devorch.runtime.database import release_connection
from devorch.runtime.masking import sanitize
from gitops.comments import EXCERPT_LINES, LineComment, with_comments
from gitops.errors import GitError

MOST_COMMENTS = 100
LONGEST_REVIEW = FEEDBACK_CAP * 3 // 4  # a review this long is never cut from the feedback
LONGEST_EXCERPT_LINE = 120
Sha = Annotated[str, Field(pattern="^([0-9a-f]{40,64})?$")]


class Draft(BaseModel):
    """A comment, and where in which diff it was written."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    path: str = Field(pattern=r"^[^\x00]+$", max_length=4096)
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    line: int | None = Field(None, ge=1)
    side: Literal["new", "old"] = "new"
    head: Sha = ""
    since: Sha = ""


def _placed(pull: PullRequest, drafts: Sequence[Draft]) -> list[LineComment]:
    git = workspace_of(pull.project, release_connection).git

    @cache
    def lines_of(path: str, side: str, head: str, since: str) -> list[str]:
        diff = diff_of(as_of(pull, head), since)
        try:
            revision = diff.old if side == "old" else diff.head
        except GitError as error:
            raise Refused(str(error)) from error
        file = git("cat-file", "blob", f"{revision}:{path}", allow=(0, 128))
        if file.status:
            raise BadInput(f"The {side} side of {pull} has no file {path}.")
        return file.stdout.decode(errors="replace").removesuffix("\n").split("\n")

    return [
        LineComment(
            draft.path,
            draft.line,
            draft.text,
            _excerpt(draft, lines_of(draft.path, draft.side, draft.head, draft.since)),
            _version(draft, pull),
        )
        for draft in drafts
    ]


def _excerpt(draft: Draft, lines: list[str]) -> str:
    if draft.line is None:
        return ""
    if draft.line > len(lines):
        raise BadInput(f"{draft.path} has no line {draft.line}. It ends at {len(lines)}.")
    numbers = range(max(1, draft.line - EXCERPT_LINES + 1), draft.line + 1)
    texts = (" ".join(sanitize(lines[n - 1]).splitlines())[:LONGEST_EXCERPT_LINE] for n in numbers)
    width = len(str(draft.line))
    return "\n".join(f"{n:{width}} | {text}" for n, text in zip(numbers, texts, strict=True))


def _version(draft: Draft, pull: PullRequest) -> str:
    if draft.side == "old":
        return "as it was before the change"
    return "" if draft.head in ("", pull.head_sha) else f"as it was at {draft.head[:12]}"


def whole_review(pull: PullRequest, text: str, drafts: Sequence[Draft]) -> str:
    """Join a review's text and comments. Raise BadInput if that is too long to tell the agent."""
    if not drafts:
        return text
    if len(drafts) > MOST_COMMENTS:
        raise BadInput(f"A review has at most {MOST_COMMENTS} comments.")
    review = with_comments(text, _placed(pull, drafts))
    if len(review) > LONGEST_REVIEW:
        raise BadInput(
            f"With the lines that it quotes, this review has {len(review):,} characters, and an "
            f"agent is told {LONGEST_REVIEW:,}. Keep some comments for the next round."
        )
    return review
