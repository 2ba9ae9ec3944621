"""On random graphs, people approve, correct, close and commit while workers are killed.

Set STACK_SEEDS, as in STACK_SEEDS="$(seq 50)", to try more graphs.
"""

import itertools
import os
import random
import time
from contextlib import suppress

import pytest

from devorch.backlog import tasks
from devorch.errors import Refused
from devorch.review import pulls
from devorch.review.outside_changes import refresh
from devorch.runtime.locks import project_lock
from devorch.stacks import Stacks
from tests.support.replies import done, sh
from tests.support.stacks import graph

KEYS, DEEDS = "abcdef", 16
SEEDS = os.environ.get("STACK_SEEDS", "1 2 3").split()


class Person:
    """Each change is a new file that starts with its task's key, so that its owner is known."""

    def __init__(self, shop, dice):
        self.shop, self.dice, self.counter = shop, dice, itertools.count()
        self.approved = {}  # by merge action: the task's own files in the diff that was shown

    def agent(self, request):
        key = request.task
        return sh(f"rm -f {key}-agent-*; echo >{key}-agent-{next(self.counter)}") + done()

    def act(self):
        deeds = [*[self.approve] * 4, *[self.correct, self.commit, self.kill, self.go_on] * 2]
        deed, key = self.dice.choice([*deeds, self.close, self.cancel]), self.dice.choice(KEYS)
        print(deed.__name__, key, self.shop.statuses())
        if self.shop.pull(key):
            with suppress(Refused):
                deed(key)

    def approve(self, key):
        pull = self.shop.pull(key)
        refresh(pull)
        shown = {name for name in self.shop.own_files(key) if name.startswith(key)}
        if pull.state == "open" and self.shop.pull(key).head_sha == pull.head_sha:
            [merge] = pulls.approve_merges(
                self.shop.owner, pull.project, {pull.number: pull.head_sha}
            )
            self.approved.setdefault(merge.pk, shown)

    def correct(self, key):
        pulls.request_changes(self.shop.owner, self.shop.pull(key), "Change it.")

    def close(self, key):
        pulls.close(self.shop.owner, self.shop.pull(key))

    def cancel(self, key):
        tasks.cancel(self.shop.owner, self.shop.task(key))

    def go_on(self, key):
        """Reopen or unblock this task, or any that is blocked."""
        task = self.shop.task(key)
        if task.status == "cancelled":
            tasks.reopen(self.shop.owner, task)
        elif task := task if task.blocked else self.shop.project.tasks.blocked().first():
            if task.blocked_code == "pr_closed" and self.dice.random() < 0.5:
                pulls.reopen(self.shop.owner, self.shop.pull(task.key))
            else:
                tasks.unblock(self.shop.owner, task)

    def commit(self, key):
        """Push a commit to the task's branch, or to main, without checking either out."""
        repo, name = self.shop.repo, f"{key}-hand-{next(self.counter)}"
        branch = self.dice.choice([f"feature/{key}"] * 3 + ["main"])
        with suppress(AssertionError):  # the branch may move, or go, at any moment
            old = repo.tip(branch)
            blob = repo.git("rev-parse", f"{old}:README.md")
            entry = f"100644 blob {blob}\t{'main' * (branch == 'main')}{name}"
            tree = repo.git("mktree", stdin=f"{repo.git('ls-tree', old)}\n{entry}\n")
            new = repo.git("commit-tree", tree, "-p", old, "-m", "By hand")
            repo.git("update-ref", f"refs/heads/{branch}", new, old)
            refresh(self.shop.pull(key))

    def kill(self, key):
        self.shop.crash(self.dice.choice(["long", "short"]))
        self.shop.processes.start_missing()

    def finish(self):
        """Approve and unblock all that is left. It must come to an end."""
        for _ in range(3 * len(KEYS)):
            self.shop.settle()
            left = [key for key in KEYS if not self.shop.task(key).finished]
            if not left:
                return
            for key in left:
                assert self.shop.waits_for(key)
                with suppress(Refused):
                    if self.shop.task(key).blocked:
                        tasks.unblock(self.shop.owner, self.shop.task(key))
                    elif self.shop.task(key).status == "in_review":
                        self.approve(key)
        raise AssertionError({key: self.shop.waits_for(key) for key in KEYS})


def check_stored_states(project):
    with project_lock(project):
        stacks = Stacks(project)
        for task in stacks.tasks.values():
            assert task.stack_state == stacks.state_of(task), (task, task.status)


@pytest.mark.both_stacks
@pytest.mark.parametrize("seed", SEEDS)
def test_only_approved_changes_land_each_after_its_parents_and_nothing_is_stuck(shop, model, seed):
    dice = random.Random(seed)
    needs = {
        k: " ".join(dice.sample(KEYS[:n], min(n, dice.choice([1, 1, 2]))))
        for n, k in enumerate(KEYS)
    }
    person, repo, start = Person(shop, dice), shop.repo, shop.repo.tip()
    repo.git("checkout", "-q", "--detach")
    model.default = person.agent
    shop.start(**graph(**needs), agents=2)
    shop.wait(lambda: shop.project.pulls.count() > 3)
    for _ in range(DEEDS):
        person.act()
        check_stored_states(shop.project)
        shop.settle() if dice.random() < 0.4 else time.sleep(dice.random() / 2)
    person.finish()

    landed = []
    for commit in repo.git("rev-list", "--first-parent", "--reverse", f"{start}..main").split():
        changed = set(repo.git("diff", "--name-only", f"{commit}^", commit).split())
        if all(name.startswith("main") for name in changed):
            continue
        merge = shop.project.actions.get(status="executed", sha=repo.tip(f"{commit}^2"), run=None)
        assert changed == person.approved[merge.pk]
        assert {parent.key for parent in merge.task.depends_on.all()} <= set(landed)
        landed.append(merge.task.key)
    assert sorted(landed) == [key for key in KEYS if shop.statuses()[key] == "done"]
