"""A project's moves. Each returns whether anything changed."""

from devorch.errors import Refused
from devorch.lifecycle.moves import Move, ProjectMoves
from devorch.models import Project


def activate_project(project: Project) -> bool:
    return _move(project, ProjectMoves.ACTIVATE)


def pause_project(project: Project) -> bool:
    return _move(project, ProjectMoves.PAUSE)


def resume_project(project: Project) -> bool:
    return _move(project, ProjectMoves.RESUME)


def _move(project: Project, move: Move) -> bool:
    changed = move.apply(Project.objects.filter(pk=project.pk))
    project.refresh_from_db(fields=["state"])
    if project.state == Project.State.INACTIVE:
        raise Refused(f"Execution of {project} has not been activated.")
    return bool(changed)
