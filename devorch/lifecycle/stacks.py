"""What follows for a stack when one of its tasks changes.

It is worked out once, as the project's lock ends, so that no half-made change is acted on.
"""

from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby

from django.dispatch import receiver

from agents.text import first_few
from devorch.errors import Refused
from devorch.lifecycle import tasks
from devorch.lifecycle.actions import propose_again
from devorch.lifecycle.events import emit
from devorch.models import Project, PullRequest, Task
from devorch.runtime import dispatch
from devorch.runtime.locks import after_changes, note_change
from devorch.runtime.masking import sanitize
from devorch.stacks import Stacks
from devorch.step_names import Step
from policy import Verdict

MOST_FILES = 100


@receiver(after_changes)
def update_stacks(project: Project, **_: object) -> None:
    """Block and free the descendants of closed PRs, and store what each task can do next."""
    stacks = Stacks(project)
    if [task for task in stacks.tasks.values() if _block_or_free(task, stacks)]:
        stacks = Stacks(project)
    news = {task: _facts(task, stacks) for task in stacks.tasks.values()}
    news = {task: new for task, new in news.items() if not new.items() <= vars(task).items()}
    for new, alike in groupby(news, key=news.__getitem__):
        Task.objects.filter(pk__in=[task.pk for task in alike]).update(**new)
    if any(task.status == Task.Status.TODO for task in news):
        dispatch.wake(project)
    if any(task.status == Task.Status.IN_REVIEW for task in news):
        for queue in project.merge_queues.with_work():
            dispatch.send(Step.MERGE, queue.pk)


def _facts(task: Task, stacks: Stacks) -> dict[str, object]:
    ahead = stacks.ahead_of(task)
    return {
        "stack_state": stacks.state_of(task),
        "conflict_files": task.conflict_files if stacks.is_in_line(task) else [],
        "follows_id": ahead.pk if ahead else None,
    }


def _block_or_free(task: Task, stacks: Stacks) -> bool:
    lost = stacks.lost_parents(task)
    if lost and not task.blocked:
        with suppress(Refused):  # its merge may have landed, which the queue finds out first
            tasks.block(tasks.lock_task(task), _parent_closed(lost))
        return True
    if not lost and task.blocked_code == Task.PARENT_CLOSED:
        _free(tasks.lock_task(task))
        return True
    return False


def _parent_closed(lost: list[Task]) -> tasks.TaskBlocked:
    names = first_few([task.key for task in lost])
    is_cancelled = all(task.status == Task.Status.CANCELLED for task in lost)
    what = "which was cancelled" if is_cancelled else "whose PR was closed"
    next_step = (
        f"Reopen or unblock {names}, and this task goes on by itself. To go ahead without that "
        "work, unblock this task."
    )
    reason = f"It builds on {names}, {what}."
    return tasks.TaskBlocked(
        Task.PARENT_CLOSED, Task.Origin.POLICY, reason, next_step, "Its own work is saved."
    )


def _free(task: Task) -> None:
    """Put the task back where it was before it was blocked: in review, or in `todo`."""
    pull = task.pulls.filter(state=PullRequest.State.OPEN).first()
    if pull is None or task.returning:
        tasks.requeue(task)
    else:
        tasks.reconsider(task)
        if not task.merged_into_id:
            last = pull.actions.latest("pk")
            is_by_rule = last.decided_at and not last.decided_by_id  # the queue asks policy again
            verdict = Verdict.AUTO_APPROVE if is_by_rule else Verdict.REQUIRE_APPROVAL
            propose_again(last, last.rule, verdict)
    sentence = f"Task {task} goes on, since nothing that it builds on is closed any more."
    emit(task.project, "task.unblocked", sentence, task=task, pull=pull)


def join_line(task: Task, files: list[str], ahead: Task | None) -> None:
    """Put the task in the line of PRs that conflict in these files, after the task `ahead`."""
    tasks.update_task(
        task, conflict_files=[sanitize(path) for path in files[:MOST_FILES]], follows=ahead
    )
    note_change()


def leave_line(pull: PullRequest) -> None:
    """Stop others from waiting for this PR, which has lost its approval."""
    Task.objects.filter(pulls=pull).update(conflict_files=[])
    note_change()


def note_start(task: Task, heads: Iterable[str]) -> None:
    """Record the parents' heads that the task's work is being put on. Call it before any push."""
    task = tasks.lock_task(task)
    tasks.update_task(task, built_on=list(dict.fromkeys([*task.built_on, *heads])), obstacle={})
    note_change()


def note_obstacle(
    task: Task, heads: dict[str, str], reason: str, is_temporary: bool = False
) -> None:
    """Make the task wait until its parents have other `heads`. `reason` follows "It waits for".

    With `is_temporary`, it is also tried again at each `forget_obstacles`.
    """
    obstacle = {"heads": heads, "reason": sanitize(reason), "is_temporary": is_temporary}
    tasks.update_task(task, obstacle=obstacle)
    note_change()
    sentence = f"Task {task} waits for {reason}."
    said = task.events.filter(kind="task.waiting").order_by("pk").last()
    if not (said and said.text == sanitize(sentence)):
        emit(task.project, "task.waiting", sentence, task=task)


def forget_obstacles(project: Project, only_temporary: bool = True) -> None:
    """Have the tasks that wait for an obstacle try again."""
    held = project.tasks.exclude(obstacle={})
    (held.filter(obstacle__is_temporary=True) if only_temporary else held).update(obstacle={})
    note_change()
