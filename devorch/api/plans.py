"""The API's objects, inputs and views for plans."""

from typing import Any, ClassVar

from django.db.models import QuerySet
from rest_framework import serializers as fields

from devorch.api import inputs
from devorch.api.objects import NullIfEmpty
from devorch.api.views import ProjectView, gets, lists, posts
from devorch.models import Project, Story, Task
from devorch.planning import accepting, requests
from devorch.planning.drafts import Draft, find_plan
from devorch.planning.import_files import PlanFile
from devorch.planning.importing import import_plan
from devorch.planning.spec_files import LARGEST_FILE


def _texts(source: str, meaning: str = "") -> fields.ListField:
    return fields.ListField(child=fields.CharField(), source=source, help_text=meaning or None)


class PlanTaskObject(fields.Serializer[Any]):
    key = fields.CharField(source="task.key")
    title = fields.CharField(source="task.title")
    status = fields.ChoiceField(Task.Status.values, source="task.status")
    dependsOn = _texts("needs")
    description = NullIfEmpty(source="task.description")
    acceptance = NullIfEmpty(source="task.acceptance")
    module = fields.CharField(source="task.module")
    isDraft = fields.BooleanField(source="is_waiting")
    mostMicros = fields.IntegerField(source="most_micros")


class PlanObject(fields.Serializer[Any]):
    story = fields.CharField()
    title = fields.CharField(source="story.title")
    state = fields.ChoiceField(["planning", "draft", "accepted", "rejected"])
    version = fields.CharField(help_text="Send it with `accept`.")
    tasks = PlanTaskObject(many=True, source="rows", help_text="In dependency order.")
    longestChain = _texts("chain")
    mostMicros = fields.IntegerField(source="most_micros", help_text="Of the tasks to accept.")
    functional = _texts("story.functional")
    nonFunctional = _texts("story.non_functional")
    businessRules = _texts("story.business_rules")
    definitionOfDone = _texts("story.definition_of_done")
    assumptions = _texts("plan.assumptions")
    remarks = _texts("plan.remarks", "What was left out, and why.")
    planningTask = NullIfEmpty(source="planning", help_text="While one is unfinished or blocked.")


class PlanEntry(fields.Serializer[Any]):
    story = fields.CharField(source="key")
    title = fields.CharField()

    @staticmethod
    def rows(project: Project) -> QuerySet[Story]:
        return project.stories.filter(plan__isnull=False)


class NewPlan(inputs.Input):
    example: ClassVar = {"spec": ""}  # with any text, it would spend money

    spec = inputs.text(required=True)
    budgetMicros = inputs.micros("budget_micros")


class Revision(inputs.Input):
    example: ClassVar = {"feedback": "Leave out the admin page."}

    feedback = inputs.text(required=True)
    budgetMicros = inputs.micros("budget_micros")


class Import(inputs.Input):
    example: ClassVar = {"name": "spelling", "text": "- [ ] 1. Correct the spelling in the README"}

    name = fields.CharField(max_length=100, help_text="The same name updates the same plan.")
    text = fields.CharField(max_length=LARGEST_FILE, help_text="A tasks.md or tasks.json.")
    spec = inputs.text()
    module = inputs.name()
    tag = inputs.name()


class Acceptance(inputs.Input):
    example: ClassVar = {"version": "0" * 16}

    version = fields.CharField(max_length=100, help_text="The version that was shown.")


class Rejection(inputs.Input):
    version = inputs.name(help_text="The version that was shown. Default: any.")


class PlansView(ProjectView):
    get = lists(PlanEntry, inputs.Page, "List plans")

    @posts(NewPlan, PlanObject, 202, summary="Have the planner turn a spec into a draft")
    def post(self, **given: Any) -> object:
        return Draft(requests.request_plan(self.user, self.project, **given))


class ImportView(ProjectView):
    @posts(Import, PlanObject, 201, summary="Make a draft from another tool's plan")
    def post(self, name: str, text: str, spec: str = "", **choices: Any) -> object:
        file = PlanFile(text, name, spec=spec)
        return Draft(import_plan(self.user, self.project, file, **choices))


class PlanView(ProjectView):
    @gets(PlanObject, "Show a plan, with its tasks", operation_id="plan_retrieve")
    def get(self, key: str) -> object:
        return Draft(find_plan(self.project, key))


class ReviseView(ProjectView):
    @posts(Revision, PlanObject, 202, summary="Have the planner change a draft")
    def post(self, key: str, **given: Any) -> object:
        return Draft(requests.revise(self.user, find_plan(self.project, key), **given))


class AcceptView(ProjectView):
    @posts(Acceptance, PlanObject, summary="Accept a draft, at the version that was shown")
    def post(self, key: str, version: str) -> object:
        accepting.accept(self.user, story := find_plan(self.project, key), version)
        return Draft(story)


class RejectView(ProjectView):
    @posts(Rejection, PlanObject, summary="Reject a draft, and cancel its tasks")
    def post(self, key: str, **given: Any) -> object:
        accepting.reject(self.user, story := find_plan(self.project, key), **given)
        return Draft(story)
