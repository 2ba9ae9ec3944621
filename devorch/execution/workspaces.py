"""A project's workspace, built from its row."""

from collections.abc import Callable
from pathlib import Path

from django.conf import settings

from devorch.backlog.repository import token_for
from devorch.models import Project
from gitops.workspace import Workspace

Interrupt = Callable[[], None]


def workspace_of(project: Project, before_call: Interrupt, root: Path | None = None) -> Workspace:
    return Workspace(
        root or project.workspace_root,
        project.repo,
        before_call=before_call,
        token=token_for(project.repo, project.forge) if project.forge else None,
        lock_patience=4 * settings.ENV.lease_seconds,
        change_mb=project.change_mb,
    )
