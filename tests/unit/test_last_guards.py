"""The last line that keeps each promise, called directly. Nothing else can make these pass."""

from datetime import timedelta

import pytest
from django.conf import settings
from django.utils import timezone

from agents.proof.verdict import PROOF, Proof
from agents.text import MASK
from devorch.adapters.repository import workspace_of
from devorch.execution.claims import claim
from devorch.execution.run_context import RunContext
from devorch.execution.steps.commit import commit_tree
from devorch.merging.attempt import Attempt, recheck_approval, snapshot_of
from devorch.models import MergeQueue, Run
from devorch.runtime.leases import Lease, LeaseLost
from devorch.runtime.masking import sanitize


def claimed_run(shop):
    """The project is not attended, so the workers leave it alone."""
    shop.load("a")
    shop.activate(impl="real")
    return claim(shop.agent().pk)


@pytest.mark.parametrize("proven", [None, "another tree"])
def test_only_the_proven_tree_is_committed(shop, proven):
    run, workspace = claimed_run(shop), workspace_of(shop.project, lambda: None)
    base = workspace.fetch("main", shop.repo.tip())
    proof = proven and PROOF.to_data(Proof(proven, "true"))
    ready = {"base_commit": base, "parents": [base], "tree": workspace.tree_of(base)}
    shop.project.runs.update(step=Run.Step.COMMIT, branch="feature/a", proof=proof, **ready)
    with pytest.raises(RuntimeError, match="only with its proof"):
        commit_tree(RunContext(Lease.acquire(shop.project.runs.all())))
    run.refresh_from_db()
    assert (run.commit, run.actions.count()) == ("", 0)


@pytest.mark.parametrize(
    ("decider", "status", "is_allowed"),
    [
        ("maintainer", "approved", True),
        ("viewer", "approved", False),
        (None, "auto_approved", False),
    ],
)
def test_a_merge_into_main_lands_only_on_a_maintainers_word(shop, decider, status, is_allowed):
    shop.run("a", impl="noop")
    action = shop.pending()
    lease = Lease.acquire(MergeQueue.objects.filter(pk=action.queue_id))  # so no worker does
    with lease:
        person = decider and shop.member(decider)
        shop.project.actions.filter(pk=action.pk).update(status=status, decided_by=person)
        action.refresh_from_db()
        attempt = Attempt(lease, action)
        assert (
            recheck_approval(snapshot_of(attempt), attempt.workspace.remote.branches())
            is is_allowed
        )


def test_a_worker_that_was_replaced_stores_nothing(shop):
    run = claimed_run(shop)
    frozen = Lease.acquire(shop.project.runs.all())
    shop.project.runs.update(lease_until=timezone.now() - timedelta(seconds=1))
    Lease.acquire(shop.project.runs.all()).write(summary="present")
    with pytest.raises(LeaseLost):
        frozen.write(summary="late")
    run.refresh_from_db()
    assert run.summary == "present"


def test_a_holder_that_was_only_cut_off_keeps_its_lease(shop, settings):
    settings.ENV = settings.ENV.model_copy(update={"lease_seconds": 12})
    claimed_run(shop)
    with Lease.acquire(shop.project.runs.all()) as holder:
        holder._renewed -= settings.ENV.lease_seconds
        shop.project.runs.update(lease_until=timezone.now() - timedelta(seconds=1))
        assert Lease.acquire(shop.project.runs.all()) is None
        holder.write(summary="kept")


def test_stored_text_holds_no_secret_and_nothing_that_steers_a_terminal():
    assert sanitize(f"key={settings.SECRET_KEY}") == f"key={MASK}"
    assert sanitize("\x1b[2Jred\0\u202e") == "\ufffd[2Jred\ufffd\ufffd"
