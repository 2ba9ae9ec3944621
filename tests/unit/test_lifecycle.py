"""Random moves, in any order, on real rows. Each is made whole or refused whole."""

from contextlib import suppress
from uuid import uuid4

import pytest
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from devorch import lifecycle
from devorch.accounts.roles import operator
from devorch.errors import Refused
from devorch.lifecycle.moves import IllegalMove
from devorch.models import Agent, Project, PullRequest, Task
from devorch.review.opening import propose_merge, store
from policy import Ruling, Verdict

WHY = lifecycle.TaskBlocked("stuck", Task.Origin.MODEL, "No way.", "")


class World:
    """Each move is given any task and any agent, whether or not they are fit for it."""

    def __init__(self):
        self.user = operator()
        self.project = project = Project.objects.create(slug=uuid4().hex)
        module = project.modules.create(name="app")
        for name in "ab":
            project.agents.create(module=module, name=name, activated_by=self.user)
            project.tasks.create(module=module, key=name)

    def claim(self, task, agent):
        if not task.blocked:
            lifecycle.start_run(agent, task)

    def ask(self, task, agent):
        if run := task.runs.live().filter(agent__status=Agent.Status.WORKING).first():
            decision = Ruling(Verdict.REQUIRE_APPROVAL, "a rule")
            owners = {"project": self.project, "task": task, "run": run, "key": uuid4().hex}
            lifecycle.create_action(decision, type="terminal", **owners)
            lifecycle.await_approval(run)

    def approve(self, task, agent):
        if action := task.actions.last():
            lifecycle.decide_action(action, self.user, approved=True)
            if action.run:
                lifecycle.stop_waiting(action.run)

    def deliver(self, task, agent):
        run = task.runs.last()
        lifecycle.deliver(task)
        pull = open_pull_of(task) or PullRequest(project=self.project, task=task, needs_suite=False)
        pull.run, pull.target = run, "main"
        store(pull)
        propose_merge(pull)

    def block(self, task, agent):
        lifecycle.block(task, WHY, trips_breaker=True)

    def requeue(self, task, agent):
        lifecycle.requeue(task, "Again.")

    def send_back(self, task, agent):
        lifecycle.send_back(task, "It conflicts.", "")

    def merge(self, task, agent):
        if pull := task.pulls.last():
            lifecycle.finish_pull(pull, "0" * 40)

    def reject(self, task, agent):
        if pull := task.pulls.last():
            lifecycle.reject_pull(pull, "pr_closed", "No.")

    def reconsider(self, task, agent):
        if pull := open_pull_of(task):
            lifecycle.reconsider(task)
            propose_merge(pull)

    def cancel(self, task, agent):
        lifecycle.cancel(task, self.user)

    def restore(self, task, agent):
        lifecycle.restore(task)

    def pause(self, task, agent):
        lifecycle.pause_agent(agent)

    def resume(self, task, agent):
        lifecycle.resume_agents(self.project.agents.all())


def open_pull_of(task):
    return task.pulls.filter(state="open").first()


def check_invariants(project):
    for task in project.tasks.all():
        live = task.runs.live().exists()
        assert live == (task.status == "in_progress")
        assert (task.status == "done") == task.pulls.filter(state="merged").exists()
        assert not task.blocked or task.status == "todo"
        merges = task.actions.open().exclude(pull=None).count()
        assert merges == (task.status == "in_review")
        if task.finished:
            assert not open_pull_of(task)
            assert not task.actions.open().exists()
    for agent in project.agents.all():
        assert agent.runs.live().exists() == (agent.status in ("working", "waiting"))
        waits = project.actions.pending().filter(run__agent=agent).exists()
        assert waits == (agent.status == "waiting")
        assert bool(agent.pause_reason) == (agent.status == "paused")
    assert not project.actions.open().filter(run__ended_at__isnull=False).exists()
    assert not project.runs.filter(outcome="").exclude(ended_at=None).exists()


# Claims and deliveries are weighted, or few sequences would get as far as a PR.
MOVES = [name for name in vars(World) if not name.startswith("_")] + ["claim", "deliver"] * 4
NAMES = st.sampled_from("ab")


@settings(max_examples=10)
@given(st.lists(st.tuples(st.sampled_from(MOVES), NAMES, NAMES), min_size=25, max_size=25))
def test_no_sequence_of_moves_breaks_an_invariant(database, moves):
    with transaction.atomic():
        world = World()
        project = world.project
        for move, key, name in moves:
            with suppress(IllegalMove, Refused), transaction.atomic():
                getattr(world, move)(project.tasks.get(key=key), project.agents.get(name=name))
            check_invariants(project)
        transaction.set_rollback(True)


def test_a_finished_task_cannot_be_put_back(database):
    world = World()
    task = world.project.tasks.get(key="a")
    lifecycle.cancel(task, world.user)
    with pytest.raises(IllegalMove):
        lifecycle.requeue(task)
    assert world.project.tasks.get(key="a").status == "cancelled"
