"""Every move of a task after its claim, with what follows for its run, PR, actions and agent.

Call these inside `project_lock(project)`. They touch rows only.
"""

from dataclasses import dataclass

from django.contrib.auth.models import User
from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone

from agents.text import clip
from devorch.errors import Refused
from devorch.lifecycle import charges
from devorch.lifecycle.events import emit
from devorch.models import Action, Agent, PullRequest, Run, Task
from devorch.renamed import old_names_of
from devorch.runtime import dispatch
from devorch.runtime.masking import sanitize

__getattr__ = old_names_of(__name__)

BLOCKS_BEFORE_PAUSE = 3
MAX_CORRECTIONS = 3
FEEDBACK_CAP = 12_000
NOT_PAUSED = {"paused_for": "", "pause_reason": "", "hold": None}
NOT_BLOCKED = {"blocked_code": "", "blocked_reason": "", "blocked_origin": "", "diagnosis": ""}


@dataclass
class TaskBlocked(Exception):
    """Why a task cannot go on. A step raises it to end its run."""

    code: str
    origin: Task.Origin
    reason: str
    diagnosis: str


def lock_task(task: Task) -> Task:
    """The task as it is now, held against a claim, which does not take the project's lock."""
    return Task.objects.select_for_update(no_key=True).get(pk=task.pk)


def update(task: Task, **fields: object) -> None:
    Task.objects.filter(pk=task.pk).update(**fields)
    vars(task).update(fields)


def supersede(actions: QuerySet[Action]) -> None:
    """Raises Refused where a merge is past the point of no return."""
    still_open = Action.objects.open() & actions
    if still_open.exclude(landing="").exists():
        raise Refused("Its merge is being pushed at this moment. Look again in a few seconds.")
    still_open.update(status=Action.Status.SUPERSEDED)


def end_run(task: Task, outcome: Run.Outcome) -> Run | None:
    """End the task's live run, if it has one, and free its agent."""
    run = task.runs.live().select_related("agent__module").first()
    if run is None:
        return None
    Run.objects.filter(pk=run.pk).update(
        ended_at=timezone.now(), outcome=outcome, lease_token=F("lease_token") + 1, lease_until=None
    )
    charges.forfeit(run)
    supersede(run.actions.all())
    agent = Agent.objects.filter(pk=run.agent_id).exclude(status=Agent.Status.RETIRED)
    status = Agent.Status.RETIRED if run.agent.module.removed else Agent.Status.IDLE
    agent.update(status=status, **NOT_PAUSED)
    if outcome == Run.Outcome.DELIVERED:
        agent.update(blocks_in_a_row=0)
    dispatch.send("claim", run.agent_id)
    return run


def pause_agent(agent: Agent, cause: Agent.Pause, reason: str) -> None:
    idle = Agent.objects.filter(pk=agent.pk, status=Agent.Status.IDLE)
    if idle.update(status=Agent.Status.PAUSED, paused_for=cause, pause_reason=sanitize(reason)):
        emit(agent.project, "dev.paused", f"{agent} paused. {reason}", agent=agent)


def resume_agents(agents: QuerySet[Agent]) -> int:
    paused = agents.filter(status=Agent.Status.PAUSED)
    paused.filter(hold=None).update(blocks_in_a_row=0)
    in_mid_run = paused.filter(Exists(Run.objects.live().filter(agent=OuterRef("pk"))))
    resumed = in_mid_run.update(status=Agent.Status.WORKING, **NOT_PAUSED)
    return resumed + paused.update(status=Agent.Status.IDLE, **NOT_PAUSED)


def block(task: Task, why: TaskBlocked, *, trips_breaker: bool = False) -> None:
    run = end_run(task, Run.Outcome.BLOCKED)
    supersede(task.actions.all())
    update(
        task,
        status=Task.Status.TODO,
        blocked_code=why.code,
        blocked_origin=why.origin,
        blocked_reason=clip(sanitize(why.reason), 1000),
        diagnosis=clip(sanitize(why.diagnosis), FEEDBACK_CAP),
    )
    agent = run.agent if run else None
    sentence = f"Task {task} is blocked: {why.reason}"
    emit(task.project, "task.blocked", sentence, task=task, agent=agent)
    if agent and trips_breaker:
        Agent.objects.filter(pk=agent.pk).update(blocks_in_a_row=agent.blocks_in_a_row + 1)
        if agent.blocks_in_a_row + 1 >= BLOCKS_BEFORE_PAUSE:
            reason = f"{BLOCKS_BEFORE_PAUSE} tasks in a row were blocked. Look for a common cause."
            pause_agent(agent, Agent.Pause.BREAKER, reason)


