"""The moves of a task and its PR after the claim, with what follows for its run and its agent."""

from dataclasses import dataclass
from functools import partial

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils import timezone

from agents.budget import dollars
from agents.text import clip
from devorch.lifecycle.actions import propose_again, supersede
from devorch.lifecycle.events import answer_command, emit, emit_on
from devorch.lifecycle.moves import ActionMoves, PullMoves, TaskMoves
from devorch.lifecycle.runs import count_block, end_run
from devorch.models import Hold, PullRequest, Run, Task
from devorch.run_settings import settings_for_task
from devorch.runtime import dispatch
from devorch.runtime.locks import note_change
from devorch.runtime.masking import sanitize
from devorch.step_names import Step

MAX_CORRECTIONS = 3
FEEDBACK_CAP = 12_000
NOT_BLOCKED = dict.fromkeys(
    ["blocked_code", "blocked_reason", "blocked_origin", "diagnosis", "next_step"], ""
)
WHILE_TAKEN = (
    "Finish and merge it yourself, then say so with `devorch done`. Or commit on its "
    "branch, push that if the project is on a forge, and unblock it: its agent goes on from there."
)


@dataclass
class TaskBlocked(Exception):
    """Why a task cannot go on. A step raises it to end its run."""

    code: str
    origin: Task.Origin
    reason: str
    next_step: str
    diagnosis: str = ""
    may_escalate: bool = False


def lock_task(task: Task) -> Task:
    """Read the task again and lock its row, since a claim does not take the project's lock."""
    return Task.objects.select_for_update(no_key=True).get(pk=task.pk)


def update_task(task: Task, **fields: object) -> None:
    """Store fields of a task other than its status."""
    Task.objects.filter(pk=task.pk).update(**fields)
    vars(task).update(fields)


def hold_tasks(tasks: QuerySet[Task], hold: Hold | None) -> None:
    """Keep these tasks from being claimed while the hold lasts or, with None, free them."""
    tasks.update(hold=hold)


def deliver(task: Task) -> None:
    """End the run and put the task in review, once its PR is open at the run's commit."""
    end_run(task, Run.Outcome.DELIVERED)
    TaskMoves.DELIVER.require(task, feedback="", returning=False, merged_into=None)


def reconsider(task: Task) -> None:
    """Put a blocked task back in review, with its open PR."""
    TaskMoves.RECONSIDER.require(task, **NOT_BLOCKED)


def restore(task: Task) -> None:
    TaskMoves.RESTORE.require(task, finished_at=None)


def block(
    task: Task, why: TaskBlocked, *, trips_breaker: bool = False, by: User | None = None
) -> None:
    """End the task's run, and block or escalate the task. With `by`, nobody is notified."""
    if why.may_escalate and _escalate(task, why):
        return
    is_question = why.code == Task.QUESTION
    run = end_run(task, Run.Outcome.BLOCKED)
    supersede(task.actions.all())
    TaskMoves.PUT_BACK.require(
        task,
        blocked_code=why.code,
        blocked_origin=why.origin,
        blocked_reason=clip(sanitize(why.reason), FEEDBACK_CAP if is_question else 1000),
        diagnosis=clip(sanitize(why.diagnosis), FEEDBACK_CAP),
        next_step=clip(sanitize(why.next_step), FEEDBACK_CAP),
    )
    agent = run.agent if run else None
    about = partial(emit, task.project, task=task, agent=agent, actor=by, pull=_open_pull(task))
    if is_question:
        sentence = f"Task {task} has a question: {why.reason}"
        whole = f"{sentence}\n→ {answer_command(task.project, task)}"
        about("task.question", sentence, notification=whole)
        return
    sentence = f"Task {task} is blocked: {why.reason}"
    evidence = why.diagnosis if why.origin == Task.Origin.CODE else ""
    about("task.stopped" if by else "task.blocked", sentence, evidence=evidence)
    if agent and trips_breaker and not agent.is_planner:  # a person asks for each plan
        count_block(agent)


