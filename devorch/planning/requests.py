"""Asking the planner for a plan, or for a revision of one."""

import re
from pathlib import PurePath

from django.contrib.auth.models import User
from django.db.models import Q
from slugify import slugify

from agents.budget import dollars
from devorch import lifecycle
from devorch.accounts.roles import has_role, require
from devorch.adapters.model import check_price, is_free
from devorch.backlog.keys import first_free
from devorch.backlog.limits import check_budget
from devorch.backlog.notes import checked_text
from devorch.backlog.own_tasks import open_modules
from devorch.backlog.task_edits import change_task, checked_budget
from devorch.backlog.tasks import free_key
from devorch.errors import BadInput, Forbidden, Refused
from devorch.lifecycle.events import emit
from devorch.models import Agent, Plan, Project, Story, Task
from devorch.planning.drafts import REQUIREMENTS, Draft
from devorch.planning.spec_files import LONGEST_SPEC, tidy
from devorch.runtime import dispatch
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import masking_for, sanitize
from policy import Role

LONGEST_KEY = 32  # of a story, whose tasks' keys may begin with it
LONGEST_TITLE = 200
PLAIN_NAMES = ("spec", "readme", "prd", "requirements", "plan", "todo", "notes")


def request_plan(
    user: User, project: Project, spec: str, source: str = "", budget_micros: int | None = None
) -> Story:
    """Have the planner turn a spec into a draft story. `source` names the spec's file, if any.

    The same spec is not paid for twice. A changed file revises its draft.
    """
    require(user, project, Role.DEVELOPER)
    if not (spec := tidy(spec)):
        raise BadInput("The spec is empty. Say what to build.")
    if len(spec) > LONGEST_SPEC:
        raise BadInput(f"A spec may have at most {LONGEST_SPEC:,} characters. Plan it in parts.")
    with masking_for(project):
        spec, source = sanitize(spec), sanitize(source)
    with project_lock(project):
        project.refresh_from_db()
        _check_can_plan(user, project, budget_micros)
        earlier = Plan.objects.filter(story__project=project, is_imported=False).order_by("pk")
        plan = earlier.filter(spec=spec).last()
        if plan and _has_an_answer(draft := Draft(plan.story)):
            _set_budget(draft, budget_micros)
            return plan.story
        same = Q(spec=spec) | Q(source=source) if source else Q(spec=spec)
        plan = earlier.filter(same, story__status=Story.Status.DRAFT).last()
        story = plan.story if plan else new_story(project, _name(spec, source), _headline(spec))
        Plan.objects.update_or_create(story=story, defaults={"spec": spec, "source": source})
        _start(user, story, "", budget_micros)
    return story


def revise(user: User, story: Story, feedback: str, budget_micros: int | None = None) -> Story:
    """Have the planner change a draft as the feedback asks."""
    require(user, story.project, Role.DEVELOPER)
    with masking_for(story.project):
        feedback = sanitize(checked_text(feedback))
    with project_lock(story.project):
        draft = Draft(story)
        _check_can_plan(user, draft.project, budget_micros)
        if draft.why_not_revise:
            raise Refused(draft.why_not_revise)
        if not draft.task_at_work:
            _start(user, draft.story, feedback, budget_micros)
        elif draft.task_at_work.description == feedback:
            _set_budget(draft, budget_micros)
        else:
            raise Refused(f"The planner is still at work on {story}. Revise it when that is done.")
    return story


def new_story(project: Project, name: str, title: str) -> Story:
    """Create a draft story, with a key made from `name`. Or reuse a rejected one of that key."""
    key = slugify(name[:1000], max_length=LONGEST_KEY, word_boundary=True, save_order=True)
    rejected = project.stories.filter(status=Story.Status.REJECTED, plan__isnull=False)
    taken = project.stories.exclude(pk__in=rejected).values_list("key", flat=True)
    if key.isdecimal():  # which commands would take for a PR's number
        key = f"feature-{key}"
    key = first_free(key or "feature", set(taken))
    Plan.objects.filter(story__project=project, story__key=key).delete()
    blank: dict[str, list[str]] = {name: [] for name in REQUIREMENTS}
    story, _ = project.stories.update_or_create(key=key, defaults={"title": title, **blank})
    lifecycle.make_draft(story)
    return story


def _has_an_answer(draft: Draft) -> bool:
    """Return whether the planner is at work on the story's spec, or has planned it."""
    asked = draft.story.planning_tasks.filter(description="").order_by("pk").last()
    is_planned = asked is not None and asked.status == Task.Status.DONE
    return bool(draft.task_at_work) or (is_planned and bool(draft.rows))


def _check_can_plan(user: User, project: Project, budget_micros: int | None) -> None:
    open_modules(project)
    check_price(project, project.model)
    usual = project.plan_budget_micros
    if budget_micros is None:
        if not (usual or is_free(project, project.model)):
            raise BadInput("limits.plan_budget is $0, which pays for no model call.")
        return
    check_budget(project, budget_micros)
    if budget_micros > usual and not has_role(user, project, Role.MAINTAINER):
        raise Forbidden(f"Only a maintainer may spend more than {dollars(usual)} on a plan.")


def _set_budget(draft: Draft, micros: int | None) -> None:
    if draft.task_at_work and micros is not None:
        task = lifecycle.lock_task(draft.task_at_work)
        change_task(task, budget_micros=checked_budget(task, micros))


def _start(user: User, story: Story, feedback: str, budget_micros: int | None) -> None:
    """Add a planning task for the story, in place of any that is unfinished."""
    project = story.project
    for task in story.planning_tasks.exclude(status__in=Task.FINISHED):
        lifecycle.drop(lifecycle.lock_task(task), f"{user} asked for the plan again.")
    Plan.objects.filter(story=story).update(asked_by=user)
    project.agents.get_or_create(name=Agent.PLANNER, module=None)
    task = project.tasks.create(
        key=free_key(project, f"plan-{story.key}"),
        title=f"{'Revise' if feedback else 'Write'} a plan: {story.title}",
        description=feedback,
        plans=story,
        budget_micros=budget_micros,
        has_own_budget=budget_micros is not None,
    )
    sentence = f"{user} asked the planner to {'revise' if feedback else 'write'} {story}."
    emit(project, "plan.requested", sentence, task=task, actor=user, details=feedback)
    dispatch.wake(project)


def _name(spec: str, source: str) -> str:
    stem = PurePath(source).stem
    return _headline(spec) if stem.lower() in ("", *PLAIN_NAMES) else stem


def _headline(spec: str) -> str:
    """Return the spec's title, or else the start of its first line."""
    body = re.sub(r"\A---\n.*?\n---\n+", "", spec, flags=re.DOTALL)  # front matter
    return " ".join(body.partition("\n")[0].lstrip("# ").split())[:100] or "Feature"
