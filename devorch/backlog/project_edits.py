"""What follows when a project's settings change, in the file, on a page or in the admin."""

from typing import Any

from agents.text import first_few
from devorch.backlog.limits import NAMED, project_limits_changed
from devorch.models import Hold, Project, PullRequest
from devorch.runtime import dispatch


def settings_changed(project: Project, before: dict[str, Any]) -> list[str]:
    """Call inside `project_lock(project)`, with the earlier values. Returns what to tell people."""
    said = []
    if before["base"] != project.base:
        left = project.pulls.filter(state=PullRequest.State.OPEN).exclude(target=project.base)
        for target in sorted({pull.target for pull in left}):
            names = [str(pull) for pull in left.filter(target=target).order_by("number")]
            said.append(f"Still open into {target}: {first_few(names, NAMED)}")
    for cause in (Hold.Cause.BASE_RED, Hold.Cause.BUDGET):
        dispatch.check_holds(project, cause)
    return said + project_limits_changed(project, before)
