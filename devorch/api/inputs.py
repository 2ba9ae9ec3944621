"""Serializers for request bodies and query strings.

A field's `source` names the domain function's argument, or the queryset's lookup.
"""

from typing import Any, ClassVar

from rest_framework import serializers as fields

from devorch.models import Action, Agent, PullRequest, Task
from devorch.operations.report import USUAL_SINCE
from devorch.review.line_comments import MOST_COMMENTS, Draft
from policy import ActionType


class Input(fields.Serializer[Any]):
    # The example body in /api/docs. It must be safe to send unchanged, so it has no budget.
    example: ClassVar[dict[str, Any]] = {}

    def to_internal_value(self, data: Any) -> Any:
        # Reject unknown fields, so that a misspelt budget is not silently ignored.
        if isinstance(data, dict) and (unknown := data.keys() - self.fields.keys()):
            known = ", ".join(self.fields) or "none"
            raise fields.ValidationError({min(unknown)[:100]: [f"No such field. Known: {known}."]})
        return super().to_internal_value(data)


def micros(source: str) -> fields.IntegerField:
    """Return a field for a budget in micro-dollars. The domain function checks its range."""
    meaning = "In millionths of a dollar: 500000 is $0.50. Leave it out for the budget in force."
    return fields.IntegerField(source=source, required=False, help_text=meaning)


def text(required: bool = False, **options: Any) -> fields.CharField:
    return fields.CharField(
        max_length=100_000, required=required, allow_blank=not required, **options
    )


def name(**options: Any) -> fields.CharField:
    return fields.CharField(max_length=100, required=False, **options)


def priority() -> fields.IntegerField:
    return fields.IntegerField(min_value=-1_000_000, max_value=1_000_000, required=False)


def keys(source: str) -> fields.ListField:
    return fields.ListField(child=name(), max_length=500, source=source, required=False)


class NewProject(Input):
    example: ClassVar = {"project": "shop", "repo": "/repos/shop"}

    project = fields.CharField(max_length=100)
    repo = text(required=True, help_text="The URL to clone, or an absolute path on the server.")
    base = text(help_text="Default: the repository's default branch.")
    setup = text(help_text="Default: what `init` would guess.")
    test = text(help_text="Default: what `init` would guess.")


class Activate(Input):
    devAgentImpl = fields.ChoiceField(Agent.Impl.values, source="impl", required=False)
    taskBudgetMicros = micros("task_budget_micros")


class Parallelize(Input):
    example: ClassVar = {"module": "app"}

    module = fields.CharField(max_length=100)


class ModelChoices(Input):
    engine = name(allow_null=True, allow_blank=True, help_text="For this task only.")
    model = name(allow_null=True, allow_blank=True, help_text="For this task only.")
    effort = name(allow_null=True, allow_blank=True, help_text="For this task only.")


class NewTask(ModelChoices):
    example: ClassVar = {"title": "Correct the spelling in the README"}

    title = text(required=True)
    description = text()
    acceptance = text()
    key = name()
    module = name(help_text="Needed where the project has several.")
    story = name()
    priority = priority()
    dependsOn = keys("depends_on")


class TaskEdits(ModelChoices):
    example: ClassVar = {"description": "Keep the present tests as they are."}

    title = text()
    description = text(allow_null=True)
    acceptance = text(allow_null=True)
    module = name()
    story = name(allow_null=True)
    priority = priority()
    dependsOn = keys("depends_on")
    budgetMicros = fields.IntegerField(
        source="budget_micros",
        required=False,
        allow_null=True,
        help_text="The most that the task may cost in all, in millionths of a dollar.",
    )

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        """Convert a null `description` or `acceptance` to an empty string."""
        return given | {
            name: given[name] or "" for name in {"description", "acceptance"} & {*given}
        }


class Tell(Input):
    example: ClassVar = {"text": "Keep the present names."}

    text = text(required=True)


class Answer(Tell):
    question = text(help_text="The `blockedReason` that was shown. Default: any question.")


class Unblock(ModelChoices):
    note = text()
    budgetMicros = micros("budget_micros")


class Reason(Input):
    reason = text()


def head(meaning: str, **options: Any) -> fields.RegexField:
    return fields.RegexField(r"^[0-9a-f]{40,64}$", help_text=meaning, **options)


class Close(Reason):
    headSha = head("The head that was shown. Default: any.", source="head", required=False)


class LineCommentSerializer(Input):  # the schema drops the suffix
    path = fields.CharField(max_length=4096, trim_whitespace=False)
    text = text(required=True)
    line = fields.IntegerField(min_value=1, required=False, help_text="Omit for the whole file.")
    side = fields.ChoiceField(["new", "old"], required=False, help_text="`old` for a removed line.")


class RequestChanges(Input):
    example: ClassVar = {"feedback": "Add a test for this change."}

    feedback = fields.CharField(max_length=100_000, allow_blank=True, default="")
    comments = fields.ListField(
        child=LineCommentSerializer(), max_length=MOST_COMMENTS, required=False
    )
    headSha = head(
        "The head that was reviewed. Default: the present one.", source="head", default=""
    )
    budgetMicros = micros("budget_micros")

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        drafts = [Draft(head=given["head"], **comment) for comment in given.get("comments", [])]
        return given | {"comments": drafts}


class Since(Input):
    since = head(
        "An earlier head, from the timeline. Shows only what changed after it.", default=""
    )


class Period(Input):
    since = fields.CharField(
        max_length=100, default=USUAL_SINCE, help_text="Such as 90m or 7d, a date, or `all`."
    )


class ShownPull(Input):
    number = fields.IntegerField(min_value=1, max_value=2**31 - 1)
    headSha = head("The head that was shown.", source="head")


class ApprovePulls(Input):
    example: ClassVar = {"pulls": [{"number": 1, "headSha": "0" * 40}]}

    pulls = fields.ListField(child=ShownPull(), min_length=1, max_length=500)


class Remove(Input):
    example: ClassVar = {"confirm": "the project's name"}

    confirm = fields.CharField(max_length=100, help_text="The project's name, once more.")


class After(Input):
    after = fields.IntegerField(min_value=0, max_value=2**62, default=0, help_text="From `last`.")


class Page(Input):
    after = fields.IntegerField(min_value=0, max_value=2**62, default=0, help_text="From `next`.")
    limit = fields.IntegerField(min_value=1, max_value=500, default=100)


class AgentFilter(Page):
    status = fields.ChoiceField(Agent.Status.values, required=False)
    module = name(source="module__name")


class TaskFilter(Page):
    status = fields.ChoiceField(Task.Status.values, required=False)
    module = name(source="module__name")
    story = name(source="story__key")
    blocked = fields.ChoiceField(["true", "false"], required=False)

    def validate(self, lookups: dict[str, Any]) -> dict[str, Any]:
        if blocked := lookups.pop("blocked", None):
            lookups["blocked_code__gt" if blocked == "true" else "blocked_code"] = ""
        return lookups


class PullFilter(Page):
    state = fields.ChoiceField(PullRequest.State.values, required=False)
    task = name(source="task__key")


class ActionFilter(Page):
    status = fields.ChoiceField(Action.Status.values, required=False)
    type = fields.ChoiceField([kind.value for kind in ActionType], required=False)
    task = name(source="task__key")


class EventFilter(Page):
    kind = name(source="kind__startswith", help_text="A kind, or its start, such as `pr.`")
    task = name(source="task__key")
