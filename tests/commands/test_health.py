"""A worker that cannot take work recovers or fails, and `alive` and `status` say which."""

import re
import threading

import pytest
import redis

from devorch.errors import Refused
from devorch.operations import health
from devorch.runtime.workers import this
from tests.support.replies import done, write
from tests.support.servers import PASSWORD, Redis, free_port, team_urls, wait_for


@pytest.fixture
def broker(devorch):
    devorch.env["DEVORCH_BROKER_URL"] = url = team_urls()["DEVORCH_BROKER_URL"]
    (server := Redis(url)).start()
    yield redis.from_url(url)
    server.stop()


def problems(devorch):
    return dict(devorch.query("SELECT role, problem FROM devorch_process"))


def test_workers_outlast_a_read_only_or_full_redis_and_say_so_meanwhile(
    devorch, broker, repo, model
):
    thinking = threading.Event()
    model.script("busy", (write("a.txt") + done()).but(gate=thinking))
    model.script("next", write("b.txt") + done())
    repo.describe("shop", "busy")
    with (
        devorch.serving("worker", "--queue", "long") as long,
        devorch.serving("worker", "--queue", "short") as short,
        devorch.serving("beat") as beat,
    ):
        wait_for(lambda: len(problems(devorch)) == 3)
        devorch.activate(agents=2)
        wait_for(lambda: model.requests)
        broker.replicaof("127.0.0.1", free_port())
        wait_for(lambda: all(problems(devorch).values()))
        assert "read only replica" in devorch("alive", "long", status=1).stderr
        assert "the reconciler" in devorch("add", "shop", "Next").stderr

        broker.replicaof("no", "one")
        wait_for(lambda: devorch.statuses() == {"busy": "in_progress", "next": "in_review"})
        wait_for(lambda: not any(problems(devorch).values()))
        devorch("alive", "short", "long", "beat")
        assert [process.poll() for process in (long, short, beat)] == [None] * 3
        broker.config_set("maxmemory", 1)
        wait_for(lambda: "maxmemory" in problems(devorch)["long"])
        broker.config_set("maxmemory", 0)
        thinking.set()
        wait_for(lambda: devorch.statuses()["busy"] == "in_review")

        beat.kill()
        beat.wait()
        said = devorch("status", "shop").stdout
        assert re.search(
            r"long-1@\S+: version .*; suite slots: 0 busy, 2 free; engines: builtin", said
        )
        assert re.search(r"(?s)beat-1@.*It has died.*Beat is down", said)


def test_a_wrong_redis_password_stops_a_worker_and_fails_alive(devorch, broker):
    wrong = {"DEVORCH_BROKER_URL": devorch.env["DEVORCH_BROKER_URL"].replace(PASSWORD, "not-it")}
    for command in (["worker", "--queue", "long"], ["beat"]):
        assert "Check DEVORCH_BROKER_URL" in devorch(*command, status=2, **wrong).stderr
    assert "invalid username-password" in devorch("alive", "long", status=1, **wrong).stderr


def test_a_worker_that_is_older_than_the_schema_takes_no_work_and_says_so(devorch, repo):
    repo.describe("shop")
    with devorch.serving("worker", "--queue", "short", DEVORCH_LEASE_SECONDS="18") as worker:
        devorch.activate(impl="noop")
        wait_for(lambda: problems(devorch))
        devorch.query("INSERT INTO django_migrations VALUES (NULL, 'devorch', '9999_next', '2030')")
        devorch("add", "shop", "Next")
        assert worker.wait(60) == 2
    assert devorch.statuses() == {"next": "todo"}
    assert "older than the database" in devorch("status", "shop").stdout
    for command in (["worker", "--queue", "long"], ["backup", "file"]):
        assert "older than the database" in devorch(*command, status=2).stderr


def test_a_worker_that_gets_no_ping_is_stalled_and_then_fails(database, monkeypatch):
    monkeypatch.setattr(this, "name", "deaf")
    monkeypatch.setattr(this, "role", "deaf")
    heart, seen = health._Heartbeat(), []
    while not heart.failure:
        heart.beat()
        seen.append(heart._row.get().problem)
    heart._row.delete()
    assert (seen[0], seen[len(seen) // 2]) == ("", health.STALLED)
    assert isinstance(heart.failure, Refused)
