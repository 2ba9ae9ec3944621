"""Control, network and long steps cannot starve each other."""

import json
import threading

import pytest

from devorch.backlog.tasks import add_task
from tests.support.replies import done, write
from tests.support.servers import wait_for


@pytest.mark.both_stacks
def test_tasks_are_claimed_while_eight_pushes_hang(shop, tmp_path):
    origin, hanging = tmp_path / "origin.git", tmp_path / "hanging"
    shop.repo.git("clone", "-q", "--bare", ".", origin)
    hanging.mkdir()
    hook = origin / "hooks/pre-receive"
    hook.write_text(f"#!/bin/sh\ntouch {hanging}/$$; while [ -d {hanging} ]; do sleep 0.2; done\n")
    hook.chmod(0o755)
    shop.start(*(f"t{n}" for n in range(8)), impl="noop", agents=9, repo=str(origin))
    try:
        shop.wait(lambda: len(list(hanging.iterdir())) == 8)
        add_task(shop.owner, shop.project, "late")
        shop.wait(lambda: shop.task("late").status == "in_progress")
    finally:
        hanging.rename(tmp_path / "let go")
    shop.settle()
    assert set(shop.statuses().values()) == {"in_review"}


def test_a_merge_is_tested_while_every_thread_for_agents_is_busy(devorch, repo, model):
    answer, loaded = threading.Event(), threading.Event()
    model.script("a", (write("a.txt") + done()).but(gate=loaded))
    model.default = lambda request: (write(f"{request.task}.txt") + done()).but(gate=answer)
    repo.describe("shop", "a")
    with devorch.start("run", "--agents", 2, "--json", DEVORCH_WORKER_THREADS="1") as run:
        try:
            wait_for(lambda: model.requests)  # or `b` could get the one thread first, and keep it
            devorch("load", repo.describe("shop", "a", "b", "c"))
            loaded.set()
            wait_for(lambda: len(model.requests) == 2 and "feature/a" in repo.branches())
            wait_for(lambda: devorch.status()["pullRequests"])
            repo.commit({"other.txt": "so that the merge needs the suite\n"})
            devorch("merge", "shop", 1)
            assert len(model.requests) == 2
        finally:
            loaded.set()
            answer.set()
        tasks = json.loads(run.communicate(timeout=120)[0])["tasks"]
    assert [task["status"] for task in tasks] == ["done", "in_review", "in_review"]
