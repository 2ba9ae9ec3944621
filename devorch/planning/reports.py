"""Checking the plan that the planner reports, and storing it."""

from collections import Counter
from collections.abc import Iterator

from django.db.models import QuerySet

from agents.planner import MOST_TASKS, ReportedTask, ReportPlan
from agents.text import bullets
from devorch.backlog.own_tasks import owner_of
from devorch.backlog.plan_keys import taken_keys
from devorch.backlog.schema import StorySpec, TaskSpec, validated
from devorch.backlog.task_edits import cycle_problem
from devorch.errors import BadInput
from devorch.models import Module, Plan, Story, Task
from devorch.planning import graph
from devorch.planning.drafts import REQUIREMENTS
from devorch.planning.outlines import Outline, put_in_order, store_outline
from devorch.planning.requests import LONGEST_TITLE
from devorch.runtime.masking import sanitize


def store_report(story: Story, report: ReportPlan) -> None:
    """Store the plan as the story's draft, or raise BadInput with all its faults.

    Call inside `project_lock(project)`.
    """
    modules = {m.name: m for m in story.project.modules.filter(removed=False).order_by("pk")}
    if faults := list(dict.fromkeys(_faults(story, report, modules))):
        raise BadInput(bullets(faults))
    outline: Outline = {}
    for spec in map(_checked, report.tasks):
        text = f"{spec.title} {spec.description}"
        module = modules.get(spec.module or "") or owner_of(text, list(modules.values()))
        wording = {name: getattr(spec, name) for name in Task.WORDING}
        needs = sorted(set(spec.depends_on))
        outline[str(spec.key)] = wording | {"module_id": module.pk, "depends_on": needs}
    remarks = store_outline(story, outline, edits_win=True)
    put_in_order(story, graph.in_order({key: each["depends_on"] for key, each in outline.items()}))
    given = {name: _sentences(getattr(report, name)) for name in REQUIREMENTS}
    stated = {name: given[name] for name in given.keys() & report.model_fields_set}
    checked = validated(StorySpec, title=sanitize(report.title)[:LONGEST_TITLE], **stated)
    Story.objects.filter(pk=story.pk).update(**checked.model_dump(exclude_unset=True))
    assumptions = _sentences(report.assumptions)
    Plan.objects.filter(story=story).update(assumptions=assumptions, remarks=remarks)


def others_to_build_on(story: Story) -> QuerySet[Task]:
    """Return the tasks outside a plan that it may depend on. Another draft may yet be rejected."""
    others = story.project.tasks.filter(plans=None, is_draft=False).exclude(story=story)
    return others.exclude(status=Task.Status.CANCELLED)


def _faults(story: Story, report: ReportPlan, modules: dict[str, Module]) -> Iterator[str]:
    tasks = report.tasks
    if not 0 < len(tasks) <= MOST_TASKS:
        yield f"It has {len(tasks)} tasks. A plan has at least 1, and at most {MOST_TASKS}."
    keys, taken = Counter(task.key.strip() for task in tasks), taken_keys(story.project)
    usable = {*keys, *others_to_build_on(story).values_list("key", flat=True)}
    needs = {task.key.strip(): [key.strip() for key in task.depends_on] for task in tasks}
    for task in tasks:
        key = task.key.strip()
        try:
            _checked(task)
        except BadInput as error:
            yield f"The task {key[:80]} has an invalid {error}"
        if keys[key] > 1:
            yield f"The key {key} is repeated. Each task needs its own."
        if taken.get(key, story.pk) != story.pk:
            yield f"The key {key} belongs to another task of the project. Choose a new one."
        if task.module and task.module.strip() not in modules:
            known = ", ".join(modules)
            yield f"The task {key} names the unknown module {task.module}. There are: {known}."
        for unknown in (needed for needed in needs[key] if needed not in usable):
            yield f"The task {key} depends on the unknown task {unknown}."
    if problem := cycle_problem(needs):
        yield problem


def _checked(task: ReportedTask) -> TaskSpec:
    wording = {name: sanitize(getattr(task, name) or "") for name in Task.WORDING}
    links = {"key": task.key, "module": task.module or None, "depends_on": task.depends_on}
    return validated(TaskSpec, **wording, **links)


def _sentences(texts: list[str]) -> list[str]:
    return [" ".join(sanitize(text).split()) for text in texts if text.strip()]
