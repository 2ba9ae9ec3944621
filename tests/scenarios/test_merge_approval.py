"""What lands is what a person was shown, and only while everything still allows it."""

from contextlib import suppress
from io import StringIO

import psutil
import pytest
from django.core.management import call_command

from devorch.actions.approvals import approve
from devorch.errors import Refused
from devorch.review import pulls
from devorch.review.promotion import promote
from tests.support.replies import done, give_up, write
from tests.support.repo import NO_BUGS

OVERNIGHT = {"base": "night", "autonomy": {"git_merge": "auto_approve"}}
SLOW_ONCE_MERGED = "test ! -e late.txt || test ! -e a.txt || sleep 2"


def wait_for_the_suite(shop):
    def is_sleeping():
        with suppress(psutil.Error):
            return any(p.name() == "sleep" for p in psutil.Process().children(recursive=True))

    shop.wait(is_sleeping)


def show(shop, name):
    out = StringIO()
    call_command("show", shop.slug, name, stdout=out)
    return out.getvalue()


def drop_last_commit(repo):
    repo.git("reset", "-q", "--hard", "HEAD~1")


def ever_contained(repo, branch):
    return set(repo.git("log", "--format=", "--name-only", "-m", branch).split())


def commit_on_branch(repo, files):
    repo.git("checkout", "-q", "feature/a")
    head = repo.commit(files)
    repo.git("checkout", "-q", "main")
    return head


@pytest.mark.parametrize(
    "change", [{"protected": ["night"]}, {"autonomy": {"git_merge": "require_approval"}}]
)
@pytest.mark.both_stacks
def test_an_automatic_merge_waits_if_a_setting_changed_while_it_was_tested(shop, model, change):
    shop.repo.git("checkout", "-qb", "night")

    def work(request):
        shop.repo.commit({"late.txt": ""})
        return write("a.txt") + done()

    model.script("a", work)
    shop.start("a", test=SLOW_ONCE_MERGED, **OVERNIGHT)
    wait_for_the_suite(shop)
    shop.load("a", test=SLOW_ONCE_MERGED, **OVERNIGHT | change)
    shop.settle()
    assert "a.txt" not in shop.repo.files("night")
    assert shop.pending().pull == shop.pull("a")


@pytest.mark.parametrize("change", ["role", "head", "deny rule", "test command", "target reset"])
def test_an_approved_merge_does_not_land_if_its_grounds_changed_while_it_was_tested(
    shop, model, change
):
    model.script("a", write("a.txt") + done())
    shop.run("a", test=SLOW_ONCE_MERGED)
    shop.leave()
    shop.repo.commit({"late.txt": ""})
    teammate = shop.member("maintainer")
    action = approve(teammate, shop.pending())
    wait_for_the_suite(shop)
    {
        "role": lambda: teammate.memberships.update(role="viewer"),
        "head": lambda: shop.repo.git("branch", "-f", "feature/a", one_commit_more(shop.repo)),
        "deny rule": lambda: shop.project.permissions.create(effect="deny", pattern="GitMerge()"),
        "test command": lambda: shop.load("a", test="test ! -e a.txt"),
        "target reset": lambda: drop_last_commit(shop.repo),
    }[change]()
    shop.wait(lambda: not shop.project.actions.open().filter(pk=action.pk))
    shop.wait(lambda: not shop.project.merge_queues.exclude(lease_until=None))  # past any push
    assert not {"a.txt", "late.txt"} <= ever_contained(shop.repo, "main")


def one_commit_more(repo):
    return repo.git("commit-tree", "feature/a^{tree}", "-p", "feature/a", "-m", "More")


