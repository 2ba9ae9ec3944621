"""Views for the buttons that control a project, its agents and the actions that they propose."""

from agents.budget import dollars
from devorch.accounts.roles import require
from devorch.actions import approvals
from devorch.backlog import suggestions, tasks
from devorch.backlog.schema import parse_dollars
from devorch.errors import Refused
from devorch.execution import activation
from devorch.models import Agent, Project
from devorch.runtime.locks import project_lock
from devorch.web.project_view import ProjectVisit, control
from policy import Role


def _edited_budget(project: Project, served: int, typed: int | None) -> int | None:
    """Return the budget typed in the Activate form, or None if unchanged. Refuse a stale form."""
    if project.state != Project.State.INACTIVE:
        raise Refused(f"{project} was activated while this page was open. Load it again.")
    if typed in (served, project.task_budget_micros):
        return None
    if served != project.task_budget_micros:
        raise Refused(
            f"The budget was changed to {dollars(project.task_budget_micros)} while this page was "
            "open. Load it again."
        )
    return typed


@control
def activate(visit: ProjectVisit) -> str:
    project, budget = visit.project, visit.budget
    require(visit.user, project, Role.MAINTAINER)
    with project_lock(project):
        project.refresh_from_db()
        if served := visit.posted("served_budget"):
            budget = _edited_budget(project, parse_dollars(served), budget)
        activation.activate(visit.user, project, impl=Agent.Impl.REAL, task_budget_micros=budget)
    return "Execution is active."


@control
def pause(visit: ProjectVisit) -> str:
    activation.pause(visit.user, visit.project)
    return "Paused. Agents stop at their next turn."


@control
def resume(visit: ProjectVisit) -> str:
    act = activation.lift_pause if visit.posted("only") == "pause" else activation.resume
    act(visit.user, visit.project)
    return "Resumed."


@control
def try_again(visit: ProjectVisit) -> str:
    activation.try_again(visit.user, visit.project)
    return "Trying again."


@control
def take_over(visit: ProjectVisit) -> str:
    activation.take_over(visit.user, visit.project)
    return "The agents now act with your role."


@control
def parallelize(visit: ProjectVisit, name: str) -> str:
    """Add an agent to a module, unless the page showed an outdated number of agents."""
    require(visit.user, visit.project, Role.MAINTAINER)
    with project_lock(visit.project):
        module = tasks.find_module(visit.project, name)
        size = module.agents.exclude(status=Agent.Status.RETIRED).count()
        if visit.posted("agents") not in ("", str(size)):
            raise Refused(f"The agents of {module} changed meanwhile. It now has {size}.")
        return f"Added {activation.parallelize(visit.user, module)}."


@control
def dismiss_suggestion(visit: ProjectVisit, name: str) -> str:
    suggestions.dismiss(visit.user, tasks.find_module(visit.project, name))
    return f"Dismissed the suggestion for {name}."


@control
def restore_module(visit: ProjectVisit, name: str) -> str:
    activation.restore(visit.user, visit.project, name)
    return f"Restored {name}."


@control
def resume_agent(visit: ProjectVisit, name: str) -> str:
    activation.resume_agent(visit.user, activation.find_agent(visit.project, name))
    is_paused = visit.project.state == Project.State.PAUSED
    return f"Resumed {name}." + (" The project is still paused." if is_paused else "")


@control
def dismiss_agent(visit: ProjectVisit, name: str) -> str:
    activation.dismiss(visit.user, activation.find_agent(visit.project, name))
    return f"Dismissed {name}."


@control
def approve(visit: ProjectVisit, number: int) -> str:
    action = approvals.find_action(visit.project, number)
    approvals.approve(visit.user, action, note := visit.posted("note"))
    kept = " Your note is in the feed." if note else ""
    return f"Approved the request to {action.description}.{kept}"


@control
def deny(visit: ProjectVisit, number: int) -> str:
    action = approvals.find_action(visit.project, number)
    approvals.deny(visit.user, action, visit.posted("note"))
    return f"Denied the request to {action.description}."
