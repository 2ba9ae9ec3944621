"""SQL that is written once, and how much work a turn and a noop task may take."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from devorch import steps
from devorch.execution.claims import claim
from devorch.models import Attendance, Project, Task
from devorch.models.statements import increase, prepared
from gitops.runner import Git
from tests.support.replies import done, sh, write

pytestmark = pytest.mark.both_stacks


@prepared
def tasks_in(project_id, status):
    tasks = Task.objects.filter(project=project_id, status=status)
    return tasks.select_related("project").order_by("pk")


def test_each_call_reads_the_present_rows_for_its_own_arguments(shop):
    shop.load("a", "b")
    project = shop.project
    first, second = tasks_in(project.pk, "todo")
    assert (first.key, first.built_on, first.project.slug) == ("a", [], shop.slug)
    assert tasks_in(project.pk, "done") == tasks_in(0, "todo") == []
    project.tasks.filter(key="a").update(status="done")
    assert (tasks_in(project.pk, "done"), tasks_in(project.pk, "todo")) == ([first], [second])


def test_each_thread_reads_through_its_own_connection(shop):
    def titles():
        try:
            return [task.title for task in tasks_in(project.pk, "todo")]
        finally:
            connection.close()

    shop.load("a")
    project, before = shop.project, shop.task("a").title
    with transaction.atomic(), ThreadPoolExecutor(1) as other:
        project.tasks.update(title="Not committed")
        assert tasks_in(project.pk, "todo")[0].title == "Not committed"
        assert other.submit(titles).result() == [before]


def test_the_time_is_that_of_each_call(shop, monkeypatch):
    live = prepared(lambda project_id: Attendance.objects.live().filter(project=project_id))
    shop.load("a")
    shop.attend()
    [attendance] = live(shop.project.pk)
    with monkeypatch.context() as patch:
        patch.setattr(timezone, "now", lambda: attendance.alive_until + timedelta(seconds=1))
        assert live(shop.project.pk) == []


def test_a_query_that_would_keep_its_first_time_is_refused(database):
    frozen = prepared(lambda: Attendance.objects.filter(alive_until__gt=timezone.now()))
    with pytest.raises(TypeError, match="use `now`"):
        frozen()


def test_only_the_matching_rows_are_increased(shop):
    shop.load("a", "b")
    where = {"project_id": shop.project.pk, "key": "a"}
    assert [increase(Task, where, spent_micros=n) for n in (2**40, -1)] == [1, 1]
    assert (shop.task("a").spent_micros, shop.task("b").spent_micros) == (2**40 - 1, 0)
    assert increase(Project, {"id": 0}, spent_micros=1) == 0


def work_of_next_task(shop, monkeypatch):
    """Return the SQL and the git commands of a task. The workers leave an unattended one alone."""
    queries, commands, run_git = [], [], Git.__call__

    def note_query(execute, sql, *details):
        queries.append(sql)
        return execute(sql, *details)

    def note_command(git, *arguments, **options):
        commands.append(arguments)
        return run_git(git, *arguments, **options)

    agent = shop.agent()
    with monkeypatch.context() as patch, connection.execute_wrapper(note_query):
        patch.setattr(Git, "__call__", note_command)
        run = claim(agent.pk)
        for step in steps.CHAIN:
            steps.app.tasks[step](run.pk)
    assert shop.task(run.task.key).status == "in_review"
    return [sql for sql in queries if not sql.startswith("BEGIN")], commands


def test_a_noop_task_takes_few_queries_and_git_commands(shop, monkeypatch):
    shop.load("first", "second")
    shop.activate(impl="noop")
    work_of_next_task(shop, monkeypatch)  # which makes the worktree
    queries, commands = work_of_next_task(shop, monkeypatch)
    assert len(queries) <= 115
    assert len(commands) <= 22


def test_a_turn_takes_few_queries(shop, model, monkeypatch):
    model.script("a", *(sh(f"echo {n}") for n in range(5)), write("a.txt") + done())
    shop.load("a")
    shop.activate(impl="real")
    queries, _ = work_of_next_task(shop, monkeypatch)
    calls = [n for n, sql in enumerate(queries) if 'INSERT INTO "devorch_reservation"' in sql]
    assert calls[4] - calls[3] <= 22