def _escalate(task: Task, why: TaskBlocked) -> bool:
    """Requeue the task for the next entry of `escalate`, and return whether there was one."""
    entry = next(iter(task.escalations_left), None)
    if entry is None or task.is_taken or (task.has_own_budget and why.code == "budget_exceeded"):
        return False
    run = end_run(task, Run.Outcome.ESCALATED)
    failed = run.model if run else settings_for_task(task).model
    hand_over = f"You take over from {failed}, which could not finish: {why.reason}"
    budget = task.budget_micros if task.has_own_budget else None
    fields = {"escalation": entry.number, "budget_micros": budget, "corrections": 0}
    requeue(task, f"{hand_over}\n{why.diagnosis}", **fields)
    money = "the rest of its budget" if task.has_own_budget else dollars(entry.allowance_micros)
    sentence = f"Task {task} goes from {failed} to {entry.model}, with {money}. {why.reason}"
    pull = _open_pull(task)
    emit(task.project, "task.escalated", sentence, task=task, pull=pull, evidence=why.diagnosis)
    return True


def take(task: Task, user: User, diagnosis: str) -> None:
    """Block the task as taken by this user. No agent gets it until `hand_back`."""
    update_task(task, is_taken=True)
    block(task, _taken(f"{user} took it over.", diagnosis), by=user)


def hand_back(task: Task) -> None:
    """Clear the task's `is_taken` flag. The caller then requeues the task."""
    update_task(task, is_taken=False)


def _taken(reason: str, diagnosis: str) -> TaskBlocked:
    return TaskBlocked("taken", Task.Origin.POLICY, reason, WHILE_TAKEN, diagnosis.strip())


def note_edit(task: Task, what: str) -> None:
    """Make the task's open PR wait for a person, because the task changed after the work was done.

    `what` completes "Its task got …". Raises Refused while the PR's merge is being pushed.
    """
    pull = _open_pull(task)
    if pull is None:
        return
    merge = pull.actions.open().first()
    if merge or task.blocked:  # otherwise its agent is correcting it, and will be told
        pull.add_caution(PullRequest.TASK_EDITED)
        pull.notice = (
            f"Its task got {what} after this work was finished. An earlier approval no longer "
            "counts. Request changes to pass that on to its agent."
        )
        pull.save(update_fields=["caution", "notice"])
    if merge:
        propose_again(merge, pull.caution)
        emit_on(pull, "action.pending", f"{pull}: {pull.notice}")
    elif task.blocked:
        emit_on(pull, "pr.outdated", f"{pull}: {pull.notice}")


def requeue(task: Task, feedback: str = "", **fields: object) -> None:
    """Put the task back in `todo`, ahead of fresh ones, and add `feedback` for its next run.

    A task that a person has taken stays theirs, and keeps the feedback for when it is handed back.
    """
    end_run(task, Run.Outcome.RELEASED)
    supersede(task.actions.all())
    history = "\n\n".join(filter(None, [task.feedback, sanitize(feedback)]))
    update_task(task, returning=True, feedback=clip(history, FEEDBACK_CAP, head=0.25), **fields)
    if task.is_taken:
        block(task, _taken("A person has taken it, and its PR needs more work.", feedback))
        return
    TaskMoves.PUT_BACK.require(task, **NOT_BLOCKED)
    block_stranded(Task.objects.filter(pk=task.pk))
    dispatch.wake(task.project)


def prove_again(task: Task) -> None:
    """Unblock a task whose work is finished, without moving it ahead of fresh tasks."""
    # A fresh task may be the one that fixes the base.
    TaskMoves.PUT_BACK.require(task, returning=False, **NOT_BLOCKED)
    block_stranded(Task.objects.filter(pk=task.pk))


