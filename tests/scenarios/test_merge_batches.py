"""Approved PRs are tested together, and land in one push."""

import random
from contextlib import suppress

import pytest
from django.db import transaction

from devorch.errors import BadInput, Refused
from devorch.review import pulls
from tests.support.witness import pushes


def open_pulls(shop, count, **settings):
    """Made by noop agents, to be quick, and then held to the suite like any others."""
    keys = [f"t{number:02}" for number in range(count)]
    shop.run(*keys, impl="noop", agents=2, **settings)
    shop.leave()
    shop.project.pulls.update(needs_suite=True)
    return [shop.pull(key) for key in keys]


def approve(shop, some, user=None):
    heads = {pull.number: pull.head_sha for pull in some}
    return pulls.approve_merges(user or shop.owner, shop.project, heads)


def drain(shop):
    shop.wait(lambda: not shop.project.actions.queued().exists())


def test_sixteen_green_prs_land_in_two_pushes_each_with_its_own_merge_commit(shop, witness):
    opened, teammate = open_pulls(shop, 16, **witness.settings()), shop.member("maintainer")
    with pytest.raises(Refused, match="has moved on"):
        pulls.approve_merges(teammate, shop.project, {1: None, 2: "0" * 40})
    assert shop.project.actions.pending().count() == 16

    with transaction.atomic():
        approve(shop, opened[:15])
        assert [pull.place_in_queue for pull in opened[-2:]] == [15, None]
        approve(shop, opened[15:], teammate)
    drain(shop)
    assert len(witness.runs()) <= 3
    assert len(pushes(shop.repo)) == 2
    for pull in opened:
        pull.refresh_from_db()
        assert shop.repo.tip(f"{pull.merge_sha}^2") == pull.head_sha
    assert shop.repo.git("log", "-1", "--format=%b").endswith(f"Approved-by: {teammate}")


@pytest.mark.both_stacks
def test_of_sixteen_with_one_clash_only_the_culprit_goes_back(shop, witness):
    clash = "! { test -e rule && git ls-files | grep -q t00; }"
    opened = open_pulls(shop, 16, **witness.settings(clash))
    shop.repo.commit({"rule": ""})
    approve(shop, opened)
    drain(shop)
    assert [key for key, status in shop.statuses().items() if status != "done"] == ["t00"]
    assert "not green once merged" in shop.task("t00").feedback
    assert len(witness.runs()) <= 12


def test_a_batch_that_is_red_by_chance_blames_no_pr(shop, witness):
    flake = witness.path.with_name("flake")
    flake.touch()
    test = f"test ! -e {flake} -o $(git ls-files | wc -l) != 5"
    opened = open_pulls(shop, 4, **witness.settings(test))
    approve(shop, opened)
    shop.wait(lambda: shop.project.actions.filter(is_suspect=True).exists())
    flake.unlink()
    drain(shop)
    assert set(shop.statuses().values()) == {"done"}


def test_a_red_target_is_not_searched_for_a_culprit(shop, witness):
    approve(shop, open_pulls(shop, 4, **witness.settings("false")))
    drain(shop)
    assert shop.project.pulls.filter(notice__contains="main is red with or without").count() == 4
    assert {len(files) for files in witness.runs()} == {1, 5}


def test_a_forge_takes_no_batches(shop):
    with pytest.raises(BadInput, match="merge_batch must be 1 on a forge"):
        shop.load(merge_batch=2, github={"repo": "acme/shop"})


@pytest.mark.both_stacks
def test_whatever_happens_meanwhile_only_tested_trees_of_approved_heads_are_pushed(shop, witness):
    chance, repo = random.Random(15), shop.repo
    opened = open_pulls(shop, 10, merge_batch=4, **witness.settings("sleep 0.3"))
    forbidden = set()

    def withdraw(pull):
        pulls.close(shop.owner, pull)
        forbidden.add(pull.head_sha)

    def move_head(pull):
        more = repo.git("commit-tree", f"{pull.head_sha}^{{tree}}", "-p", pull.head_sha, "-m", "+")
        repo.git("update-ref", f"refs/heads/{pull.branch}", more)
        forbidden.add(more)

    def crash(pull):
        shop.crash()

    # The checkout is left on another branch, so that the owner's own git never races a push.
    def push_to_main(pull):
        repo.git("switch", "-qC", "side", "main")
        before = repo.tip("side")
        repo.commit({f"by-hand-{pull.number}": ""})
        with suppress(AssertionError):  # the queue was quicker
            repo.git("update-ref", "refs/heads/main", "side", before)

    repo.git("switch", "-qc", "side")
    troubles = [withdraw, move_head, push_to_main, crash]
    for trouble in chance.sample(troubles, len(troubles)):
        some = [opened.pop(chance.randrange(len(opened))) for _ in range(2)]
        seen = len(witness.runs())
        approve(shop, some)
        shop.wait(lambda seen=seen: len(witness.runs()) > seen)
        with suppress(Refused):  # it has landed, or is landing
            trouble(chance.choice(some))
    approve(shop, opened)
    drain(shop)

    assert list(shop.statuses().values()).count("done") >= 8
    assert not forbidden & set(repo.git("rev-list", "main").split())
    assert all(repo.files(commit) in witness.runs() for commit in pushes(repo))
    assert len(pushes(repo)) >= 2
