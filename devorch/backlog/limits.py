"""Checking budgets, and passing a changed limit on to agents and to tasks that have begun.

Call these inside `project_lock(project)`. Most return messages about their side effects.
"""

from django.contrib.auth.models import User
from django.db.models import F, QuerySet
from django.db.models.functions import Greatest

from agents.budget import MICROS, dollars
from agents.text import first_few
from devorch.adapters.model import is_free
from devorch.backlog.settings import AGENT_LIMITS, BY_FIELD, note_author, shown
from devorch.backlog.values import MAX_DOLLARS
from devorch.errors import BadInput
from devorch.lifecycle.events import emit
from devorch.models import Agent, Project, Task
from devorch.run_settings import models_of_modules

NAMED = 8  # tasks or PRs that a message lists by name


def budget_problem(project: Project, micros: int) -> str:
    """Return why this amount is not a valid task budget, or an empty string if it is valid."""
    if not 0 <= micros <= MAX_DOLLARS * MICROS:
        return f"A budget must be between $0 and ${MAX_DOLLARS:,}."
    if micros == 0 and not _is_free(project):
        return "A budget of $0 pays for no model call. Give a larger one, such as 0.50."
    return ""


def check_budget(project: Project, micros: int) -> None:
    if problem := budget_problem(project, micros):
        raise BadInput(problem)


def set_task_budget(user: User, project: Project, micros: int) -> None:
    """Set the project's task budget when a user starts its agents, and clear their own budgets."""
    check_budget(project, micros)
    before, project.task_budget_micros = project.task_budget_micros, micros
    project.save(update_fields=["task_budget_micros"])
    note_author(project, ["task_budget_micros"], f"{user} on activation")
    messages = []
    for agent in project.agents.exclude(task_budget_micros=None):
        messages += _drop_own(agent, "task_budget_micros")
    messages += project_limits_changed(project, {"task_budget_micros": before})
    if messages or micros != before:
        change = f"{user} set the task budget to {dollars(micros)}. It was {dollars(before)}."
        emit(project, "execution.edited", " ".join([change, *messages]), actor=user)


def project_limits_changed(project: Project, before: dict[str, int]) -> list[str]:
    """Apply changed limits to the project's agents and tasks. `before` has the old limits."""
    messages = _lower_escalated(project)
    if (for_a_plan := project.plan_budget_micros) < before.get("plan_budget_micros", 0):
        messages += _lower_budgets(project.tasks.filter(module=None), for_a_plan)
    for name in AGENT_LIMITS:
        new = getattr(project, name)
        if (old := before.get(name, new)) == new:
            continue
        if name == "task_budget_micros" and new < old:
            messages += _lower_budgets(project.tasks.filter(plans=None), new)
        for agent in project.agents.exclude(**{name: None}).order_by("name"):
            own = getattr(agent, name)
            # Drop an agent's own limit if it matched the project's, or is above a lowered one.
            if own == old or new < min(old, own):
                messages += _drop_own(agent, name)
            elif agent.status != Agent.Status.RETIRED:
                messages.append(f"{agent} keeps its own {BY_FIELD[name].path}, {shown(name, own)}.")
    return messages


def allowance_changed(agent: Agent, before: int) -> list[str]:
    if agent.allowance_micros >= before:
        return []
    return _lower_budgets(agent.project.tasks.filter(runs__agent=agent), agent.allowance_micros)


def _drop_own(agent: Agent, name: str) -> list[str]:
    own, allowance = shown(name, getattr(agent, name)), agent.allowance_micros
    setattr(agent, name, None)
    agent.save(update_fields=[name])
    dropped = f"{agent} no longer has its own {BY_FIELD[name].path} of {own}."
    return [dropped, *allowance_changed(agent, allowance)]


def _lower_budgets(tasks: QuerySet[Task], micros: int) -> list[str]:
    """Lower the budgets of unfinished `tasks` to `micros`, but not below what each has spent.

    They become the tasks' own, or a cut would only make them escalate sooner, and cost more.
    """
    begun = tasks.filter(budget_micros__gt=micros, escalation=0).exclude(status__in=Task.FINISHED)
    keys = list(begun.order_by("key").values_list("key", flat=True).distinct())
    begun.update(budget_micros=Greatest("spent_micros", micros), has_own_budget=True)
    names = first_few(keys, NAMED)
    return [f"The budget of {dollars(micros)} also applies to {names}."] if keys else []


def _lower_escalated(project: Project) -> list[str]:
    """Lower the budget of each escalated task that was granted more than its entry now allows."""
    keys = []
    begun = project.tasks.filter(escalation__gt=0, has_own_budget=False).exclude(budget_micros=None)
    for task in begun.exclude(status__in=Task.FINISHED).order_by("key"):
        allowance = task.allowance(project.task_budget_micros)
        if (cut := task.granted_micros - allowance) > 0:
            lower = Greatest("spent_micros", F("budget_micros") - cut)
            begun.filter(pk=task.pk).update(budget_micros=lower, granted_micros=allowance)
            keys.append(task.key)
    return [f"The lower allowance also applies to {first_few(keys, NAMED)}."] if keys else []


def _is_free(project: Project) -> bool:
    return all(is_free(project, model) for model in models_of_modules(project) or [project.model])
