"""One entrant on one commit: an ordinary task, which the hidden tests then judge."""

from django.contrib.auth.models import User

from agents.proof.identity import not_among
from agents.recipe import SetupFailed
from agents.text import bullets
from devorch import lifecycle
from devorch.actions.approvals import approve, deny
from devorch.evaluation.history import History
from devorch.execution.activation import activate
from devorch.models import Agent, Charge, Hold, MinedCommit, Project, Task, Trial
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import sanitize
from policy import ActionType

NOBODY_TO_ASK = "This command needs an approval, and nobody is here to give one."


def begin(user: User, history: History, commit: MinedCommit, project: Project, cap: int) -> Trial:
    """Start or resume a trial. `cap` is the most that the project may have spent by its end."""
    history.reveal(history.parent_of(commit.sha), project.repo)
    with project_lock(project):
        trial = commit.trials.filter(task__project=project).first() or _create(commit, project)
        task = lifecycle.lock_task(trial.task)
        project.refresh_from_db()
        project.project_budget_micros = cap
        project.save(update_fields=["project_budget_micros"])
        budget = min(project.task_budget_micros, task.spent_micros + cap - project.spent_micros)
        if task.blocked and was_short_of_money(task):
            lifecycle.requeue(task)
        if not task.blocked:
            lifecycle.update_task(task, budget_micros=budget)
        activate(user, project, impl=Agent.Impl.REAL)
    return trial


def _create(commit: MinedCommit, project: Project) -> Trial:
    task = project.tasks.create(
        key=f"commit-{commit}",
        title=commit.title,
        description=commit.description,
        module=project.modules.get(),
    )
    return commit.trials.create(task=task)


def answer_requests(user: User, project: Project) -> int:
    """Approve the pending git actions, deny the pending commands, and return the total."""
    requests = list(project.actions.pending().filter(pull=None))
    for action in requests:
        if action.type == ActionType.TERMINAL:
            deny(user, action, NOBODY_TO_ASK)
        else:
            approve(user, action)
    return len(requests)


def was_short_of_money(task: Task) -> bool:
    """Return whether the task stopped because the evaluation's budget ran out, not its own."""
    project = task.project
    had_less = (task.budget_micros or 0) < project.task_budget_micros
    at_the_cap = project.holds.filter(cause=Hold.Cause.BUDGET).exists()
    return at_the_cap or (had_less and task.blocked_code == "budget_exceeded")


def has_ended(task: Task) -> bool:
    is_over = task.blocked or task.status not in (Task.Status.TODO, Task.Status.IN_PROGRESS)
    return is_over and not (task.blocked and was_short_of_money(task))


def judge(user: User, history: History, trial: Trial) -> None:
    task = trial.task
    trial.result, detail = _result(history, trial.commit, task)
    trial.detail = sanitize(detail)
    with project_lock(task.project):
        trial.save()
        if (task := lifecycle.lock_task(task)).finished:
            return
        if trial.result == Trial.Result.SOLVED:
            lifecycle.finish_task(task, f"The hidden tests of {task} pass.")
        else:
            lifecycle.cancel(task, user)


def _is_its_fault(task: Task) -> bool:
    if task.blocked_code != "budget_exceeded":
        return task.blocked and task.blocked_origin != Task.Origin.INFRA
    # Calls that were cut off excuse the failure only if they took over a quarter of the spend.
    cut_off = Charge.objects.filter(run__task=task, assumed=True).values_list("micros", flat=True)
    return sum(cut_off) <= task.spent_micros / 4


def _result(history: History, commit: MinedCommit, task: Task) -> tuple[str, str]:
    pull = task.pulls.order_by("pk").last()
    if pull is None:
        result = Trial.Result.UNDELIVERED if _is_its_fault(task) else Trial.Result.VOID
        return result, task.blocked_reason or "A person ended it."
    history.collect(pull.branch, task.project.repo)
    try:
        run = history.suite(pull.head_sha, tests_from=commit.sha)
    except SetupFailed as error:
        return Trial.Result.VOID, str(error)
    if run.lacked_services(history.recipe.services):
        return Trial.Result.VOID, "The project's services did not start."
    if commit.passing is None:
        failure = "" if run.green else "The hidden suite is red."
    else:
        missing = not_among(commit.passing, run.with_outcome("passed"))
        failure = f"These do not pass:\n{bullets(missing, 10)}" if missing else ""
    return Trial.Result.WRONG if failure else Trial.Result.SOLVED, failure
