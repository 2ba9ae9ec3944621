"""Changing a project's budgets from its page."""

from django.contrib.auth.models import User

from devorch.accounts.roles import require
from devorch.backlog.limits import check_budget
from devorch.backlog.project_edits import settings_changed
from devorch.backlog.settings import BY_FIELD, note_author, shown
from devorch.lifecycle.events import emit
from devorch.models import Project
from devorch.runtime.locks import project_lock
from policy import Role


def set_budgets(user: User, project: Project, **budgets: int | None) -> str:
    """Takes `task_budget_micros` and `project_budget_micros`. Returns what followed."""
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        project.refresh_from_db()
        if (for_a_task := budgets.get("task_budget_micros")) is not None:
            check_budget(project, for_a_task)
        before = {name: getattr(project, name) for name in BY_FIELD}
        vars(project).update(budgets)
        project.save(update_fields=list(budgets))
        note_author(project, budgets, f"{user} on the project's page")
        said = [
            f"{user} set {BY_FIELD[name].path} to {shown(name, micros)}. "
            f"It was {shown(name, before[name])}."
            for name, micros in budgets.items()
        ]
        sentence = " ".join(said + settings_changed(project, before))
        emit(project, "execution.edited", sentence, actor=user)
    return sentence
