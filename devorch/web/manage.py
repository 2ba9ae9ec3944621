"""The pages for a project's budgets, usual settings, modules and removal, and for `doctor`."""

from typing import Any, get_args

from django import forms
from django.db.models import Count, Q
from django.http import HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST

from agents.engines.programs import ENGINES
from devorch.accounts.roles import require
from devorch.backlog.file.document import read_field
from devorch.backlog.project_edits import set_settings
from devorch.backlog.schema import Effort
from devorch.backlog.settings import BY_FIELD
from devorch.celery import LONG
from devorch.errors import BadInput
from devorch.forms import EditsOnlyForm, MoneyField, checked
from devorch.models import Agent, Project
from devorch.operations.checkups import output_of, request_checkup
from devorch.operations.new_project import move_project
from devorch.operations.removal import remove_project
from devorch.runtime.locks import project_lock
from devorch.runtime.workers import running_roles
from devorch.web.project_view import ProjectVisit, control, project_view
from policy import Role

LINES = forms.Textarea({"rows": 2, "class": "mono"})


class ManageForm(EditsOnlyForm):
    def __init__(self, project: Project, data: Any = None) -> None:
        names = self.base_fields.keys() & BY_FIELD.keys()
        initial = {name: getattr(project, name) for name in names}
        super().__init__(data, initial=initial, label_suffix="")
        for name in names - set(self.data) if self.is_bound else ():
            self.data[name] = self.fields[name].prepare_value(self.initial[name])  # it stays


class BudgetsForm(ManageForm):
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

    def __init__(self, project: Project, data: Any = None) -> None:
        super().__init__(project, data)
        if project.escalate:
            for_a_task = self.fields["task_budget_micros"]
            for_a_task.label = "The most that a task may cost until it escalates, $"


class KnownFailuresField(forms.Field):
    """One entry on each line, or the `known_failures: …` line that a message offers."""

    widget = LINES

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> list[str]:
        entries = []
        for line in filter(None, map(str.strip, (value or "").splitlines())):
            name, _, pasted = line.partition(":")
            try:
                listed = read_field(name, pasted, True) if name == "known_failures" else [line]
            except BadInput as error:
                raise forms.ValidationError(str(error)) from None
            entries += checked(BY_FIELD["known_failures"].kind, listed)
        return list(dict.fromkeys(entries))

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(initial != (data or "").splitlines())


class SettingsForm(ManageForm):
    setup = forms.CharField(
        required=False,
        widget=LINES,
        help_text="Installs the dependencies, on a clean checkout. No other command can download.",
    )
    test = forms.CharField(
        required=False, widget=LINES, help_text="Runs the suite. A PR opens only once it passes."
    )
    known_failures = KnownFailuresField(
        required=False,
        help_text="Tests and checks that may fail, if they fail on the base too. One on each line.",
    )
    engine = forms.ChoiceField(
        choices=[(name, name) for name in ENGINES],
        help_text="The agent that does the work. All but builtin must be installed on a worker.",
    )
    model = forms.CharField(help_text="Runs that have begun keep theirs. A worker needs its key.")
    effort = forms.ChoiceField(
        required=False,
        choices=[("", "The model's default"), *((name, name) for name in get_args(Effort))],
        help_text="How hard the model thinks. More costs more.",
    )
    stack = forms.IntegerField(
        help_text="How many unmerged PRs a task may build on. With 0, it waits for their merges."
    )

    def __init__(self, project: Project, data: Any = None) -> None:
        super().__init__(project, data)
        self.fields["served"].widget.attrs["id"] = "served-settings"  # the other form has one too

    def clean(self) -> dict[str, Any]:
        for name in self.cleaned_data.keys() & set(self.changed_data):
            try:
                if value := self.cleaned_data[name]:
                    self.cleaned_data[name] = checked(BY_FIELD[name].kind, value)
            except forms.ValidationError as error:
                self.add_error(name, error)
        return super().clean()


@project_view
def manage(visit: ProjectVisit) -> HttpResponse:
    project = visit.project
    require(visit.user, project, Role.MAINTAINER)
    with project_lock(project):  # nothing may change between the form's check and the edit
        project.refresh_from_db()
        shown = {"form": BudgetsForm(project), "settings": SettingsForm(project)}
        if visit.request.method == "POST":
            name = "settings" if visit.posted("page") == "settings" else "form"
            form = shown[name] = type(shown[name])(project, visit.request.POST)
            try:
                if form.is_valid():
                    said = form.edits and set_settings(visit.user, project, **form.edits)
                    return visit.confirm(said or "Nothing was changed.", _next_page(visit))
            except BadInput as error:
                form.add_error(None, str(error))
                project.refresh_from_db()
    team = Count("agents", filter=~Q(agents__status=Agent.Status.RETIRED))
    modules = project.modules.annotate(team=team).order_by("name")
    return visit.render_form("manage", f"Manage {project}", modules=modules, **shown)


def _next_page(visit: ProjectVisit) -> str:
    if visit.posted("next") != "doctor":
        return visit.home
    request_checkup(visit.user, visit.project)
    return reverse("doctor", args=[visit.project])


@project_view
def doctor(visit: ProjectVisit) -> HttpResponse:
    project = visit.project
    require(visit.user, project, Role.MAINTAINER)
    checkup = project.checkups.first()
    return visit.render_live(
        "doctor",
        f"Doctor for {project}",
        checkup=checkup,
        output=output_of(checkup) if checkup else "",
        has_workers=LONG in running_roles(),
    )


@control
def run_doctor(visit: ProjectVisit) -> str:
    request_checkup(visit.user, visit.project)
    return "Doctor starts on a worker."


@control
def move(visit: ProjectVisit) -> str:
    return move_project(visit.user, visit.project, visit.posted("repo"))


@require_POST
@project_view
def remove(visit: ProjectVisit) -> HttpResponse:
    require(visit.user, visit.project, Role.MAINTAINER)
    if visit.posted("confirm") != visit.project.slug:
        raise BadInput(f"To remove it, type its name: {visit.project}.")
    remove_project(visit.user, visit.project)
    return visit.confirm(f"Removed {visit.project}.", reverse("projects"))
