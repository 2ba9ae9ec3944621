"""The buttons under a PR. Each takes the note and the comments on lines, so none is lost."""

from pydantic import TypeAdapter, ValidationError

from devorch.accounts.roles import require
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
        pulls.approve_merges(visit.user, visit.project, {number: visit.posted("head")}, note)
    return f"Approved {pull}." + (" What you wrote is in its timeline." if note else "")


@control
def request_changes(visit: ProjectVisit, number: int) -> str:
    pull = pulls.find_pull(visit.project, number)
    note, head = visit.posted("note"), visit.posted("head")
    pulls.request_changes(visit.user, pull, note, comments=_comments(visit), head=head)
    return f"{pull} goes back to its agent." if pull.task else pull.notice


@control
def close(visit: ProjectVisit, number: int) -> str:
    pull = pulls.find_pull(visit.project, number)
    pulls.close(visit.user, pull, _all_that_was_said(visit, pull))
    return f"Closed {pull}."


@control
def reopen(visit: ProjectVisit, number: int) -> str:
    pull = pulls.find_pull(visit.project, number)
    pulls.reopen(visit.user, pull)
    return f"Reopened {pull}."
