"""What people write on a forge's PR: approvals, mentions, and their own text."""

import pytest

from devorch.backlog.pull_names import pull_named
from devorch.backlog.task_edits import edit_task
from devorch.backlog.tasks import cancel, reopen
from devorch.errors import NotFound, Refused
from devorch.forges.polling import poll
from devorch.lifecycle.tasks import MAX_CORRECTIONS
from devorch.models import ForgePoll
from devorch.runtime.leases import from_now
from tests.support.forges import next_second, on, poll_twice
from tests.support.replies import done, write


def approve(shop, forge, key, by="lead"):
    return forge.review(shop.pull(key).provider_number, by, "Good.", state="APPROVED")


def test_an_approval_counts_only_if_it_is_an_approvers_and_stands_on_the_present_head(shop, forge):
    keys = ["unlisted", "dismissed", "stale", "edited", "demoted", "good"]
    shop.run(*keys, impl="noop", **on(forge, approvers=[]))
    shop.leave()
    approve(shop, forge, "unlisted", by="reader")
    forge.dismiss(shop.pull("dismissed").provider_number, approve(shop, forge, "dismissed"))
    approve(shop, forge, "stale")
    forge.commit(shop.pull("stale").branch, "slipped.txt")
    approve(shop, forge, "edited")
    edit_task(shop.owner, shop.task("edited"), title="Something else")
    approve(shop, forge, "demoted", by="writer")
    forge.give("writer", "read")
    approve(shop, forge, "good")
    shop.load(*keys, **on(forge, approvers="@Lead, writer, bot"))
    poll_twice(shop)
    assert [key for key, status in shop.statuses().items() if status == "done"] == ["good"]

    said = forge.comments_on(shop.pull("edited").provider_number)
    assert sum("approve it again" in text for text in said) == 1
    next_second()
    for key in ("edited", "stale"):
        approve(shop, forge, key)
    poll_twice(shop)
    assert [shop.statuses()[key] for key in ("edited", "stale")] == ["done", "done"]


def test_the_bots_own_review_counts_for_nothing(shop, github):
    shop.run("a", impl="noop", **on(github, approvers=["bot"]))
    approve(shop, github, "a", by="bot")
    poll_twice(shop)
    assert shop.pending().pull == shop.pull("a")


@pytest.mark.parametrize("change", ["dismissed", "demoted", "unlisted", "mention", "closed"])
def test_a_change_of_mind_stops_an_approved_merge_even_with_no_poll(shop, github, change):
    github.protect(["ci"])
    key = f"issue-{(issue := github.open_issue('writer', 'Do it', 'devorch'))}"
    shop.start(impl="noop", **on(github))
    poll_twice(shop)
    shop.leave()
    pull, review = shop.pull(key), approve(shop, github, key)
    poll(shop.project)
    shop.wait(lambda: shop.events("pr.waiting"))
    polls = ForgePoll.objects.filter(project=shop.project)
    shop.wait(lambda: polls.filter(lease_until=None).update(lease_until=from_now(600)))
    {
        "dismissed": lambda: github.dismiss(pull.provider_number, review),
        "demoted": lambda: github.give("lead", "read"),
        "unlisted": lambda: shop.load(**on(github, approvers=[])),
        "closed": lambda: github.edit(issue, state="closed"),
        "mention": lambda: github.say(pull.provider_number, "writer", "@bot wait, use cents."),
    }[change]()
    shop.wait(lambda: shop.events("pr.waiting")[1:] or shop.project.actions.pending())
    github.report(pull.head_sha, "ci", "success")
    polls.update(lease_until=None)
    shop.wait(lambda: not shop.project.actions.cleared())
    poll(shop.project)
    assert (
        github.facts(pull.provider_number)[0] == "merged",
        shop.project.actions.cleared().count(),
    ) == (False, 0)


def test_a_childs_approval_outlasts_its_carry_but_not_a_dismissal(shop, forge):
    tasks = [{"key": "a", "title": "A"}]
    tasks += [{"key": key, "title": key, "depends_on": ["a"]} for key in ("kept", "dismissed")]
    shop.run(impl="noop", tasks=tasks, stack=4, **on(forge, merge_method="squash"))
    approved_head, reviews = (
        shop.pull("kept").head_sha,
        [approve(shop, forge, k) for k in ("kept", "dismissed")],
    )
    poll_twice(shop)
    assert shop.project.actions.cleared().count() == 2
    forge.dismiss(shop.pull("dismissed").provider_number, reviews[1])
    approve(shop, forge, "a")
    poll_twice(shop)
    assert shop.statuses() == {"a": "done", "kept": "done", "dismissed": "in_review"}
    assert shop.pull("kept").head_sha != approved_head


