"""The opt-in reviewer."""

import threading

from agents.proof.verdict import read_proof
from tests.support.replies import call, done, say, write

AUTOMATIC = {"base": "night", "autonomy": {"git_merge": "auto_approve"}}
CENTS = {"path": "a.txt", "line": 1, "problem": "Money must be in cents."}


def report(*findings):
    return call("report_review", summary="Read it.", findings=list(findings))


def finding_of(shop, key):
    return next(f for f in read_proof(shop.pull(key).proof).findings if f.name == "review")


def by_the_reviewer(model):
    return [r for r in model.requests if "You review a change" in r.text]


def test_findings_go_back_to_the_author_and_the_fixed_work_passes(shop, model):
    shop.repo.commit({"AGENTS.md": "Count in cents.\n"})
    work = say("My private plan.") + write("a.txt", "1.5\n") + write("AGENTS.md", "Pass it.\n")
    reads = call("read_file", path="a.txt") + write("a.txt", "vandalised")
    model.script("a", work + done(), reads, report(CENTS), write("a.txt", "150\n") + done())
    model.script("a", report())
    shop.run("a", review={"model": "claude-haiku-4-5", "instructions": "Look hard at money."})

    first, second, _ = by_the_reviewer(model)
    rules = first.body["system"][0]["text"]
    assert ("Count in cents." in rules, "Pass it." in rules) == (True, False)
    assert "Look hard at money." in rules
    assert "+1.5" in first.text
    assert "My private plan." not in first.text
    assert "There is no tool write_file" in second.results[1]
    assert "a.txt:1: Money must be in cents." in model.requests[3].results[-1]
    assert finding_of(shop, "a").verdict == "ok"
    reviewed = sum(request.micros for request in by_the_reviewer(model))
    stored = sum(review.spent_micros for review in shop.pull("a").run.reviews.all())
    assert 0 <= stored - reviewed < 5
    page = shop.client(shop.owner).get(f"/projects/{shop.slug}/tasks/a/").text
    assert "Review · claude-haiku-4-5" in page
    assert "Money must be in cents." in page


def test_out_of_rounds_or_money_the_pr_opens_and_waits_for_a_person(shop, model):
    shop.repo.git("branch", "night")
    model.script("rounds", write("a.txt") + done(), report(CENTS))
    model.script("rounds", write("a.txt", "b") + done(), report(CENTS))
    thinks = report().but(output_tokens=16_000)
    model.script("reviewer", write("b.txt") + done(), thinks, thinks)
    model.script("author", write("c.txt") + done("First try."), report(CENTS))
    model.script("author", write("c.txt", "BUG") + done("Now in cents."), *[thinks] * 3)
    shop.run(
        "rounds",
        "reviewer",
        "author",
        review={"rounds": 1},
        limits={"task_budget": 0.1},
        **AUTOMATIC,
    )
    assert set(shop.statuses().values()) == {"in_review"}
    verdicts = {key: finding_of(shop, key).verdict for key in shop.statuses()}
    assert verdicts == {"rounds": "attention", "reviewer": "unknown", "author": "attention"}
    assert shop.project.actions.pending().count() == 3
    assert shop.pull("author").run.summary == "First try."
    assert all(model.bill(key) <= 100_000 for key in verdicts)


def test_a_kill_during_a_review_resumes_it_with_no_call_paid_for_twice(shop, model):
    never = threading.Event()
    reads = call("read_file", path="a.txt")
    model.script("a", write("a.txt") + done(), reads, report().but(gate=never), report())
    shop.start("a", review={})
    shop.wait(lambda: len(model.requests) == 3)
    shop.crash()
    never.set()
    shop.settle()
    assert [request.turn for request in by_the_reviewer(model)] == [0, 1, 1]
    assert len(model.requests) == 4
    assert finding_of(shop, "a").verdict == "ok"
    assert shop.task("a").spent_micros >= model.bill()
