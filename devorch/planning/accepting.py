"""What a maintainer does with a draft: accept it, reject it, or change the order of its tasks."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.contrib.auth.models import User

from agents.budget import dollars
from agents.text import counted, first_few
from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.backlog.suggestions import suggest_parallelism
from devorch.errors import Refused
from devorch.lifecycle.events import emit
from devorch.models import Story
from devorch.planning.drafts import Draft
from devorch.planning.outlines import mark_as_left, put_in_order, set_dependencies
from devorch.runtime import dispatch
from devorch.runtime.locks import project_lock
from policy import Role


@contextmanager
def as_shown(user: User, story: Story, version: str | None) -> Iterator[Draft]:
    """Lock the project and yield the draft, unless it has changed since `version` was shown."""
    require(user, story.project, Role.MAINTAINER)
    with project_lock(story.project):
        draft = Draft(story)
        if draft.state in ("accepted", "rejected"):
            raise Refused(f"{story} is no draft. It was {draft.state}.")
        if version not in (None, draft.version):
            raise Refused(f"{story} has changed since you saw it, so nothing was done. Look again.")
        yield draft


def accept(user: User, story: Story, version: str) -> str:
    """Release the draft's tasks, if `version` is still the draft's. Return a sentence on that."""
    project = story.project
    with as_shown(user, story, version) as draft:
        if draft.task_at_work:
            raise Refused(f"The planner is still at work on {story}. Wait, or cancel its task.")
        if not draft.waiting:
            raise Refused(f"{story} has no task to accept.")
        _end_planning(draft, "Its draft was accepted as it stood.")
        set_dependencies(project, {row.task.key: row.needs for row in draft.waiting})
        lifecycle.accept_draft(draft.story)
        tasks, most = counted(len(draft.waiting), "task"), dollars(draft.most_micros)
        what = f"{story}: {tasks}, for {most} at the most."
        emit(project, "plan.accepted", f"{user} accepted {what}", actor=user)
        for module in project.modules.filter(pk__in=project.agents.team().values("module")):
            suggest_parallelism(module)
        dispatch.wake(project)
    return f"Accepted {what}"


def reject(user: User, story: Story, version: str | None = None) -> str:
    """Cancel the draft's tasks, and stop its planner. Return a sentence on that."""
    with as_shown(user, story, version) as draft:
        _end_planning(draft, "Its plan was rejected.")
        keys = first_few([row.task.key for row in draft.waiting])
        if draft.story.status == Story.Status.READY:  # only the changes of a later import wait
            mark_as_left(story.tasks.drafts())
        lifecycle.reject_draft(draft.story)
        what = f"{story}, and cancelled {keys}." if keys else f"{story}."
        emit(story.project, "plan.rejected", f"{user} rejected {what}", actor=user)
    return f"Rejected {what}"


def _end_planning(draft: Draft, reason: str) -> None:
    if draft.planning:
        lifecycle.drop(lifecycle.lock_task(draft.planning), reason)


def move_up(user: User, story: Story, key: str, version: str) -> str:
    """Put a task before the one above it. If it depended on that one, that is turned around."""
    with as_shown(user, story, version) as draft:
        needs = {row.task.key: row.needs for row in draft.waiting}
        order = list(needs)
        if key not in order[1:]:
            raise Refused(f"{key} has no task above it that waits to be accepted.")
        place = order.index(key)
        above = order[place - 1]
        order[place - 1 : place + 1] = key, above
        sentence = f"{key} now comes before {above}."
        if above in needs[key]:
            shared = [each for each in (*needs[above], *needs[key]) if each != above]
            later = {k: [above if n == key else n for n in ns] for k, ns in needs.items()}
            set_dependencies(story.project, later | {key: shared, above: [key]})
            sentence = f"{key} now comes before {above}, which depends on it."
        put_in_order(story, order)
        emit(story.project, "plan.edited", f"{user} reordered {story}. {sentence}", actor=user)
    return sentence
