"""Edits to a project's settings, modules and decisions, from the file, a page or the admin."""

from typing import Any

from django.contrib.auth.models import User

from agents.text import first_few
from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.adapters.model import check_price
from devorch.backlog import model_choices
from devorch.backlog.limits import NAMED, check_budget, project_limits_changed
from devorch.backlog.settings import BY_FIELD, note_author, shown
from devorch.errors import Refused
from devorch.lifecycle.events import emit
from devorch.models import Autonomy, Decision, Hold, Module, Project, PullRequest, Run
from devorch.run_settings import MODEL_CHOICES
from devorch.runtime import dispatch
from devorch.runtime.locks import project_lock
from policy import ActionType, Grants, Request, Role, Verdict, decide
from policy.decision import is_protected

ANY_BRANCH = "\0"  # an impossible name, which only an approval for all branches matches
DELETED = "deleted_decisions"  # a key of Project.loaded: each deleted decision's last values


def settings_changed(project: Project, before: dict[str, Any]) -> list[str]:
    """Apply the side effects of changed settings, and return messages that describe them.

    Call inside `project_lock(project)`. `before` has the earlier value of each setting.
    """
    messages = []
    if before["base"] != project.base:
        left = project.pulls.filter(state=PullRequest.State.OPEN).exclude(target=project.base)
        for target in sorted({pull.target for pull in left}):
            names = [str(pull) for pull in left.filter(target=target).order_by("number")]
            messages.append(f"Still open into {target}: {first_few(names, NAMED)}")
    if not (project.forge and project.forge.label):  # so no poll would see those issues close
        project.tasks.exclude(waits_for_issues="").update(waits_for_issues="")
    for cause in (Hold.Cause.SETUP, Hold.Cause.BASE_RED, *Hold.OF_A_CAP):
        dispatch.check_holds(project, cause)
    lifecycle.forget_obstacles(project, only_temporary=False)
    return messages + project_limits_changed(project, before)


def set_settings(user: User, project: Project, **values: Any) -> str:
    """Set budgets, commands or the model, by their fields. Return a message that says so."""
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        project.refresh_from_db()
        if (for_a_task := values.get("task_budget_micros")) is not None:
            check_budget(project, for_a_task)
        before = {name: getattr(project, name) for name in values}
        effects = store_settings(project, f"{user} on the project's page", values)
        if values.keys() & set(MODEL_CHOICES):
            model_choices.check_project(project)
            check_price(project, project.model)
        messages = [
            f"{user} set {BY_FIELD[name].path} to {shown(name, value)}. "
            f"It was {shown(name, before[name])}."
            for name, value in values.items()
        ]
        sentence = " ".join(messages + effects)
        emit(project, "execution.edited", sentence, actor=user)
    return sentence


def store_settings(project: Project, author: str, values: dict[str, Any]) -> list[str]:
    """Store settings in a fresh project, under its lock. Return messages about the effects."""
    before = {name: getattr(project, name) for name in BY_FIELD}
    vars(project).update(values)
    project.save(update_fields=list(values))
    note_author(project, values, author)
    return settings_changed(project, before)


def approves_every_merge(project: Project) -> bool:
    return _is_auto_merged(project, ANY_BRANCH)


def check_new_base(project: Project, old_base: str) -> None:
    """Refuse to change the base if agents could then merge into it under an approve-all setting.

    Pass the edited project. Call this only if it auto-approved every merge before the edit.
    """
    if project.base == old_base or not approves_every_merge(project):
        return
    if _is_auto_merged(project, project.base):
        was_automatic = not is_protected(old_base, project.protected_patterns)
        keep = f" To keep merging only into {old_base}, allow GitMerge({old_base})."
        raise Refused(
            f"Agents would merge into {project.base} by themselves, since every merge is approved "
            "in advance: by `git_merge: auto_approve`, an agent's own autonomy or a GitMerge() "
            f"rule. Remove that first.{keep * was_automatic} If {project.base} should take "
            f'automatic merges, name it: permissions: {{allow: ["GitMerge({project.base})"]}}'
        )


def _is_auto_merged(project: Project, branch: str) -> bool:
    rules = project.read_rules()
    own = Autonomy.objects.filter(agent__project=project, action_type=ActionType.GIT_MERGE)
    verdicts = {project.autonomy.get(ActionType.GIT_MERGE), *(row.verdict for row in own)}
    request = Request(ActionType.GIT_MERGE, branch=branch)
    return any(
        decide(request, Grants(Role.MAINTAINER, each, rules, project.protected_patterns)).verdict
        is Verdict.AUTO_APPROVE
        for each in (Verdict(verdict) if verdict else None for verdict in verdicts)
    )


def remove_module(module: Module) -> None:
    """Mark a module as removed and retire its idle agents. Busy ones retire when they finish."""
    Module.objects.filter(pk=module.pk).update(removed=True, suggestion=Module.Suggestion.NONE)
    at_work = Run.objects.live().values("agent")
    lifecycle.retire_agents(module.agents.exclude(pk__in=at_work))


def delete_decision(user: User, decision: Decision) -> None:
    """Delete a decision, and record that, so that the next load does not bring it back."""
    project = decision.project
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        if decision.loaded:
            project.refresh_from_db()
            loaded = {"title": decision.title} | decision.loaded
            project.loaded.setdefault(DELETED, {})[loaded["title"]] = loaded
            project.save(update_fields=["loaded"])
        emit(project, "execution.edited", f"{user} deleted the decision {decision}.", actor=user)
        decision.delete()
