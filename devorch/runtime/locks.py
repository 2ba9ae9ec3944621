"""The one lock that orders every change to a project's tasks, runs, actions and PRs."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from django.db import connection, transaction
from django.dispatch import Signal

from devorch.models import Project

after_changes = Signal()
"""Sent as the outermost `project_lock` ends, in its transaction, if `note_change` was called."""
_has_changes: ContextVar[bool | None] = ContextVar("has_changes", default=None)  # None if unlocked


@contextmanager
def project_lock(project: Project) -> Iterator[None]:
    """Open a transaction that locks the project's row. Rows read before it may be stale.

    Taking this first rules out deadlocks. Claims and the journal do without it, so that agents
    never queue behind one another there. SQLite has one writer anyway.
    """
    with transaction.atomic():
        lock_project_row(project.pk)
        if _has_changes.get() is not None:
            yield
            return
        token = _has_changes.set(False)
        try:
            yield
            if _has_changes.get():
                after_changes.send(Project, project=project)
        finally:
            _has_changes.reset(token)


def note_change() -> None:
    """Note that the present lock has changed something that the project's stacks depend on."""
    if _has_changes.get() is not None:
        _has_changes.set(True)


def lock_project_row(project_id: int) -> None:
    if connection.features.has_select_for_update:
        list(Project.objects.select_for_update(no_key=True).filter(pk=project_id).values("pk"))
