"""The one lock that orders every change to a project's tasks, runs, actions and PRs."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction

from devorch.models import Project


@contextmanager
def project_lock(project: Project) -> Iterator[None]:
    """Open a transaction that locks the project's row. Rows read before it may be stale.

    Taking this first rules out deadlocks. Claims and the journal do without it, so that agents
    never queue behind one another there. SQLite has one writer anyway.
    """
    with transaction.atomic():
        lock_project_row(project.pk)
        yield


def lock_project_row(project_id: int) -> None:
    if connection.features.has_select_for_update:
        list(Project.objects.select_for_update(no_key=True).filter(pk=project_id).values("pk"))
