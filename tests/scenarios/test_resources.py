"""Connections, suites and disk stay bounded, and can be watched."""

import threading

import pytest
from django.conf import settings
from django.db import connection

from devorch.execution.claims import claim
from tests.support.replies import done, sh, write
from tests.support.servers import API_KEY


@pytest.mark.both_stacks
def test_agents_that_wait_for_the_model_hold_no_connection_and_suites_take_turns(shop, model):
    answer, keys = threading.Event(), [f"t{n}" for n in range(12)]  # more than the pool has
    model.default = lambda request: (write(f"{request.task}.txt") + done()).but(gate=answer)
    shop.start(*keys, agents=len(keys), test="sleep 0.1")
    shop.wait(lambda: len(model.requests) == len(keys))
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_stat_activity WHERE state ~ 'in transaction'")
            assert cursor.fetchone()[0] <= 1  # the reconciler may be passing
    answer.set()
    shop.settle()
    assert set(shop.statuses().values()) == {"in_review"}
    checkouts = list(shop.project.workspace_root.glob(".proofs/*"))
    assert len(checkouts) <= settings.ENV.parallel_suites


def test_ten_tasks_that_leave_ignored_folders_use_the_disk_of_one(shop, model):
    shop.repo.commit({".gitignore": "out-*/\ndeps/\n"})

    def litter(request):
        folder = f"out-{request.task}"
        return (
            sh(f"mkdir {folder}; head -c 1M /dev/zero > {folder}/big; touch {request.task}")
            + done()
        )

    model.default = litter
    shop.run(
        *(f"t{n}" for n in range(10)),
        setup="mkdir deps && touch deps/warm",
        test="test -f deps/warm",
    )
    assert set(shop.statuses().values()) == {"in_review"}
    assert len(list(shop.project.workspace_root.rglob("big"))) == 1
    assert (shop.worktree() / "deps/warm").exists()


def test_low_disk_holds_claims_back_with_a_message_until_there_is_room(shop, monkeypatch):
    shop.load("a")
    shop.activate(impl="noop")
    with monkeypatch.context() as patch:
        patch.setattr(settings.ENV, "min_free_mb", 10**12)
        assert claim(shop.agent().pk) is None
    assert "Free some space" in shop.project.claims_held_for
    assert claim(shop.agent().pk)
    assert shop.project.claims_held_for == ""


@pytest.mark.both_stacks
def test_metrics_need_a_token_and_logs_name_the_run_and_hold_no_secret(shop, model):
    shop.repo.commit({"leak.md": API_KEY})
    model.script("a", sh("cat leak.md"), write("a.txt") + done(API_KEY))
    shop.run("a")
    shop.leave()
    shop.load("a", "b")
    claim(shop.agent().pk)

    assert shop.client().get("/metrics").status_code == 401
    assert shop.slug not in shop.client(shop.member(None)).get("/metrics").text
    metrics = shop.client(shop.member("viewer")).get("/metrics").text
    for sample in (
        'queue_depth{project="%s",step="prepare"} 1.0',
        'runs_total{outcome="delivered",project="%s"} 1.0',
        'step_seconds_count{project="%s",step="work"} 1.0',
        'spent_dollars_total{project="%s"} 0.00',
    ):
        assert "devorch_" + sample % shop.slug in metrics
    log = shop.processes.log.read_text()
    assert f"project={shop.slug} agent=dev-app run={shop.pull('a').run_id} step=work" in log
    assert model.results("a") == ["exit 0\n[masked secret]"]
    assert API_KEY not in log + shop.pull("a").body + shop.repo.git("log", "feature/a")