def requeue(task: Task, feedback: str = "", **fields: object) -> None:
    """Back to `todo`, ahead of fresh tasks. The next run reads `feedback`, newest last."""
    end_run(task, Run.Outcome.RELEASED)
    supersede(task.actions.all())
    history = "\n\n".join(filter(None, [task.feedback, sanitize(feedback)]))
    feedback = clip(history, FEEDBACK_CAP, head=0.25)
    update(
        task, status=Task.Status.TODO, returning=True, feedback=feedback, **NOT_BLOCKED, **fields
    )
    block_stranded(Task.objects.filter(pk=task.pk))
    dispatch.wake(task.project)


def send_back(task: Task, reason: str, evidence: str) -> None:
    """The merge queue could not take the PR. The agent gets a few tries, on the same budget."""
    if task.corrections >= MAX_CORRECTIONS:
        way_on = "Way on:\nUnblock it for another try, or mend the branch and `devorch merge` it."
        reason = f"{reason} It went back to its agent {MAX_CORRECTIONS} times already."
        block(
            task, TaskBlocked("merge_failed", Task.Origin.CODE, reason, f"{evidence}\n\n{way_on}")
        )
        return
    requeue(task, f"{reason}\n{evidence}", corrections=task.corrections + 1)
    emit(task.project, "task.returned", f"Task {task} goes back to its agent. {reason}", task=task)


def close_pull(pull: PullRequest, reason: str, actor: User | None = None) -> None:
    supersede(pull.actions.all())
    PullRequest.objects.filter(pk=pull.pk).update(
        state=PullRequest.State.CLOSED, close_is_due=pull.provider_number is not None
    )
    if pull.provider_number is not None:
        dispatch.send("poll_project", pull.project_id)
    emit(pull.project, "pr.closed", f"{pull} was closed. {reason}", task=pull.task, actor=actor)


def reject_pull(pull: PullRequest, code: str, reason: str, actor: User | None = None) -> None:
    close_pull(pull, reason, actor)
    if pull.task:
        diagnosis = (
            f"{pull} was closed without a merge. Its work is still on {pull.branch}.\n\n"
            "Way on:\nUnblock the task with a note on what to do differently, or cancel it."
        )
        block(lock_task(pull.task), TaskBlocked(code, Task.Origin.POLICY, reason, diagnosis))


def finish_pull(pull: PullRequest, merge_sha: str) -> None:
    """It is merged, by whatever hand."""
    pull.actions.cleared().update(status=Action.Status.EXECUTED)
    supersede(pull.actions.all())
    PullRequest.objects.filter(pk=pull.pk).update(
        state=PullRequest.State.MERGED, merge_sha=merge_sha, notice=""
    )
    emit(pull.project, "pr.merged", f"{pull} was merged into {pull.target}.", task=pull.task)
    if pull.task:
        task = lock_task(pull.task)
        end_run(task, Run.Outcome.CANCELLED)
        update(task, status=Task.Status.DONE, **NOT_BLOCKED)
        emit(pull.project, "task.done", f"Task {task} is done.", task=task)
        dispatch.wake(pull.project)


def cancel(task: Task, actor: User) -> None:
    supersede(task.actions.exclude(pull=None))  # first, since a merge that is landing refuses
    end_run(task, Run.Outcome.CANCELLED)
    for pull in task.pulls.filter(state=PullRequest.State.OPEN):
        close_pull(pull, "Its task was cancelled.", actor)
    update(task, status=Task.Status.CANCELLED, **NOT_BLOCKED)
    emit(task.project, "task.cancelled", f"{actor} cancelled {task}.", task=task, actor=actor)


def block_stranded(tasks: QuerySet[Task]) -> None:
    """Of these, block the ones that no agent could ever claim, so that they do not wait unseen."""
    waiting = tasks.filter(status=Task.Status.TODO, blocked_code="")
    for task in waiting.filter(depends_on__status=Task.Status.CANCELLED).distinct():
        names = ", ".join(map(str, task.depends_on.filter(status=Task.Status.CANCELLED)))
        reason = f"It depends on {names}, which was cancelled."
        way_on = "Way on:\nUnblock it to go ahead without that dependency, or cancel it too."
        if (task := lock_task(task)).status == Task.Status.TODO:
            block(task, TaskBlocked("dependency_cancelled", Task.Origin.POLICY, reason, way_on))
    for task in waiting.filter(module__removed=True):
        reason = f"Its module, {task.module}, was removed."
        way_on = "Way on:\nGive it another module and unblock it, or cancel it."
        if (task := lock_task(task)).status == Task.Status.TODO:
            block(task, TaskBlocked("module_removed", Task.Origin.POLICY, reason, way_on))
