"""Finding, adding, unblocking, stopping, cancelling and reopening tasks."""

from collections.abc import Sequence
from typing import Any

from django.contrib.auth.models import User

from agents.budget import dollars
from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.backlog.keys import derive_key, first_free
from devorch.backlog.limits import check_budget
from devorch.backlog.model_choices import check_task, validated_choices, with_effects
from devorch.backlog.schema import TaskSpec, validated
from devorch.backlog.suggestions import suggest_parallelism
from devorch.errors import BadInput, NotFound, Refused
from devorch.lifecycle.events import emit
from devorch.models import Hold, Module, Project, PullRequest, Story, Task
from devorch.run_settings import settings_for_task
from devorch.runtime import dispatch
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import sanitize
from devorch.stacks import Stacks
from policy import Role

NOT_ITS_FAULT = (Hold.Cause.BASE_RED, Task.PARENT_CLOSED)  # blocked codes
NO_ANSWER = "gave no answer. Make the safest assumption, and state it in your summary."


def find_task(project: Project, key: str) -> Task:
    task = project.tasks.filter(key=key).first() if key.isprintable() else None
    if task is None:
        raise NotFound(f"{project} has no task {key}.")
    return task


def refuse_if_planning(task: Task) -> None:
    if task.is_planning:
        raise Refused(f"{task} only writes the plan {task.plans}. Revise or reject that plan.")


def is_for_a_draft(story: Story | None) -> bool:
    """Return whether a task that joins this story is one more for a maintainer to accept."""
    if story and story.status == Story.Status.REJECTED:
        raise Refused(f"The story {story} was rejected.")
    return story is not None and story.status == Story.Status.DRAFT and hasattr(story, "plan")


def find_module(project: Project, name: str | None) -> Module:
    """Return the module with this name. With no name, return the project's only module."""
    modules = {module.name: module for module in project.modules.filter(removed=False)}
    if name is None and len(modules) == 1:
        [name] = modules
    if name not in modules:
        problem = f"There is no module {name}" if name else "Name a module"
        raise BadInput(f"{problem}. {project} has: {', '.join(sorted(modules)) or 'none'}.")
    return modules[name]


def find_story(project: Project, key: str | None) -> Story | None:
    story = project.stories.filter(key=key).first() if key else None
    if key and not story:
        raise BadInput(f"{project} has no story {key}.")
    return story


def find_dependencies(project: Project, keys: Sequence[str]) -> list[Task]:
    found = list(project.tasks.filter(key__in=keys, plans=None))
    if unknown := set(keys) - {task.key for task in found}:
        raise BadInput(f"{project} has no task {', '.join(sorted(unknown))} to depend on.")
    return found


def _module_of(story: Story | None) -> str | None:
    """Return the name of the story's module, or else of the module that all its tasks share."""
    if story is None:
        return None
    if story.module:
        return story.module.name
    names = story.tasks.values_list("module__name", flat=True).distinct()[:2]
    return names[0] if len(names) == 1 else None


def free_key(project: Project, stem: str) -> str:
    similar = project.tasks.filter(key__startswith=stem).values_list("key", flat=True)
    return first_free(stem, set(similar))


def add_task(
    user: User,
    project: Project,
    title: str,
    *,
    description: str = "",
    module: str | None = None,
    story: str | None = None,
    key: str | None = None,
    priority: int = 0,
    depends_on: Sequence[str] = (),
    acceptance: str = "",
    engine: str | None = None,
    model: str | None = None,
    effort: str | None = None,
) -> Task:
    require(user, project, Role.DEVELOPER)
    choices = validated_choices({"engine": engine, "model": model, "effort": effort})
    # Like `test`, `acceptance` bypasses permission rules. A model decides who gets the code.
    if acceptance.strip() or any(choices.values()):
        require(user, project, Role.MAINTAINER)
    spec = validated(
        TaskSpec,
        title=title,
        description=description,
        key=key,
        priority=priority,
        depends_on=list(depends_on),
        acceptance=acceptance,
    )
    with project_lock(project):
        if spec.key and project.tasks.filter(key=spec.key).exists():
            raise Refused(f"{project} already has a task {spec.key}.")
        parent = find_story(project, story)
        dependencies = find_dependencies(project, spec.depends_on)
        owner = find_module(project, module or _module_of(parent))
        task = project.tasks.create(
            key=spec.key or free_key(project, derive_key(spec.title)),
            title=spec.title,
            description=spec.description,
            acceptance=spec.acceptance,
            priority=spec.priority,
            module=owner,
            story=parent,
            is_draft=is_for_a_draft(parent),
            **choices,
        )
        check_task(task)
        task.depends_on.set(dependencies)
        emit(project, "task.created", f"{user} added {task}: {task.title}", task=task, actor=user)
        lifecycle.block_stranded(project.tasks.filter(pk=task.pk))
        if owner.agents.exists():
            suggest_parallelism(owner)
        dispatch.wake(project)
    task.refresh_from_db()
    return task


