"""The forms for adding and editing a task."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, get_args

from django import forms
from django.http import HttpResponse
from django.urls import reverse

from agents.budget import dollars
from agents.engines.programs import ENGINES
from devorch.accounts.roles import require
from devorch.backlog.schema import Effort
from devorch.backlog.search import matching
from devorch.backlog.task_edits import edit_task
from devorch.backlog.tasks import add_task, find_task, refuse_if_planning
from devorch.errors import BadInput, Forbidden, Refused
from devorch.forms import EditsOnlyForm, MoneyField
from devorch.models import Project, Story, Task
from devorch.run_settings import MODEL_CHOICES
from devorch.runtime.locks import project_lock
from devorch.web.project_view import ProjectVisit, project_view
from policy import Role

OFFERED = 20  # how many possible dependencies are listed
AFTER_REWORDING: dict[str, str] = {
    Task.Status.IN_PROGRESS: " Its agent is told before its next turn.",
    Task.Status.IN_REVIEW: " Its PR now waits for a person. Request changes to tell its agent.",
}


def _or_the_modules(names: Iterable[str]) -> list[tuple[str, str]]:
    return [("", "Its module's"), *((name, name) for name in names)]


class TaskKeysField(forms.Field):
    """A list of task keys, from checkboxes or from text separated by commas or spaces."""

    widget = forms.CheckboxSelectMultiple

    def to_python(self, value: Any) -> list[str]:
        return sorted(set(" ".join(value or []).replace(",", " ").split()))

    def has_changed(self, initial: Any, data: Any) -> bool:
        return self.to_python(initial) != self.to_python(data)


class TaskForm(forms.Form):
    title = forms.CharField(widget=forms.TextInput({"autofocus": True}))
    description = forms.CharField(required=False, widget=forms.Textarea({"rows": 6}))
    acceptance = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 1, "class": "mono"}),
        help_text="A command that must pass before its PR opens.",
    )
    story = forms.ChoiceField(required=False)
    module = forms.ChoiceField(required=False)
    depends_on = TaskKeysField(
        required=False, help_text="It builds on these, and lands after them."
    )
    priority = forms.IntegerField(initial=0, help_text="Higher goes first.")
    model = forms.CharField(required=False, help_text="Empty for its module's.")
    engine = forms.ChoiceField(required=False, choices=_or_the_modules(ENGINES))
    effort = forms.ChoiceField(required=False, choices=_or_the_modules(get_args(Effort)))

    def __init__(self, project: Project, data: Any, **options: Any) -> None:
        super().__init__(data, label_suffix="", **options)
        self.project = project
        stories = project.stories.exclude(status=Story.Status.REJECTED)
        stories = stories.select_related("module").order_by("title")
        self._offer("story", [("", "None"), *((s.key, _label(s)) for s in stories)])
        names = sorted(project.modules.filter(removed=False).values_list("name", "name"))
        if own := self.initial.get("module"):
            names = list(dict.fromkeys([(own, own), *names]))
        elif names[1:]:
            names.insert(0, ("", "The story's" if stories else "Choose one"))
        self._offer("module", names)

    def _offer(self, name: str, choices: list[tuple[str, str]]) -> None:
        field = self.fields[name]
        assert isinstance(field, forms.ChoiceField)
        field.choices = choices

    def clean_module(self) -> str | None:
        return self.cleaned_data["module"] or None

    @property
    def ticked(self) -> list[str]:
        return TaskKeysField().to_python(self["depends_on"].value())

    @property
    def choices(self) -> list[tuple[Task, bool]]:
        return _choices(self.project, self.ticked, "", self.initial.get("key", ""))


class EditForm(TaskForm, EditsOnlyForm):
    budget_micros = MoneyField(label="The most that this task may cost, in all, $", required=False)

    def __init__(self, task: Task, data: Any) -> None:
        plain = ("key", "title", "description", "acceptance", "priority", "budget_micros")
        initial = {name: getattr(task, name) for name in (*plain, *MODEL_CHOICES)} | {
            "story": task.story.key if task.story else "",
            "module": str(task.module),
            "depends_on": sorted(task.depends_on.values_list("key", flat=True)),
        }
        super().__init__(task.project, data, initial=initial)
        budget = self.fields["budget_micros"]
        budget.help_text = f"It has spent {dollars(task.spent_micros)}."
        if task.budget_micros is None:
            usual = dollars(task.allowance(task.project.task_budget_micros))
            budget.help_text += f" If empty, it gets its agent's allowance, usually {usual}."
        if task.project.escalate:
            budget.help_text += " Escalation adds nothing to an amount that you set here."
        if task.blocked and not self.is_bound:
            budget.widget = forms.HiddenInput()  # Unblock asks for a new one
            budget.help_text = ""


def _label(story: Story) -> str:
    return story.title[:100] + (f" (in {story.module})" if story.module else "")


def _choices(
    project: Project, ticked: Sequence[str], words: str, own_key: str
) -> list[tuple[Task, bool]]:
    """Return the dependencies to offer: the ticked tasks, then unfinished ones matching `words`."""
    others = project.tasks.exclude(key__in=[*ticked, own_key]).exclude(status__in=Task.FINISHED)
    others = others.filter(plans=None).order_by("-pk")
    if words.strip():
        others = others.filter(pk__in=list(islice(matching(others, words), OFFERED)))
    kept = project.tasks.filter(key__in=ticked).order_by("key")
    return [(task, True) for task in kept] + [(task, False) for task in others[:OFFERED]]


@project_view
def dependency_choices(visit: ProjectVisit) -> HttpResponse:
    query = visit.request.GET
    ticked = [
        key for key in TaskKeysField().to_python(query.getlist("depends_on")) if key.isprintable()
    ]
    own_key = key if (key := query.get("task", "")).isprintable() else ""
    choices = _choices(visit.project, ticked, query.get("q", ""), own_key)
    return visit.render("parts/dependency_choices", choices=choices)


@project_view
def new_task(visit: ProjectVisit) -> HttpResponse:
    require(visit.user, visit.project, Role.DEVELOPER)
    form = TaskForm(visit.project, visit.request.POST or None)
    if not visit.context["can_maintain"]:
        for name in ("acceptance", *MODEL_CHOICES):
            form.fields[name].widget = forms.HiddenInput()
    if form.is_valid():
        try:
            task = add_task(visit.user, visit.project, **form.cleaned_data)
        except (BadInput, Forbidden) as error:
            form.add_error(None, str(error))
        else:
            return visit.confirm(f"Added {task}.", visit.home)
    return visit.render_form("task_form", f"Add a task · {visit.project}", form=form)


@project_view
def edit(visit: ProjectVisit, key: str) -> HttpResponse:
    require(visit.user, visit.project, Role.MAINTAINER)
    with project_lock(visit.project):  # nothing may change between the form's check and the edit
        refuse_if_planning(task := find_task(visit.project, key))
        form = EditForm(task, visit.request.POST or None)
        if form.is_valid():
            try:
                said = _save(visit, task, form)
                page, row = ("plan", task.story) if task.is_draft else ("task", task)
                return visit.confirm(said, reverse(page, args=[visit.project, row]))
            except (BadInput, Refused) as error:
                form.add_error(None, str(error))
    return visit.render_form("task_form", f"Edit {task} · {visit.project}", form=form, task=task)


def _save(visit: ProjectVisit, task: Task, form: EditForm) -> str:
    if not form.edits:
        return "Nothing was changed."
    task = edit_task(visit.user, task, **form.edits)
    is_reworded = not set(form.edits).isdisjoint(Task.WORDING)
    return f"Saved {task}." + (AFTER_REWORDING.get(task.status, "") if is_reworded else "")
