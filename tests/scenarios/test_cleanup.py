from datetime import timedelta

import pytest
from django.utils import timezone

from devorch.backlog.tasks import cancel
from devorch.execution import activation
from devorch.execution.cleanup import clean_up
from devorch.models import JournalEntry
from devorch.runtime import dispatch
from devorch.step_names import Step
from tests.support.replies import done, give_up, sh, write

pytestmark = pytest.mark.both_stacks


def test_an_orphan_is_removed_and_its_uncommitted_and_unpushed_work_is_kept(shop):
    shop.run("a", impl="noop")
    worktree = shop.worktree()
    (worktree / "unpushed.txt").write_text("one")
    identity = ("-C", worktree, "-c", "user.name=Owner", "-c", "user.email=owner@example.com")
    shop.repo.git(*identity, "add", "unpushed.txt")
    shop.repo.git(*identity, "commit", "-m", "Unpushed")
    (worktree / "uncommitted.txt").write_text("two")

    clean_up(shop.project)
    assert worktree.exists()
    activation.dismiss(shop.owner, shop.agent())
    dispatch.send(Step.CLEAN_UP_PROJECT, shop.project.pk)
    shop.wait(lambda: shop.events("execution.worktree_removed"))

    ref = shop.task("a").runs.get().rescues.get(ref__contains="unsaved").ref
    assert not worktree.exists()
    assert shop.workspace_git("show", f"{ref}:uncommitted.txt") == "two"
    assert shop.workspace_git("show", f"{ref}:unpushed.txt") == "one"


def test_stray_work_is_kept_before_the_next_task_resets_the_worktree(shop):
    shop.run("a", impl="noop")
    (shop.worktree() / "stray.txt").write_text("mine")
    shop.run("a", "b", impl="noop")
    ref = shop.project.rescues.get(ref__contains="unsaved").ref
    assert shop.workspace_git("show", f"{ref}:stray.txt") == "mine"
    assert "stray.txt" not in shop.repo.files("feature/b")


def test_removing_a_module_retires_its_agent(shop):
    shop.run(impl="noop", modules=[{"name": "api"}, {"name": "web"}])
    shop.load(modules=[{"name": "api"}])
    assert (shop.agent("dev-api").status, shop.agent("dev-web").status) == ("idle", "retired")


def test_retention_drops_only_what_belongs_to_long_finished_tasks(shop, model):
    model.script("merged", write("a.txt") + done())
    model.script("blocked", write("b.txt") + give_up())
    shop.run("merged", "blocked")
    shop.merge("merged")
    transcripts = JournalEntry.objects.filter(run__project=shop.project).values_list(
        "run__task__key"
    )
    clean_up(shop.project)
    assert set(transcripts.all()) == {("merged",), ("blocked",)}

    long_ago = timezone.now() - timedelta(days=91)
    shop.project.runs.update(ended_at=long_ago)
    shop.project.tasks.filter(key="merged").update(finished_at=long_ago)
    shop.project.rescues.update(created_at=long_ago)
    clean_up(shop.project)
    assert set(transcripts.all()) == {("blocked",)}
    refs = shop.workspace_git("for-each-ref", "--format=%(refname)", "refs/devorch/rescue")
    assert refs.split() == [shop.project.rescues.get(run__task__key="blocked").ref]


def test_retention_counts_from_when_the_task_finished(shop, model):
    model.script("a", write("a.txt") + give_up())
    shop.run("a")
    long_ago = timezone.now() - timedelta(days=91)
    shop.project.runs.update(ended_at=long_ago)
    shop.project.rescues.update(created_at=long_ago)
    cancel(shop.owner, shop.task("a"))
    clean_up(shop.project)
    assert JournalEntry.objects.filter(run__project=shop.project).exists()
    assert shop.workspace_git("show", f"{shop.project.rescues.get().ref}:a.txt") == "fine"


def test_what_a_task_left_in_the_home_is_gone_for_the_next(shop, model):
    setup = "mkdir -p ~/.cache/tool && echo whole > ~/.cache/tool/a && echo ran >> ~/.cache/runs"
    leave = "mkdir -p ~/.cache/go-build ~/.config/git; cd; touch .bashrc .config/git/config"
    look = sh("cd; find . -type f ! -path '*/pnpm/rc' | sort; cat .cache/tool/a .cache/runs")
    model.script("a", sh(f"{leave} .cache/tool/b .cache/go-build/c") + give_up())
    model.script("b", look + sh("echo planted > ~/.cache/tool/a"), write("b.txt") + done())
    model.script("c", look, give_up())
    shop.run("a", "b", "c", setup=setup)
    files = "exit 0\n./.cache/go-build/c\n./.cache/runs\n./.cache/tool/a\nwhole\nran"
    assert (model.results("b")[0], model.results("c")) == (files, [f"{files}\nran"])
