"""Waiting for approved merges to land, for the commands that approve them."""

from django.db.models import Q

from devorch import holds, lifecycle
from devorch.errors import Refused
from devorch.execution.waits import Waits
from devorch.forges.polling import poll
from devorch.management.display import console
from devorch.models import Action, Hold, Project, PullRequest, Task
from devorch.operations.supervisor import supervising
from devorch.review.stacks import stacks_of
from devorch.review.upkeep import after_merges
from devorch.runtime.locks import project_lock


def await_merge(action: Action, pull: PullRequest) -> str:
    """Wait for one merge, and return a success message. Raise Refused if it did not land."""
    merged, failures = await_merges([action])
    if failures:
        raise Refused(failures[0])
    pull.refresh_from_db()
    return "\n".join(merged)


def await_merges(actions: list[Action]) -> tuple[list[str], list[str]]:
    """Wait for merges, and for what they set going in their stacks.

    Return the messages for those that landed, and for those that did not.
    """
    project = actions[0].project
    ours = Action.objects.filter(pk__in=[action.pk for action in actions])
    unreachable = project.holds.filter(cause=Hold.Cause.REPOSITORY)
    with project_lock(project):
        for hold in unreachable.all():  # it may have been fixed since it was last tried
            holds.lift(hold)
        lifecycle.forget_obstacles(project)
    tasks = [action.task_id for action in actions if action.task_id]
    concerned = Q(pk__in=ours) | Q(task__in=_with_relatives(project, tasks))
    moving = project.actions.queued().filter(concerned)
    approved = list(project.actions.cleared().filter(concerned).values_list("pk", flat=True))
    lasting = unreachable.filter(needs_person=True)
    told: set[str] = set()

    def is_over() -> bool:
        """Return whether to stop waiting, and print each new reason for a delay."""
        put_off = moving.exclude(put_off_at=None).select_related("pull")
        reasons = {f"{action.pull}: {action.result}" for action in put_off}
        reasons |= set(unreachable.filter(needs_person=False).values_list("reason", flat=True))
        for reason in sorted(reasons - told):
            console(stderr=True).print(reason)
        told.update(reasons)
        return not moving.exists() or lasting.exists()

    with supervising(project) as watch:
        watch.wait_until(is_over)
    poll(project)  # so that issues say what has become of them
    after_merges(project)
    held, waits, merged, failures = lasting.first(), Waits(project), [], []
    freed = project.actions.filter(pk__in=approved, pull__state=PullRequest.State.MERGED)
    for action in (ours | freed).select_related("pull__task").order_by("pull__number"):
        pull = action.pull
        assert pull
        if pull.state == PullRequest.State.MERGED:
            merged.append(f"Merged {pull} into {pull.target} as {pull.merge_sha[:12]}.")
        elif not ours.open().filter(pk=action.pk).exists():
            failures.append(f"{pull} was not merged. {_reason(action, pull)}")
        elif held or pull.task is None:
            failures.append(f"{pull} is approved, and waits. {held.reason if held else ''}")
        else:
            failures.append(f"{pull} is approved, and waits for {waits.of(pull.task)}.")
    return merged, failures


def _with_relatives(project: Project, tasks: list[int]) -> set[int | None]:
    """Return the ids of the tasks that share a stack with these, also if these have landed."""
    stacked = project.pulls.filter(state=PullRequest.State.OPEN).exclude(start_sha="")
    children = [pull for pull in stacked if not pull.stacked_on.keys().isdisjoint(map(str, tasks))]
    near = {*tasks, *(pull.task_id for pull in children)}
    stacks = ({row.pull.task_id for row in stack.rows} for stack in stacks_of(Waits(project)))
    return near.union(*(stack for stack in stacks if stack & near))


def _reason(action: Action, pull: PullRequest) -> str:
    task = pull.task
    if task and task.finished:
        return f"Its task is {task.status}."
    reason = action.result or pull.notice or (task.blocked_reason if task else "")
    if task and task.status != Task.Status.IN_REVIEW and not task.blocked:
        reason += "\nThe task is back with its agent. Continue with `devorch run`."
    return reason