def send_back(
    task: Task, reason: str, evidence: str, *, counts: bool = True, is_red: bool = False
) -> None:
    """Requeue a task whose PR cannot merge, with no new budget.

    Block it after MAX_CORRECTIONS, unless this is no correction that `counts`. If its agent could
    not get it green, it may escalate instead.
    """
    if counts and task.corrections >= MAX_CORRECTIONS:
        next_step = "Unblock it for another try, or fix the branch and `devorch merge` it."
        reason = f"{reason} It went back to its agent {MAX_CORRECTIONS} times already."
        why = TaskBlocked("merge_failed", Task.Origin.CODE, reason, next_step, evidence)
        why.may_escalate = is_red and task.runs.latest("pk").needs_proof
        block(task, why)
        return
    requeue(task, f"{reason}\n{evidence}", corrections=task.corrections + counts, conflict_files=[])
    if not task.is_taken:
        sentence = f"Task {task} goes back to its agent. {reason}"
        pull = _open_pull(task)
        emit(task.project, "task.returned", sentence, task=task, pull=pull, evidence=evidence)


def _open_pull(task: Task) -> PullRequest | None:
    return task.pulls.filter(state=PullRequest.State.OPEN).first()


def close_pull(pull: PullRequest, reason: str, actor: User | None = None) -> None:
    supersede(pull.actions.all())
    is_on_forge = pull.provider_number is not None
    PullMoves.CLOSE.require(pull, close_is_due=is_on_forge)
    if is_on_forge:
        dispatch.send(Step.POLL_PROJECT, pull.project_id)
    emit_on(pull, "pr.closed", f"{pull} was closed.", reason, actor)


def reopen_pull(pull: PullRequest, actor: User, **fields: object) -> None:
    cause = PullRequest.CarryCause.MOVED if pull.carry_cause else ""  # it is closed no longer
    blank = {"notice": "", "merge_sha": "", "carry_cause": cause}
    PullMoves.REOPEN.require(pull, close_is_due=False, **blank, **fields)
    Task.objects.filter(pulls=pull).update(merged_into=None)  # it is a PR of its own again
    emit_on(pull, "pr.reopened", f"{actor} reopened {pull}.", actor=actor)


def _mark_merged(pull: PullRequest, merge_sha: str, how: str = "") -> None:
    ActionMoves.EXECUTE.apply(pull.actions.all())
    supersede(pull.actions.all())
    is_our_branch = pull.run_id is not None
    PullMoves.MERGE.require(pull, merge_sha=merge_sha, notice="", deletion_is_due=is_our_branch)
    if is_our_branch:
        dispatch.send(Step.DELETE_BRANCHES, pull.project_id)
    emit_on(pull, "pr.merged", f"{pull} was merged into {pull.target}{how}.")


def reject_pull(pull: PullRequest, code: str, reason: str, actor: User | None = None) -> None:
    close_pull(pull, reason, actor)
    if pull.task:
        diagnosis = f"{pull} was closed without a merge. Its work is still on {pull.branch}."
        next_step = "Unblock the task with a note on what to do differently, or cancel it."
        why = TaskBlocked(code, Task.Origin.POLICY, reason, next_step, diagnosis)
        block(lock_task(pull.task), why)


def finish_pull(pull: PullRequest, merge_sha: str, how: str = "") -> None:
    """Record that a PR was merged, by devorch or by a person, and finish its task.

    `how` ends the sentence in the feed, as in " by ada".
    """
    _mark_merged(pull, merge_sha, how)
    if pull.task:
        finish_task(lock_task(pull.task), f"Task {pull.task} is done.")


def finish_without_merging(pull: PullRequest, commit: str, how: str) -> None:
    """Record that a PR's work has reached its target in another way, and close it on the forge."""
    if pull.state == PullRequest.State.CLOSED:
        finish_closed_pull(pull, commit, how)
        return
    finish_pull(pull, commit, how)
    if pull.provider_number is not None:
        PullRequest.objects.filter(pk=pull.pk).update(close_is_due=True)
        dispatch.send(Step.POLL_PROJECT, pull.project_id)


def merge_into(pull: PullRequest, receiver: Task, commit: str) -> None:
    """Record that `commit` has put a PR's work on another task's branch."""
    assert pull.task
    supersede(pull.actions.all())
    PullRequest.objects.filter(pk=pull.pk).update(merge_sha=commit, carrying_sha="")
    if (task := lock_task(pull.task)).blocked:
        reconsider(task)
    update_task(task, merged_into=receiver, stack_state=Task.StackState.WAITS)
    note_change()
    sentence = f"{pull} was merged into the branch of {receiver}, and is done once that has landed."
    emit_on(pull, "pr.merged_into_branch", sentence)


