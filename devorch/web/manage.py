"""The page for a project's budgets, modules and removal."""

from django.db.models import Count, Q
from django.http import HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST

from devorch.accounts.roles import require
from devorch.backlog.project_edits import set_budgets
from devorch.backlog.settings import BUDGETS
from devorch.errors import BadInput
from devorch.forms import EditsOnlyForm, MoneyField
from devorch.models import Agent, Project
from devorch.operations.removal import remove_project
from devorch.runtime.locks import project_lock
from devorch.web.project_view import ProjectVisit, project_view
from policy import Role


class BudgetsForm(EditsOnlyForm):
    task_budget_micros = MoneyField(
        label="The most that each task may cost, $",
        help_text="A cut also applies to tasks that have begun. A raise applies only to new ones.",
    )
    project_budget_micros = MoneyField(
        label="The most that all tasks together may ever cost, $",
        required=False,
        help_text="It includes what is spent already. Empty for no limit.",
    )
    daily_budget_micros = MoneyField(
        label="The most that may be spent in any 24 hours, $",
        required=False,
        help_text="Work goes on by itself as the spend ages. Empty for no limit.",
    )
    plan_budget_micros = MoneyField(
        label="The most that writing one plan may cost, $",
        help_text="Each revision may cost as much again.",
    )


def _form(project: Project, data: object = None) -> BudgetsForm:
    initial = {name: getattr(project, name) for name in BUDGETS}
    form = BudgetsForm(data, initial=initial, label_suffix="")
    if form.is_bound and "plan_budget_micros" not in form.data:
        del form.fields["plan_budget_micros"]  # it cannot be empty, so what is not sent stays
    if project.escalate:
        for_a_task = form.fields["task_budget_micros"]
        for_a_task.label = "The most that a task may cost until it escalates, $"
    return form


@project_view
def manage(visit: ProjectVisit) -> HttpResponse:
    project = visit.project
    require(visit.user, project, Role.MAINTAINER)
    with project_lock(project):  # nothing may change between the form's check and the edit
        project.refresh_from_db()
        form = _form(project, visit.request.POST or None)
        if form.is_valid():
            try:
                said = form.edits and set_budgets(visit.user, project, **form.edits)
                return visit.confirm(said or "Nothing was changed.", visit.home)
            except BadInput as error:
                form.add_error(None, str(error))
    team = Count("agents", filter=~Q(agents__status=Agent.Status.RETIRED))
    modules = project.modules.annotate(team=team).order_by("name")
    return visit.render_form("manage", f"Manage {project}", form=form, modules=modules)


@require_POST
@project_view
def remove(visit: ProjectVisit) -> HttpResponse:
    require(visit.user, visit.project, Role.MAINTAINER)
    if visit.posted("confirm") != visit.project.slug:
        raise BadInput(f"To remove it, type its name: {visit.project}.")
    remove_project(visit.user, visit.project)
    return visit.confirm(f"Removed {visit.project}.", reverse("projects"))