@pytest.mark.parametrize("rewrite", ["reset", "amend the root", "reword"])
@pytest.mark.both_stacks
def test_after_a_rewrite_only_the_agents_change_is_carried_over_at_no_cost(shop, model, rewrite):
    shop.repo.commit({"private.txt": "keep out\n"})
    model.script("a", write("a.txt") + done())
    shop.run("a")
    dropped = shop.repo.tip()
    if rewrite != "reword":
        drop_last_commit(shop.repo)
    if rewrite != "reset":
        shop.repo.git("commit", "-q", "--amend", "-m", "Reworded")
    main = shop.repo.tip()

    assert (shop.merge("a").status, shop.repo.tip()) == ("superseded", main)
    pull = shop.pull("a")
    assert (pull.number, shop.pending().sha) == (1, shop.repo.tip("feature/a"))
    assert pull.run.proof["tree"] == shop.repo.tip("feature/a^{tree}")
    assert shop.merge("a").status == "executed"
    assert shop.repo.git("diff", "--name-only", main, "main") == "a.txt"
    assert dropped not in shop.repo.git("rev-list", "--branches")
    assert (len(model.requests), shop.task("a").corrections) == (1, 0)


def test_carried_work_that_is_red_goes_to_the_agent(shop, model):
    shop.repo.commit({"private.txt": ""})
    model.script("a", write("a.txt") + done(), write("fixed.txt") + done())
    shop.run("a", test="test ! -e a.txt || test -e private.txt || test -e fixed.txt")
    drop_last_commit(shop.repo)
    shop.merge("a")
    assert "The finished work fails on the present main" in model.requests[-1].text
    assert ever_contained(shop.repo, "feature/a") == {"README.md", "a.txt", "fixed.txt"}


def test_a_correction_does_not_bring_back_a_dropped_file_that_the_agent_had_edited(shop, model):
    shop.repo.commit({"private.txt": "keep out\n"})
    first = write("a.txt") + write("private.txt", "keep out\nmore\n") + done()
    model.script("a", first, write("b.txt") + give_up(), done())
    shop.run("a")
    drop_last_commit(shop.repo)
    pulls.request_changes(shop.owner, shop.pull("a"), "Add b.")
    shop.settle()
    assert "were dropped, and must stay out" in model.requests[-1].text
    call_command("unblock", shop.slug, "a", stdout=StringIO())
    shop.settle()
    assert ever_contained(shop.repo, "feature/a") == {"README.md", "a.txt", "b.txt"}


def test_a_commit_that_is_dropped_while_the_agent_works_is_never_pushed(shop, model):
    shop.repo.commit({"private.txt": ""})

    def work(request):
        drop_last_commit(shop.repo)
        return write("a.txt") + done()

    model.script("a", work)
    shop.run("a")
    assert ever_contained(shop.repo, "feature/a") == {"README.md", "a.txt"}
    assert (shop.statuses(), len(model.requests)) == ({"a": "in_review"}, 1)


def test_a_promotion_does_not_bring_back_a_dropped_commit(shop, sandbox):
    dropped = shop.repo.commit({"private.txt": ""})
    shop.repo.git("branch", "night")
    shop.run("a", impl="noop", **OVERNIGHT)
    promotion = promote(shop.owner, shop.project)
    drop_last_commit(shop.repo)
    approve(shop.owner, shop.pending())
    shop.settle()
    assert shop.repo.files() == {"README.md"}
    with pytest.raises(Refused, match=f"git rebase --onto main {dropped[:12]} night"):
        promote(shop.owner, shop.project)

    shop.repo.git("rebase", "--onto", "main", dropped, "night")
    assert promote(shop.owner, shop.project) == promotion
    approve(shop.owner, shop.pending())
    shop.settle()
    assert ever_contained(shop.repo, "main") == {"README.md", "NOOP-a.md"}


