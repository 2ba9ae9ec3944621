"""The buttons under a PR. Each takes the note and the comments on lines, so none is lost."""

from pydantic import TypeAdapter, ValidationError

from devorch.accounts.roles import require
from devorch.actions.approvals import doubts_about
from devorch.errors import BadInput, Refused
from devorch.models import Action, PullRequest
from devorch.review import pulls
from devorch.review.line_comments import Draft, whole_review
from devorch.runtime.locks import project_lock
from devorch.web.project_view import ProjectVisit, control
from policy import Role


def _comments(visit: ProjectVisit) -> list[Draft]:
    try:
        return TypeAdapter(list[Draft]).validate_json(visit.posted("comments") or "[]")
    except ValidationError as error:
        raise BadInput(f"A comment cannot be read: {error.errors()[0]['msg']}.") from None


def _all_that_was_said(visit: ProjectVisit, pull: PullRequest) -> str:
    require(visit.user, visit.project, Role.MAINTAINER)
    return whole_review(pull, visit.posted("note"), _comments(visit))


def _check_doubts_were_shown(visit: ProjectVisit, pull: PullRequest) -> None:
    """A proof or a forge's checks may have come in since, for the same head and merge."""
    shown = visit.request.POST.get("doubts")
    if shown is not None and (new := [each for each in doubts_about(pull) if each not in shown]):
        raise Refused(f"This page did not show all of {pull}. {new[0]}. Look at it again.")


@control
def approve(visit: ProjectVisit, number: int) -> str:
    """The page names the head that it showed, and the merge, unless the task was blocked."""
    pull = pulls.find_pull(visit.project, number)
    note = _all_that_was_said(visit, pull)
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
def request_changes(visit: ProjectVisit, number: int) -> str:
    pull = pulls.find_pull(visit.project, number)
    note, head = visit.posted("note"), visit.posted("head")
    require(visit.user, visit.project, Role.MAINTAINER)
    # Without the warning, a task that is taken in this very moment stays so.
    if (warning := pulls.hand_back_warning(pull)) not in ("", visit.posted("warning")):
        raise Refused(f"{warning} This page did not say so. Look at it again.")
    comments = _comments(visit)
    pulls.request_changes(visit.user, pull, note, None, comments, head, hand_back=bool(warning))
    return f"{pull} goes back to its agent." if pull.task else pull.notice


@control
def close(visit: ProjectVisit, number: int) -> str:
    pull = pulls.find_pull(visit.project, number)
    pulls.close(visit.user, pull, _all_that_was_said(visit, pull), visit.posted("head") or None)
    return f"Closed {pull}."


@control
def reopen(visit: ProjectVisit, number: int) -> str:
    pull = pulls.find_pull(visit.project, number)
    pulls.reopen(visit.user, pull)
    return f"Reopened {pull}."
