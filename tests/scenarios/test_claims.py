import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from devorch.execution.claims import claim

pytestmark = [pytest.mark.both_stacks, pytest.mark.quick]


def test_sixteen_simultaneous_claims_on_one_story_all_succeed_and_are_distinct(shop):
    shop.load(stories=[{"title": "One", "tasks": [{"title": f"t{n}"} for n in range(16)]}])
    shop.activate(impl="noop", agents_per_module=16)
    start = threading.Barrier(16)
    # PostgreSQL lets claims overlap. Make them, as far as the pool has connections to spare.
    overlap = threading.Barrier(4 if connection.vendor == "postgresql" else 1, timeout=30)

    def take(agent):
        start.wait()
        try:
            with transaction.atomic():
                run = claim(agent.pk)
                overlap.wait()
            return run and run.task_id
        finally:
            connection.close()

    agents = list(shop.project.agents.all())
    connection.close()
    with ThreadPoolExecutor(16) as pool:
        claimed = list(pool.map(take, agents))
    assert set(claimed) == set(shop.project.tasks.values_list("pk", flat=True))


def test_an_agent_that_is_nudged_twice_claims_once(shop):
    shop.load("a", "b")
    shop.activate(impl="noop")
    assert claim(shop.agent().pk).task.key == "a"
    assert claim(shop.agent().pk) is None
