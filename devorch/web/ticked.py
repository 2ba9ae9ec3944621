"""Bulk actions on the inbox's ticked rows. A row that is refused does not stop the others."""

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

REASONS_SHOWN = 3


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
        reasons = list(dict.fromkeys(map(str, refusals)))[:REASONS_SHOWN]
        messages.warning(visit.request, f"Left {len(refusals)} alone. {' '.join(reasons)}")
    return count


@control
def approve(visit: ProjectVisit) -> str:
    """Approve the ticked actions. One that has a warning is refused, and must be opened first."""
    count = _each(visit, "action", visit.project.actions.all(), approvals.approve_as_shown)
    return f"Approved {count}."


@control
def unblock(visit: ProjectVisit) -> str:
    return f"Unblocked {_each(visit, 'task', visit.project.tasks.all(), tasks.unblock_as_shown)}."


@control
def cancel(visit: ProjectVisit) -> str:
    """Cancel the ticked tasks that are still blocked. Someone may have unblocked one meanwhile."""
    return f"Cancelled {_each(visit, 'task', visit.project.tasks.blocked(), tasks.cancel)}."