def test_a_branch_that_a_person_changed_is_shown_from_the_merge_base_with_its_proof(shop, model):
    model.script("a", write("a.txt") + done())
    shop.run("a", test=NO_BUGS)
    shop.repo.commit({"elsewhere.txt": ""})
    shop.repo.git("checkout", "-q", "feature/a")
    shop.repo.git("merge", "--no-edit", "main")
    head = commit_on_branch(shop.repo, {"mine.txt": "fine\n"})
    shown = show(shop, 1)
    assert [line.split("/")[-1] for line in shown.splitlines() if line.startswith("diff --")] == [
        "a.txt",
        "mine.txt",
    ]
    assert f"the tree of commit {head}" in shown
    assert shop.pending().sha == head

    head = commit_on_branch(shop.repo, {"mine.txt": "BUG\n"})
    shown = show(shop, 1)
    assert f"Its new head, {head[:12]}, is not green" in shown
    assert "The proof below is of an earlier commit" in shown
    assert (shop.statuses(), len(model.requests)) == ({"a": "in_review"}, 1)


def test_the_page_notices_a_persons_commit_before_it_shows_a_diff(shop):
    shop.run("a", impl="noop")
    url, client = f"/projects/{shop.slug}/pulls/1/diff", shop.client(shop.owner)
    old = shop.pull("a").head_sha
    head = commit_on_branch(shop.repo, {"mine.txt": ""})
    assert "has a new head" in client.get(url, {"head": old}).text
    assert "mine.txt" in client.get(url, {"head": head}).text


def test_a_merge_that_cannot_be_compared_with_its_target_waits_for_a_person(shop, model):
    shop.repo.git("checkout", "-qb", "night")
    report = """echo '<testsuite><testcase name="one"/></testsuite>' >$DEVORCH_JUNIT"""

    def work(request):
        shop.repo.commit({"late.txt": ""})
        return write("a.txt") + done()

    model.script("a", work)
    broken_alone = f"test -e a.txt || test ! -e late.txt || exit 127; {report}"
    shop.run("a", test=broken_alone, **OVERNIGHT)
    assert "a.txt" not in shop.repo.files("night")
    assert "could not be compared" in shop.pending().rule
    assert shop.merge("a").status == "executed"


@pytest.mark.parametrize("path", ["deploy/eu/app.yml", "main.tf", ".github/workflows/ci.yml"])
def test_a_guarded_change_waits_before_its_push_with_the_diff_to_look_at(shop, model, path):
    model.script("a", write(path, "launch\n") + done())
    shop.run("a", guarded=["deploy/**", "**/*.tf"], permissions={"allow": ["GitPush()"]})
    push = shop.pending()
    assert (push.type, shop.repo.branches()) == ("git_push", {"main"})
    assert path in push.rule
    assert "+launch" in show(shop, "a")
    url, client = f"/projects/{shop.slug}/actions/{push.pk}/diff", shop.client(shop.owner)
    assert url in client.get(f"/projects/{shop.slug}/").text
    assert "launch" in client.get(url).text
    approve(shop.owner, push)
    shop.settle()
    assert path in shop.repo.files("feature/a")


def test_a_correction_waits_only_for_a_guarded_change_of_its_own(shop, model):
    ci = ".gitlab-ci.yml"
    model.script("a", write(ci) + done(), write("a.txt") + done(), write(ci, "new\n") + done())
    shop.run("a")
    approve(shop.owner, shop.pending())
    shop.settle()
    shop.repo.commit({"Jenkinsfile": "the owner's\n"})
    for waits_for in ("git_merge", "git_push"):
        pulls.request_changes(shop.owner, shop.pull("a"), "More.")
        shop.settle()
        assert shop.pending().type == waits_for


def test_a_script_that_ci_runs_waits_before_its_push_and_other_source_does_not(shop, model):
    steps = "[{run: ./scripts/deploy.sh}, {run: ruff check src/cart.py}]"
    shop.repo.commit({".github/workflows/ci.yml": f"on: push\njobs: {{a: {{steps: {steps}}}}}"})
    model.script("source", write("src/cart.py") + done())
    model.script("script", write("scripts/deploy.sh") + done())
    shop.run("source", "script")
    assert shop.repo.branches() == {"main", "feature/source"}
    assert "scripts/deploy.sh" in shop.project.actions.pending().get(type="git_push").rule
