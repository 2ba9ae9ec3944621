"""Approved PRs that conflict with each other are corrected one on top of another."""

import pytest

from devorch import lifecycle
from devorch.backlog import tasks
from devorch.execution import attendances
from devorch.review import pulls
from devorch.runtime.locks import project_lock
from tests.support.replies import done, sh

NIGHT = {"base": "night", "permissions": {"allow": ["GitMerge(night)"]}}


@pytest.fixture(autouse=True)
def changelog(shop, model):
    """Each agent adds its line at the end, and settles a conflict by keeping both sides."""

    def reply(request):
        keep_both = f"sed -i -E '/^([<=>]{{7}}|{request.task}$)/d' CHANGELOG.md"
        return sh(f"{keep_both}; echo {request.task} >>CHANGELOG.md") + done()

    model.default = reply
    shop.repo.commit({"CHANGELOG.md": "Changes:\n"})


def entries(shop, branch="main"):
    return shop.repo.git("show", f"{branch}:CHANGELOG.md").split()[1:]


def approve_and_drain(shop, *keys):
    """Approve these in this order, and wait for the queue alone."""
    heads = {shop.pull(key).number: None for key in keys}
    pulls.approve_merges(shop.owner, shop.project, heads)
    shop.wait(lambda: not shop.project.actions.queued().exists())


@pytest.mark.both_stacks
def test_twelve_changelog_lines_on_four_agents_all_land_in_at_most_24_runs(shop):
    keys = [f"t{number:02}" for number in range(12)]
    shop.repo.git("branch", "night")
    shop.run(*keys, agents=4, **NIGHT)
    assert (sorted(entries(shop, "night")), set(shop.statuses().values())) == (keys, {"done"})
    assert shop.project.runs.count() <= 24
    assert not shop.project.tasks.exclude(corrections=0).exists()
    [advice] = shop.events("project.contested_file")
    assert "`CHANGELOG.md merge=union`" in advice


def test_the_remedy_works(shop):
    shop.repo.commit({".gitattributes": "CHANGELOG.md merge=union\n"})
    shop.run(*"abcd")
    shop.approve(*"abcd")
    assert (sorted(entries(shop)), shop.project.runs.count()) == (list("abcd"), 4)


def test_prs_that_a_person_approves_together_need_one_more_approval_together(shop):
    shop.run(*"abcde", agents=2)
    order = [pull.task.key for pull in shop.project.pulls.order_by("number")]
    shop.approve(*order)
    assert (entries(shop), shop.project.actions.pending().count()) == (order[:1], 4)
    assert shop.waits_for(order[2]) == "a review of PR #3, and for the merge of PR #2"
    shop.approve(*order[1:])
    assert (entries(shop), shop.project.runs.count()) == (order, 9)


@pytest.mark.parametrize("verdict", ["close", "request_changes"])
def test_a_line_makes_no_dependency(shop, model, verdict):
    model.default = lambda request: sh(f"echo {request.task} >CHANGELOG.md") + done()
    for key in "abc":
        model.script(key, sh(f"touch {key}.txt; echo {key} >CHANGELOG.md") + done())
    shop.run(*"abc")
    shop.approve(*"abc")
    assert "b.txt" in shop.repo.files("feature/c")
    model.script("b", sh("touch more.txt") + done())
    getattr(pulls, verdict)(shop.owner, shop.pull("b"), "Not like this.")
    shop.settle()
    shop.approve("c")
    assert (shop.statuses()["c"], "b.txt" in shop.repo.files()) == ("done", False)


def test_a_task_that_was_cancelled_and_reopened_is_in_no_line(shop):
    shop.run(*"abc")
    shop.approve("a", "b")
    tasks.cancel(shop.owner, shop.task("b"))
    shop.leave()
    tasks.reopen(shop.owner, shop.task("b"))
    approve_and_drain(shop, "c")
    assert (shop.statuses()["c"], shop.task("c").follows) == ("todo", None)


@pytest.mark.parametrize("cause", ["it alone is run", "the other's agent is paused"])
def test_a_task_does_not_wait_in_line_for_one_that_nobody_will_correct(shop, cause):
    backlog = [
        {"key": key, "title": key, "module": "web" if key == "c" else "app"} for key in "abc"
    ]
    shop.run(tasks=backlog, modules=[{"name": "app"}, {"name": "web"}])
    shop.leave()
    approve_and_drain(shop, *"abc")
    assert shop.waits_for("c").startswith("the correction of PR")
    if cause == "it alone is run":
        attendances.attend(shop.project, ["c"])
    else:
        with project_lock(shop.project):
            lifecycle.pause_agent(shop.agent())
    assert shop.project.tasks.claimable().filter(key="c").exists()
