"""Removing a project with all its data. The user's repository is left alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction

from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.errors import Refused
from devorch.models import Hold, Project
from devorch.runtime.locks import project_lock
from gitops.checkout_update import recover_updates
from gitops.files import remove_tree, try_lock
from policy import Role

PATIENCE_SECONDS = 20


def remove_project(user: User, project: Project) -> None:
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        # While the repository is held, a push may never finish, so it must not stop the removal.
        if not project.holds.filter(cause=Hold.Cause.REPOSITORY).exists():
            lifecycle.supersede(project.actions.all())  # it refuses while a merge is being pushed
        is_entrant = project.evaluations.exists()
        Project.objects.filter(pk=project.pk).delete()  # which ends every lease
    root = project.workspace_root
    for lock in root.glob(".locks/*"):
        with try_lock(lock, PATIENCE_SECONDS):  # wait for its worker to stop
            pass
    recover_updates(root)
    is_ours = is_entrant and Path(project.repo).is_relative_to(settings.HOME / "evaluations")
    folders = [root, Path(project.repo)] if is_ours else [root]
    transaction.on_commit(lambda: remove_tree(*folders))


@contextmanager
def unless_removed(project: Project) -> Iterator[None]:
    """Raise a plain Refused, in place of any other error, if the project is removed meanwhile."""
    rows = Project.objects.filter(pk=project.pk)
    removed = Refused(f"{project} was removed meanwhile.")
    try:
        yield
    except Exception:
        if rows.exists():
            raise
        raise removed from None
    if not rows.exists():
        raise removed
