"""Every command and git operation passes through policy."""

import pytest

from devorch.actions.approvals import approve, deny
from devorch.errors import Refused
from devorch.execution.activation import activate
from tests.support.replies import done, sh, write

pytestmark = pytest.mark.both_stacks


def test_a_denied_command_does_not_run_and_an_allowed_one_needs_no_autonomy(shop, model):
    model.script("a", sh("touch ran && curl x") + sh("cd . && ls 2>/dev/null"))
    permissions = {"allow": ["Terminal(ls)"], "deny": ["Terminal(curl)"]}
    shop.run("a", permissions=permissions, autonomy={"terminal": "require_approval"})
    assert model.results("a") == [
        "Denied, and not run: policy forbids it: deny rule Terminal(curl).",
        "exit 0\nREADME.md",
    ]
    assert list(shop.project.actions.order_by("pk").values_list("status", "rule")) == [
        ("denied", "deny rule Terminal(curl)"),
        ("executed", "allow rule Terminal(ls)"),
    ]


def test_a_pending_command_holds_no_lease_and_a_denial_reaches_the_model(shop, model):
    model.script("a", sh("touch ran"), sh("ls"))
    shop.run("a", permissions={"ask": ["Terminal(touch)"]})
    assert (shop.agent().status, shop.project.runs.get().lease_until) == ("waiting", None)
    deny(shop.owner, shop.pending(), "Not on a Friday.")
    shop.settle()
    assert model.results("a") == [
        "Denied, and not run: operator said no. Not on a Friday.",
        "exit 0\nREADME.md",
    ]


def test_each_git_action_can_wait_for_a_person_and_the_chain_resumes_there(shop):
    kinds = ["git_commit", "git_push", "pr_open"]
    shop.run("a", impl="noop", autonomy=dict.fromkeys(kinds, "require_approval"))
    for kind in kinds:
        assert (shop.pending().type, "feature/a" in shop.repo.branches()) == (
            kind,
            kind == "pr_open",
        )
        approve(shop.owner, shop.pending())
        shop.settle()
    assert shop.pending().type == "git_merge"
    assert shop.project.actions.filter(status="executed", decided_by=shop.owner).count() == 3


@pytest.mark.parametrize("autonomy", ["deny", "require_approval"])
def test_a_denied_push_blocks_the_task(shop, autonomy):
    shop.run("a", impl="noop", autonomy={"git_push": autonomy})
    if autonomy == "require_approval":
        deny(shop.owner, shop.pending())
    assert (shop.statuses(), shop.task("a").blocked_origin) == ({"a": "denied"}, "policy")
    assert shop.repo.branches() == {"main"}


def test_a_waiting_push_cannot_be_approved_once_its_branch_is_protected(shop):
    shop.run("a", impl="noop", autonomy={"git_push": "require_approval"})
    shop.load("a", autonomy={"git_push": "require_approval"}, protected=["feature/*"])
    with pytest.raises(Refused, match="feature/a is a protected branch"):
        approve(shop.owner, shop.pending())
    assert (shop.pending().type, shop.repo.branches()) == ("git_push", {"main"})


def test_agents_act_with_the_present_role_of_who_started_them(shop, model):
    shop.load("a")
    teammate = shop.member("maintainer")

    def demote(request):
        teammate.memberships.update(role="developer")
        return write("a.txt") + done()

    model.script("a", demote)
    shop.attend()
    activate(teammate, shop.project)
    shop.settle()
    assert shop.project.holds.get().cause == "role"
    assert not shop.project.actions.filter(type="git_push").exists()
    assert not shop.task("a").blocked


def test_a_default_branch_of_any_name_is_protected_from_every_setting(shop):
    shop.repo.git("branch", "-m", "production")
    before = shop.repo.tip("production")
    permissions = {"allow": ["GitMerge()"]}
    shop.run("a", impl="noop", autonomy={"git_merge": "auto_approve"}, permissions=permissions)
    shop.repo.git("checkout", "-qb", "topic")
    shop.run("a", "b", autonomy={"git_merge": "auto_approve"}, permissions=permissions, impl="noop")
    assert [action.rule for action in shop.project.actions.pending()] == [
        "production is a protected branch"
    ] * 2
    assert shop.repo.tip("production") == before


def test_an_approval_after_a_restart_resumes_the_turn_with_its_other_calls(shop, model):
    model.script("a", sh("echo once >> log") + sh("touch b") + sh("cat log"), done())
    shop.run("a", permissions={"ask": ["Terminal(touch)"]})
    shop.kill("long")
    approve(shop.owner, shop.pending())
    shop.settle()
    assert model.results("a") == ["exit 0", "exit 0", "exit 0\nonce"]
    assert (shop.statuses(), len(model.requests)) == ({"a": "in_review"}, 2)
