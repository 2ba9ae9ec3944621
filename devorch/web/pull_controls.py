"""Views for the buttons under a PR. Each keeps the note and the line comments that were typed."""

from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from devorch.accounts.roles import require
from devorch.actions.approvals import doubts_about
from devorch.errors import BadInput, Refused
from devorch.models import Action, PullRequest
from devorch.review import pulls, stacks
from devorch.review.line_comments import Draft, whole_review
from devorch.runtime.locks import project_lock
from devorch.web.project_view import ProjectVisit, control
from policy import Role

MERGE_IDS = TypeAdapter(
    Annotated[list[Annotated[int, Field(gt=0, lt=2**63)]], Field(max_length=500)]
)


def _comments(visit: ProjectVisit) -> list[Draft]:
    try:
        return TypeAdapter(list[Draft]).validate_json(visit.posted("comments") or "[]")
    except ValidationError as error:
        raise BadInput(f"A comment cannot be read: {error.errors()[0]['msg']}.") from None


def _review_text(visit: ProjectVisit, pull: PullRequest) -> str:
    require(visit.user, visit.project, Role.MAINTAINER)
    return whole_review(pull, visit.posted("note"), _comments(visit))


def _check_doubts_were_shown(visit: ProjectVisit, pull: PullRequest) -> None:
    """Refuse an approval if the PR has a finding, caution or failed check that was not shown."""
    shown = visit.request.POST.get("doubts")
    if shown is not None and (new := [each for each in doubts_about(pull) if each not in shown]):
        raise Refused(f"This page did not show all of {pull}. {new[0]}. Look at it again.")


@control
def approve(visit: ProjectVisit, number: int) -> str:
    """Approve a PR's merge, provided that the page showed its current head and merge action."""
    pull = pulls.find_pull(visit.project, number)
    note = _review_text(visit, pull)
    with project_lock(visit.project):
        merge = pull.actions.open().first()
        if merge and merge.status != Action.Status.PENDING:
            raise Refused(f"{pull} is approved already.")
        if visit.posted("merge") != str(merge.pk if merge else ""):
            raise Refused(f"{pull} has changed since this page showed it. Look at it again.")
        _check_doubts_were_shown(visit, pulls.find_pull(visit.project, number))
        pulls.approve_merges(visit.user, visit.project, {number: visit.posted("head")}, note)
    return f"Approved {pull}." + (" What you wrote is in its timeline." if note else "")


@control
def approve_stack(visit: ProjectVisit) -> str:
    try:
        merges = MERGE_IDS.validate_python(visit.request.POST.getlist("merge"))
    except ValidationError:
        raise BadInput("The merges to approve cannot be read.") from None
    return stacks.approve_stack(visit.user, visit.project, merges)


@control
def request_changes(visit: ProjectVisit, number: int) -> str:
    pull = pulls.find_pull(visit.project, number)
    note, head = visit.posted("note"), visit.posted("head")
    require(visit.user, visit.project, Role.MAINTAINER)
    # A task is handed back only after this warning, so one that is taken meanwhile stays taken.
    if (warning := pulls.hand_back_warning(pull)) not in ("", visit.posted("warning")):
        raise Refused(f"{warning} This page did not say so. Look at it again.")
    comments = _comments(visit)
    pulls.request_changes(visit.user, pull, note, None, comments, head, hand_back=bool(warning))
    return f"{pull} goes back to its agent." if pull.task else pull.notice


@control
def close(visit: ProjectVisit, number: int) -> str:
    pull = pulls.find_pull(visit.project, number)
    pulls.close(visit.user, pull, _review_text(visit, pull), visit.posted("head") or None)
    return f"Closed {pull}."


@control
def reopen(visit: ProjectVisit, number: int) -> str:
    pull = pulls.find_pull(visit.project, number)
    pulls.reopen(visit.user, pull)
    return f"Reopened {pull}."