def new_allowance(task: Task, micros: int | None) -> dict[str, Any]:
    """Return the field values that give a task `micros` more to spend, and reset `corrections`.

    Call this only for a person's request. With None, the next claim sets the usual budget.
    """
    if micros is not None:
        check_budget(task.project, micros)
    return {
        "budget_micros": None if micros is None else task.spent_micros + micros,
        "has_own_budget": micros is not None,
        "corrections": 0,
    }


def unblock(
    user: User, task: Task, note: str = "", budget_micros: int | None = None, **choices: str | None
) -> Task:
    """Release a blocked task. `choices` may give it its own `engine`, `model` and `effort`."""
    require(user, task.project, Role.MAINTAINER)
    chosen = validated_choices({name: text for name, text in choices.items() if text is not None})
    with project_lock(task.project):
        task = lifecycle.lock_task(task)
        if not task.blocked:
            raise Refused(f"{task} is not blocked. It is {task.get_status_display().lower()}.")
        if task.module and task.module.removed:
            raise Refused(f"{task} belongs to the removed module {task.module}. Give it another.")
        dropped = _lost_dependencies(task)
        task.depends_on.add(*_kept_dependencies(task, dropped))
        task.depends_on.remove(*dropped)
        if chosen:
            lifecycle.update_task(task, **with_effects(task, chosen))
            check_task(task)
        release(user, task, note, **new_allowance(task, budget_micros))
        model = f", for {settings_for_task(task)}" if chosen else ""
        more = "" if budget_micros is None else f", with {dollars(budget_micros)} more"
        without = f" It no longer depends on {', '.join(map(str, dropped))}." if dropped else ""
        sentence = f"{user} unblocked {task}{model}{more}.{without} {note}"
        emit(task.project, "task.unblocked", sentence, task=task, actor=user)
    return task


def release(user: User, task: Task, note: str, **allowance: Any) -> None:
    """Requeue a locked, blocked task. Its next run is told why it stopped, and gets the note."""
    feedback = f"An earlier attempt was blocked: {task.blocked_reason}\n{task.diagnosis}"
    said = f"{user} unblocked it, and says: {note}"
    if task.has_question:
        feedback = f"An earlier attempt stopped to ask a question.\n{task.diagnosis}"
        reply = f"{user} answers: {note}" if note.strip() else f"{user} {NO_ANSWER}"
        said = f"The agent asked: {task.blocked_reason}\n\n{reply}"
    if note.strip() or task.has_question:
        feedback += f"\n\n{task.notes.create(text=sanitize(said))}"
    elif task.blocked_code in NOT_ITS_FAULT and not allowance["has_own_budget"]:
        feedback = ""  # nothing more is asked, so the finished work is only proved again
    lifecycle.hand_back(task)
    lifecycle.requeue(task, feedback, **allowance)
    lifecycle.resume_agents(task.project.agents.filter(module=task.module).paused_by_blocks())


def _lost_dependencies(task: Task) -> list[Task]:
    """Return its cancelled dependencies, and any through which a closed PR has blocked it."""
    needed = task.depends_on.all()  # not filtered in SQL, because the inbox prefetches it
    if task.built_on and (stacks := Stacks(task.project)).lost_parents(task):
        return sorted((other for other in needed if _cannot_land(other, stacks)), key=str)
    return sorted((other for other in needed if other.status == Task.Status.CANCELLED), key=str)