def finish_closed_pull(pull: PullRequest, merge_sha: str, how: str = "") -> None:
    """Record that a PR that was closed has been merged all the same."""
    PullMoves.REOPEN.require(pull)
    task = lock_task(pull.task) if pull.task else None
    if task and task.status == Task.Status.DONE:
        _mark_merged(pull, merge_sha, how)
        return
    if task and task.status == Task.Status.CANCELLED:
        reopen(task)
    finish_pull(pull, merge_sha, how)


def finish_task(task: Task, sentence: str, actor: User | None = None) -> None:
    _withdraw_work(task, "Its task was finished without it.")
    TaskMoves.FINISH.require(task, finished_at=timezone.now(), **NOT_BLOCKED)
    emit(task.project, "task.done", sentence, task=task, actor=actor)
    dispatch.wake(task.project)


def reopen(task: Task) -> None:
    """Restore a cancelled task, and unblock the tasks that only its cancellation blocked."""
    restore(task)
    stranded = task.dependents.filter(blocked_code="dependency_cancelled")
    TaskMoves.PUT_BACK.apply(
        stranded.exclude(depends_on__status=Task.Status.CANCELLED), **NOT_BLOCKED
    )


def cancel(task: Task, actor: User) -> None:
    _withdraw_work(task, "Its task was cancelled.")
    TaskMoves.CANCEL.require(task, finished_at=timezone.now(), **NOT_BLOCKED)
    emit(task.project, "task.cancelled", f"{actor} cancelled {task}.", task=task, actor=actor)


def drop(task: Task, reason: str) -> None:
    """Cancel a task that devorch itself created and no longer needs, such as a catch-up's."""
    _withdraw_work(task, reason)
    TaskMoves.CANCEL.require(task, finished_at=timezone.now(), **NOT_BLOCKED)
    emit(task.project, "task.cancelled", f"{task} was cancelled. {reason}", task=task)
    block_stranded(task.dependents.all())


def _withdraw_work(task: Task, reason: str) -> None:
    supersede(task.actions.exclude(pull=None))  # first: it raises if a merge is landing
    end_run(task, Run.Outcome.CANCELLED)
    update_task(task, is_taken=False, stack_state="")
    for pull in task.pulls.filter(state=PullRequest.State.OPEN):
        close_pull(pull, reason)  # with no actor, since nobody has reviewed its head


def block_stranded(tasks: QuerySet[Task]) -> None:
    """Block those of these tasks that no agent could ever claim, so that none waits unseen."""
    note_change()  # it is called whenever dependencies have changed
    waiting = tasks.filter(status=Task.Status.TODO, blocked_code="")
    stacked = PullRequest.objects.filter(state=PullRequest.State.OPEN).exclude(start_sha="")
    stranded = waiting.filter(depends_on__status=Task.Status.CANCELLED).exclude(pulls__in=stacked)
    # `update_stacks` blocks those with a PR in a stack. A draft goes on without a dropped task.
    for task in stranded.filter(is_draft=False).distinct():
        names = ", ".join(map(str, task.depends_on.filter(status=Task.Status.CANCELLED)))
        reason = f"It depends on {names}, which was cancelled."
        next_step = "Unblock it to go ahead without that dependency, or cancel it too."
        if (task := lock_task(task)).status == Task.Status.TODO:
            block(task, TaskBlocked("dependency_cancelled", Task.Origin.POLICY, reason, next_step))
    for task in waiting.filter(module__removed=True):
        reason = f"Its module, {task.module}, was removed."
        next_step = "Give it another module and unblock it, or cancel it."
        if (task := lock_task(task)).status == Task.Status.TODO:
            block(task, TaskBlocked("module_removed", Task.Origin.POLICY, reason, next_step))
