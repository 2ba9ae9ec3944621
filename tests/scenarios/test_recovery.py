"""A way back from every stop."""

import pytest

from devorch.backlog import tasks
from devorch.errors import BadInput, Refused
from devorch.execution import activation, attendances
from devorch.execution.taking import take
from devorch.execution.waits import Waits
from devorch.models import Project
from devorch.operations.removal import remove_project
from devorch.review import pulls
from devorch.review.diffs import diff_so_far
from devorch.review.hand_merges import mark_done
from tests.support.replies import done, give_up, sh, write

BACKLOG = [{"title": "a"}, {"title": "b", "depends_on": "a"}]


def start_a_long_command(shop, model, *then):
    model.script("a", write("first.txt"), sh("echo late > last.txt; sleep 600"), *then)
    model.script("b", write("b.txt") + done())
    shop.start(tasks=BACKLOG)
    shop.wait((shop.worktree() / "last.txt").exists)


def waits(shop):
    return {task.key: Waits(shop.project).of(task) for task in shop.project.tasks.all()}


@pytest.mark.both_stacks
def test_a_cancelled_task_comes_back_with_what_its_last_command_wrote(shop, model):
    start_a_long_command(shop, model, done())
    tasks.cancel(shop.owner, shop.task("a"))
    assert shop.statuses() == {"a": "cancelled", "b": "dependency_cancelled"}
    tasks.reopen(shop.owner, shop.task("a"))
    with pytest.raises(Refused, match="is not cancelled"):
        tasks.reopen(shop.owner, shop.task("a"))
    shop.settle()
    assert shop.repo.files("feature/a") == {"README.md", "first.txt", "last.txt"}
    assert waits(shop) == {"a": "a review of PR #1", "b": "the merge of a"}


def test_a_task_is_taken_after_a_crash_handed_back_and_finished_by_hand(shop, model):
    start_a_long_command(shop, model, sh("cp mine.txt ours.txt") + done())
    shop.kill("long")
    branch, repo = take(shop.owner, shop.task("a")), shop.repo
    assert repo.files(branch) == {"README.md", "first.txt", "last.txt"}
    assert waits(shop)["a"] == "the person who took it"

    repo.git("switch", "-q", branch)
    repo.commit({"mine.txt": "mine\n"})
    assert take(shop.owner, shop.task("a")) == branch
    repo.git("switch", "-q", "main")
    tasks.unblock(shop.owner, shop.task("a"))
    shop.settle()
    assert "ours.txt" in repo.files(shop.pull("a").head_sha)

    mark_done(shop.owner, shop.task("a"))
    shop.settle()
    assert (shop.pull("a").state, shop.statuses()["b"]) == ("closed", "in_review")


def test_a_stopped_run_stays_stopped_and_its_project_can_be_removed(shop, model):
    start_a_long_command(shop, model)
    tasks.stop(shop.owner, shop.task("a"))
    assert "+late" in diff_so_far(shop.task("a")).abridged()
    shop.settle()
    assert (shop.statuses()["a"], shop.commands_running()) == ("interrupted", [])

    model.script("a", sh("touch again; sleep 600"))
    tasks.unblock(shop.owner, shop.task("a"))
    shop.wait((shop.worktree() / "again").exists)
    root, refs = shop.project.workspace_root, shop.repo.git("for-each-ref")
    remove_project(shop.owner, shop.project)
    assert not Project.objects.filter(slug=shop.slug).exists()
    assert (root.exists(), shop.commands_running()) == (False, [])
    assert shop.repo.git("for-each-ref") == refs


def test_work_with_a_secret_is_not_pushed_by_take(shop, model):
    model.script("a", sh("printf 'ghp_%s' $(printf 'a1B2c3%.0s' 1 2 3 4 5 6) > key"), give_up())
    shop.run("a")
    with pytest.raises(Refused, match=r"(?s)key:1.*git fetch"):
        take(shop.owner, shop.task("a"))
    assert shop.repo.branches() == {"main"}


def test_a_closed_pr_is_reopened_once_and_merges(shop):
    shop.run("a", impl="noop")
    pulls.close(shop.owner, pull := shop.pull("a"))
    pulls.reopen(shop.owner, pull)
    with pytest.raises(Refused, match="is open"):
        pulls.reopen(shop.owner, pull)
    assert shop.merge("a").status == "executed"


def test_only_the_chosen_tasks_start_while_their_command_runs(shop):
    shop.load(tasks=[*BACKLOG, {"title": "c"}])
    assert waits(shop)["a"] == "execution to be activated"
    with pytest.raises(BadInput, match="Add `--task a`"):
        attendances.attend(shop.project, ["b"])
    mark_done(shop.owner, shop.task("b"))
    with attendances.renewing(attendances.attend(shop.project, ["b", "c"])):
        shop.activate(impl="noop")
        shop.settle()
        assert shop.statuses() == {"a": "todo", "b": "done", "c": "in_review"}
        assert waits(shop)["a"] == "the end of `devorch run --task`"
        activation.pause(shop.owner, shop.project)
    assert waits(shop)["a"] == "the project to be resumed"
    shop.attend()
    activation.resume(shop.owner, shop.project)
    shop.settle()
    assert shop.statuses()["a"] == "in_review"
