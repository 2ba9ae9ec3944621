"""Celery's tasks, called steps here. Each takes ids and calls one function."""

from collections.abc import Callable

from celery import Task, signals
from celery.exceptions import Ignore
from django.conf import settings
from django.db import connection

from devorch.celery import app
from devorch.execution import claims, cleanup, reconciler
from devorch.execution.run_context import RunContext
from devorch.execution.step_runner import run_step
from devorch.execution.steps import commit, push
from devorch.execution.steps.prepare import prepare_worktree
from devorch.execution.steps.work import run_agent
from devorch.forges import issues, polling
from devorch.merging.queue import merge_next
from devorch.models import Project, Run
from devorch.operations import hold_checks, notifications, summary
from devorch.planning import steps as planning
from devorch.review import integration, outside_changes, upkeep
from devorch.review.opening import open_pull
from devorch.runtime import dispatch, workers
from devorch.step_names import Step


def _prepare(ctx: RunContext) -> None:
    issues.look_before_run(ctx)
    integration.wait_for_catch_up(ctx)
    outside_changes.refresh_below(ctx.task, ctx.workspace)
    prepare_worktree(ctx)


CHAIN: dict[Run.Step, Callable[[RunContext], None]] = {
    Run.Step.PREPARE: _prepare,
    Run.Step.WORK: run_agent,
    Run.Step.COMMIT: commit.commit_tree,
    Run.Step.PUSH: push.push_commit,
    Run.Step.OPEN_PR: open_pull,
}
# A planning task's run ends at `work`, so the later steps find nothing to do.
PLANNING = {Run.Step.PREPARE: planning.prepare, Run.Step.WORK: planning.write_plan}


def _register(step: Run.Step) -> None:
    def body(ctx: RunContext) -> None:
        (PLANNING if ctx.task.is_planning else CHAIN)[step](ctx)

    @app.task(name=step.value)
    def link(run_id: int) -> None:
        if not run_step(run_id, step, body):
            raise Ignore  # Celery then drops the rest of the chain


for _step in CHAIN:
    _register(_step)


@app.task(name=Step.CLAIM)
def claim(agent_id: int) -> None:
    claims.claim(agent_id)


@app.task(name=Step.MERGE)
def merge(queue_id: int) -> None:
    merge_next(queue_id, may_run_suite=False)


@app.task(name=Step.MERGE_WITH_SUITE)
def merge_with_suite(queue_id: int) -> None:
    merge_next(queue_id, may_run_suite=True)


@app.task(name=Step.RECONCILE)
def reconcile() -> None:
    reconciler.reconcile()
    if not settings.ENV.on_demand:  # otherwise `devorch run` prints its own summary
        summary.announce_ends()


@app.task(name=Step.CLEAN_UP)
def clean_up() -> None:
    for project_id in Project.objects.values_list("pk", flat=True):
        dispatch.send(Step.CLEAN_UP_PROJECT, project_id)


@app.task(name=Step.CLEAN_UP_PROJECT)
def clean_up_project(project_id: int) -> None:
    for project in Project.objects.filter(pk=project_id):
        cleanup.clean_up(project)


@app.task(name=Step.POLL)
def poll() -> None:
    for project_id in upkeep.projects_to_look_at().values_list("pk", flat=True):
        dispatch.send(Step.LOOK_AT_REPOSITORY, project_id)
    for project_id in Project.objects.exclude(forge_repo="").values_list("pk", flat=True):
        dispatch.send(Step.POLL_PROJECT, project_id)


@app.task(name=Step.POLL_PROJECT)
def poll_project(project_id: int) -> None:
    for project in Project.objects.filter(pk=project_id):
        polling.poll(project, wait=False)


@app.task(name=Step.LOOK_AT_REPOSITORY)
def look_at_repository(project_id: int) -> None:
    for project in Project.objects.filter(pk=project_id):
        upkeep.look_at_repository(project)


@app.task(name=Step.DELETE_BRANCHES)
def delete_branches(project_id: int) -> None:
    for project in Project.objects.filter(pk=project_id):
        upkeep.after_merges(project)


@app.task(name=Step.CHECK_HOLD)
def check_hold(hold_id: int) -> None:
    hold_checks.check(hold_id)


@app.task(name=Step.CHECK_UP)
def check_up(checkup_id: int) -> None:
    from devorch.operations import checkups  # slow to import, and seldom needed

    checkups.check_up(checkup_id)


@app.task(name=Step.NOTIFY)
def notify(notification_id: int) -> None:
    notifications.deliver(notification_id)


@app.task(name=Step.PING, base=Task)  # in no lane: a busy worker is a healthy one
def ping() -> None:
    workers.this.has_worked.set()


@signals.task_postrun.connect
def _give_back_connection(**details: object) -> None:
    if connection.vendor == "postgresql" or connection.errors_occurred:
        connection.close()