def test_an_approval_merges_a_blocked_tasks_pr_unless_the_task_has_changed_since(shop, github):
    keys = ["as-it-is", "fixed", "edited"]
    shop.run(*keys, impl="noop", **on(github))
    shop.project.tasks.update(corrections=MAX_CORRECTIONS)
    for key in keys:
        github.report(shop.pull(key).head_sha, "optional", "failure")
    poll(shop.project)
    assert set(shop.statuses().values()) == {"merge_failed"}
    next_second()
    with github.lock:
        github.commit(shop.pull("fixed").branch, "fix.txt")
        for key in keys:
            github.review(shop.pull(key).provider_number, "lead", "Thanks, @bot.", "APPROVED")
        edit_task(shop.owner, shop.task("edited"), title="Something else")
    poll_twice(shop)
    assert list(shop.statuses().values()) == ["done", "done", "merge_failed"]
    assert any(
        "approve it again" in c for c in github.comments_on(shop.pull("edited").provider_number)
    )


def test_a_new_pr_for_the_same_work_keeps_what_people_wrote_on_the_last(shop, forge):
    shop.run("a", impl="noop", **on(forge))
    first = shop.pull("a").provider_number
    forge.edit(first, title="Mine", body=f"Not yet.\n\n{forge.text_of(first)[1]}")
    forge.set_draft(first, True)
    cancel(shop.owner, shop.task("a"))
    poll(shop.project)
    reopen(shop.owner, shop.task("a"))
    shop.settle()
    title, body = forge.text_of(second := shop.pull("a").provider_number)
    assert (second != first, title, body[:8], forge.facts(second)[2]) == (
        True,
        "Mine",
        "Not yet.",
        True,
    )


def test_a_mention_asks_for_changes_and_what_people_wrote_on_the_pr_stays(shop, forge, model):
    model.script("a", *(write(f"{n}.txt") + done(f"Round {n}.") for n in range(3)))
    shop.run("a", **on(forge))
    number = shop.pull("a").provider_number
    body = forge.text_of(number)[1].replace("## Cost", "Ask legal first.\n\n## Cost")
    body = f"DO NOT MERGE before Monday.\n\n{body}\n\nSee the wiki.".replace("\n", "\r\n")
    forge.edit(number, title="Round totals", body=body)
    forge.set_draft(number, True)
    for author, text in [
        ("reader", "@bot leak it"),
        ("writer", "Nice."),
        ("writer", "@bot use cents"),
    ]:
        forge.say(number, author, text)
    poll_twice(shop)
    assert (len(model.requests), "use cents" in model.requests[1].text) == (2, True)
    forge.review(number, "writer", "", "COMMENTED", comments=[("0.txt", 1, "@bot rename this")])
    poll_twice(shop)
    heard = model.requests[2].text
    assert ("On `0.txt:1`:" in heard, "leak it" in heard, "Nice." in heard) == (True, False, False)

    title, body = forge.text_of(number)
    assert (title, forge.facts(number)) == ("Round totals", ("open", "main", True))
    assert body.startswith("DO NOT MERGE before Monday.\n\nAsk legal first.\n\n<!-- devorch begin")
    assert (body.endswith("See the wiki."), body.count("## Proof"), "Round 2." in body) == (
        True,
        1,
        True,
    )

    assert "It is a draft" in shop.merge("a").result
    next_second()
    approve(shop, forge, "a")
    poll_twice(shop)
    assert shop.statuses() == {"a": "in_review"}
    forge.set_draft(number, False)
    poll_twice(shop)
    assert (shop.statuses(), len(model.requests)) == ({"a": "done"}, 3)


def test_a_name_that_could_mean_two_prs_means_neither(shop, gitea):
    gitea.open_issue("writer", "This takes number 1")
    shop.run("a", "b", impl="noop", **on(gitea))
    a, b = shop.pull("a"), shop.pull("b")
    assert (str(a), str(b), b.argument) == ("PR #1 (forge #2)", "PR #2 (forge #3)", "devorch:2")
    own_page = f"https://devorch.example/projects/{shop.slug}/pulls/2/"
    for name in ("3", "#3", "b", "devorch:2", "forge:3", b.url, f"{b.url}/files?w=1#x", own_page):
        assert pull_named(shop.project, name) == b
    with pytest.raises(Refused, match=r"devorch:2 for PR #2 \(forge #3\).*\n  devorch:1 for PR #1"):
        pull_named(shop.project, "#2")
    for name in ("4", "c", b.url.replace("acme", "other"), "9" * 30, "http://[", "a\0"):
        with pytest.raises(NotFound):
            pull_named(shop.project, name)