def _cannot_land(task: Task, stacks: Stacks) -> bool:
    if task.status == Task.Status.CANCELLED or stacks.lost_parents(task):
        return True
    return task.blocked and not task.pulls.filter(state=PullRequest.State.OPEN).exists()


def _kept_dependencies(task: Task, dropped: list[Task]) -> set[Task]:
    """Return the tasks below the `dropped` ones that can land. A task in a stack stays on those."""
    below, stacks = set(dropped if task.built_on else ()), Stacks(task.project)
    kept: set[Task] = set()
    while below:
        needed = set(Task.objects.filter(dependents__in=below).exclude(status=Task.Status.DONE))
        below = {other for other in needed if _cannot_land(other, stacks)}
        kept |= needed - below
    return kept


def unblock_warning(task: Task) -> str:
    """Describe the side effects of unblocking this task, or return an empty string."""
    effects = []
    if task.is_taken:
        effects.append("hands it back from the person who took it to its agent")
    if dropped := _lost_dependencies(task):
        names = ", ".join(f"{other} ({other.state_in_words})" for other in dropped)
        effects.append(f"drops its dependency on {names}")
    return f"Unblocking the task {task} {', and '.join(effects)}." if effects else ""


def unblock_as_shown(
    user: User,
    task: Task,
    note: str = "",
    budget_micros: int | None = None,
    warning: str = "",
    **choices: str,
) -> Task:
    """Unblock a task, unless that has side effects that the user was not shown in `warning`."""
    require(user, task.project, Role.MAINTAINER)
    with project_lock(task.project):
        task = lifecycle.lock_task(task)
        if task.blocked and (due := unblock_warning(task)) not in ("", warning):
            raise Refused(f"{due} If you mean that, open the task and unblock it there.")
        if task.has_question:  # the form that was sent showed another cause, or none
            raise Refused(f"{task} has a question. Open the task, and answer it there.")
        return unblock(user, task, note, budget_micros, **choices)


def cancel(user: User, task: Task) -> Task:
    require(user, task.project, Role.MAINTAINER)
    with project_lock(task.project):
        task = lifecycle.lock_task(task)
        if task.finished:
            raise Refused(f"{task} is already {task.status}.")
        lifecycle.cancel(task, user)
        lifecycle.block_stranded(task.dependents.all())
    return task


def stop(user: User, task: Task) -> Task:
    """End the task's run and block the task. Its work is saved."""
    require(user, task.project, Role.MAINTAINER)
    with project_lock(task.project):
        task = lifecycle.lock_task(task)
        if task.status != Task.Status.IN_PROGRESS:
            raise Refused(f"{task} has no run to stop. It is {task.state_in_words}.")
        next_step = "Unblock it, with a note if it should go another way, or cancel it."
        why = lifecycle.TaskBlocked(
            "interrupted", Task.Origin.POLICY, f"{user} stopped it.", next_step
        )
        lifecycle.block(task, why, by=user)
    return task


def reopen(user: User, task: Task) -> Task:
    """Bring back a cancelled task, with its work and the rest of its budget.

    A task of a rejected plan brings back that plan, as a draft.
    """
    require(user, task.project, Role.MAINTAINER)
    with project_lock(task.project):
        task = lifecycle.lock_task(task)
        if task.status != Task.Status.CANCELLED:
            raise Refused(f"{task} is not cancelled. It is {task.state_in_words}.")
        refuse_if_planning(task)
        if task.story and task.story.status == Story.Status.REJECTED:
            lifecycle.restore_rejected(task.story)
            task = lifecycle.lock_task(task)
        if task.finished:
            lifecycle.reopen(task)
        emit(task.project, "task.reopened", f"{user} reopened {task}.", task=task, actor=user)
        lifecycle.block_stranded(task.project.tasks.filter(pk=task.pk))
        dispatch.wake(task.project)
    task.refresh_from_db()
    return task
