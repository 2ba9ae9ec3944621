"""Acting on the inbox's ticked rows. One that cannot be done does not hold the others back."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.contrib.auth.models import User
from django.db.models import QuerySet

from devorch.actions import approvals
from devorch.backlog import tasks
from devorch.errors import BadInput, DevorchError
from devorch.runtime.locks import project_lock
from devorch.web.inbox import PAGE, keys_in
from devorch.web.project_view import ProjectVisit, control

NAMED = 3


def _each(
    visit: ProjectVisit, kind: str, rows: QuerySet[Any], verb: Callable[[User, Any], object]
) -> int:
    ids = [key.pk for key in keys_in(visit.request.POST.getlist("item")) if key.kind == kind]
    if len(ids) > PAGE:
        raise BadInput(f"Tick at most {PAGE} at a time.")
    count, refusals = 0, []
    with project_lock(visit.project):  # one transaction, so that merges share a batch
        for row in rows.filter(pk__in=ids).order_by("pk"):
            try:
                verb(visit.user, row)
                count += 1
            except DevorchError as error:
                refusals.append(error)
    if not count:
        raise refusals[0] if refusals else BadInput("Tick some rows first.")
    if refusals:
        reasons = list(dict.fromkeys(map(str, refusals)))[:NAMED]
        messages.warning(visit.request, f"Left {len(refusals)} alone. {' '.join(reasons)}")
    return count


@control
def approve(visit: ProjectVisit) -> str:
    """An action is of one command or one commit, so a tick covers only what the row showed."""
    count = _each(visit, "action", visit.project.actions.all(), approvals.approve_as_shown)
    return f"Approved {count}."


@control
def unblock(visit: ProjectVisit) -> str:
    return f"Unblocked {_each(visit, 'task', visit.project.tasks.all(), tasks.unblock_as_shown)}."


@control
def cancel(visit: ProjectVisit) -> str:
    """Only those that are still blocked: someone else may have set one going again."""
    return f"Cancelled {_each(visit, 'task', visit.project.tasks.blocked(), tasks.cancel)}."
