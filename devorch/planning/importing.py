"""Making a draft story from another tool's plan, with no model."""

from collections import defaultdict
from collections.abc import Iterator

from django.contrib.auth.models import User
from slugify import slugify

from agents.text import counted, first_few
from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.backlog.keys import first_free
from devorch.backlog.own_tasks import owner_of
from devorch.backlog.plan_keys import taken_keys
from devorch.backlog.schema import TaskSpec, validated
from devorch.backlog.tasks import find_module
from devorch.errors import BadInput, Refused
from devorch.lifecycle.events import emit
from devorch.models import Module, Plan, Project, Story, Task
from devorch.planning import graph
from devorch.planning.checklists import read_checklist
from devorch.planning.import_files import PlanFile
from devorch.planning.items import Item, ItemList
from devorch.planning.outlines import ITEM, LEFT, Outline, has_begun, locked_tasks, store_outline
from devorch.planning.requests import LONGEST_TITLE, new_story
from devorch.planning.spec_files import tidy
from devorch.planning.task_master import read_task_master
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import masking_for, sanitize
from policy import Role


def import_plan(
    user: User, project: Project, file: PlanFile, *, module: str | None = None, tag: str = ""
) -> Story:
    """Store the plan as a draft story, whole or not at all. A second import updates that story."""
    require(user, project, Role.DEVELOPER)
    with masking_for(project):
        listed, spec = read_items(file, tag), sanitize(file.spec)
        # Task Master's file is known by its place, and a pasted list with no title by its start.
        unnamed = listed.items[0].title if listed.items and not file.source else listed.tool
        name = file.name or listed.title or unnamed
        title = sanitize(listed.title or name)[:LONGEST_TITLE]
        remarks = [sanitize(r) for r in (*_left_out(listed), *listed.remarks, *file.remarks)]
        source = sanitize(" ".join(filter(None, [file.source or name, listed.tag])))
    with project_lock(project):
        imported = Plan.objects.filter(story__project=project, is_imported=True, source=source)
        plan = imported.select_related("story").first()
        if plan is None and all(item.why_left_out for item in listed.items):
            raise Refused(" ".join(["There is nothing left to do in it.", *remarks]))
        story = plan.story if plan else new_story(project, name, title)
        _open_for_import(user, story)
        own = [find_module(project, module)] if module else _all_modules(project)
        remarks += store_outline(story, _outline(story, listed.items, own))
        facts = {"spec": spec, "source": source, "remarks": remarks, "asked_by": user}
        Plan.objects.update_or_create(story=story, defaults=facts | {"is_imported": True})
        waiting = story.tasks.drafts().count()
        what = f"{counted(waiting, 'task')} to accept" if waiting else "nothing to accept"
        sentence = f"{user} imported {story} from {listed.tool}: {what}."
        emit(project, "plan.imported", sentence, actor=user)
    return story


def read_items(file: PlanFile, tag: str) -> ItemList:
    text = tidy(file.text)
    try:
        if text.lstrip().startswith("{") or file.source.endswith(".json"):
            listed = read_task_master(text, tag)
        elif tag:
            raise BadInput("Only Task Master's file has tags.")
        else:
            listed = read_checklist(text, file.source.lower().endswith("tasks.md"))
        for item in (item for item in listed.items if not item.why_left_out):
            _check(item)
    except BadInput as error:
        raise BadInput(f"{file.source or 'The plan'} was not imported. {error}") from None
    return listed


def _check(item: Item) -> None:
    """Give the item the title and description that its task will have, or raise BadInput."""
    title, description = (sanitize(tidy(text)) for text in (item.title, item.description))
    if len(title) > LONGEST_TITLE:
        title, description = f"{title[: LONGEST_TITLE - 1]}…", f"{title}\n\n{description}"
    try:
        spec = validated(TaskSpec, title=title, description=description)
    except BadInput as error:
        raise BadInput(f"Item {item.number} has an invalid {error}") from None
    item.title, item.description = spec.title, spec.description


def _left_out(listed: ItemList) -> Iterator[str]:
    names = defaultdict(list)
    for item in (item for item in listed.items if item.why_left_out):
        names[item.why_left_out].append(f"{item.number} ({item.title[:60]})")
    for why, items in names.items():
        yield f"Left out: {first_few(items, 10)}. {why}."


def _open_for_import(user: User, story: Story) -> None:
    if story.planning_tasks.to_be_worked().exists():
        raise Refused(f"The planner is revising {story}. Import it again when that is done.")
    if story.status == Story.Status.READY:  # it changes work that a maintainer has released
        require(user, story.project, Role.MAINTAINER)
    elif story.status == Story.Status.REJECTED:
        lifecycle.restore_rejected(story)


def _all_modules(project: Project) -> list[Module]:
    modules = list(project.modules.filter(removed=False).order_by("pk"))
    return modules or [find_module(project, None)]


def _outline(story: Story, items: list[Item], modules: list[Module]) -> Outline:
    tasks = _earlier_tasks(story, items)
    keys = {number: task.key for number, task in tasks.items()}
    taken = set(taken_keys(story.project))
    wanted = [item for item in items if not item.why_left_out]
    for item in (item for item in wanted if item.number not in keys):
        stem = f"{story.key}-{slugify(item.number, max_length=16) or 'task'}"
        keys[item.number] = first_free(stem, taken)
        taken.add(keys[item.number])
    # An item may be ticked once its PR is open. The tasks after it must still build on that PR.
    begun = {n for n, t in tasks.items() if has_begun(t) and t.status != Task.Status.CANCELLED}
    skipped = {item.number for item in items if item.why_left_out} - begun
    needs = graph.without({item.number: item.needs for item in items}, skipped)
    return {
        keys[item.number]: {
            ITEM: item.number,
            "title": item.title,
            "description": item.description,
            "priority": item.priority,
            "module_id": owner_of(f"{item.title} {item.description}", modules).pk,
            "depends_on": sorted(keys[number] for number in needs[item.number]),
        }
        for item in wanted
    }


def _earlier_tasks(story: Story, items: list[Item]) -> dict[str, Task]:
    """Match items, by number, to the tasks of an earlier import. A title counts most."""
    left = [task for task in locked_tasks(story).values() if ITEM in task.outlined]
    found: dict[str, Task] = {}
    for names in (("title", ITEM), ("title",), (ITEM,)):
        tasks = {tuple(task.outlined[name] for name in names): task for task in reversed(left)}
        for item in (item for item in items if item.number not in found):
            values = {"title": item.title, ITEM: item.number}
            task = tasks.pop(tuple(values[name] for name in names), None)
            # With another title, it may be new work that took a finished item's number.
            if task and ("title" in names or not (task.finished or LEFT in task.outlined)):
                found[item.number] = task
        matched = set(found.values())
        left = [task for task in left if task not in matched]
    return found
