"""A night of ten tasks, and the morning after it, in a terminal."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from devorch.errors import BadInput
from devorch.operations.report import parse_since
from tests.support.replies import ask, burn, done, give_up, sh, write

CHEAP, USUAL = "claude-haiku-4-5", "claude-sonnet-5-5"


def test_the_summary_is_short_the_report_adds_up_and_each_task_can_be_helped(devorch, repo, model):
    repo.git("branch", "night")
    repo.describe(
        "shop",
        base="night",
        model=CHEAP,
        escalate=[{"model": USUAL, "task_budget": 0.3}],
        limits={"task_budget": 0.1, "daily_budget": 20},
        permissions={"allow": ["GitMerge(night)"], "ask": ["Terminal(touch)"]},
        tasks=[
            *({"title": key} for key in ("a", "b", "big", "c", "asks", "d", "loops", "e")),
            {"title": "later", "depends_on": ["asks"]},
            {"title": "touches"},
        ],
    )
    model.default = lambda request: write(f"{request.task}.txt") + done()
    model.script("big", give_up(), *[burn(8000)] * 9)
    model.script("asks", ask("Euros\nor dollars? \x1b[2J"))
    model.script("loops", *[sh("cat absent")] * 12)
    model.script("touches", sh("touch x"))

    assert "a task may cost $0.40 in all: $0.10, then $0.30" in devorch("doctor").stdout
    summary = devorch("run", status=1).stdout.rpartition("\n\n")[2]
    assert len(summary.splitlines()) <= 25
    for part in (
        "5 landed, 1 to approve, 1 to answer, 2 blocked, 1 unfinished",
        "→ devorch promote shop",
        "→ devorch answer shop asks '…'\n  asks: Euros or dollars? \ufffd[2J",
        "loops: (repeating) The agent made the same call 6 times",
        "later: waits for the merge of asks",
        "Spend by task: big $0.",
        "Spend by outcome: blocked $0.",
    ):
        assert part in summary
    status = devorch("status").stdout
    assert "Questions\n  asks asks: Euros" in status
    assert "a task may cost $0.40 in all" in status

    report = json.loads(devorch("report", "--json").stdout)
    [(ledger,)] = devorch.query("SELECT SUM(micros) FROM devorch_charge")
    assert 0 <= ledger - model.bill() <= len(model.requests)
    for name in ("byTask", "byModel", "byOutcome"):
        assert sum(row["spentMicros"] for row in report[name]) == report["spentMicros"] == ledger
    assert [row["model"] for row in report["byModel"]] == [USUAL, CHEAP]
    paid = [task for task in devorch.status()["tasks"] if task["spentMicros"]]
    assert {row["task"]: row["spentMicros"] for row in report["byTask"]} == {
        task["key"]: task["spentMicros"] for task in paid
    }
    assert "%  big (blocked)" in devorch("report", "shop").stdout
    devorch.query("UPDATE devorch_charge SET created_at = datetime(created_at, '-2 days')")
    assert json.loads(devorch("report", "--json").stdout)["spentMicros"] == 0
    assert json.loads(devorch("report", "--json", "--since", "3d").stdout)["spentMicros"] == ledger

    assert "Answered asks." in devorch("answer", "asks", "Euros.").stdout
    assert "answered it already" in devorch("answer", "asks", "Yen.", status=1).stderr
    assert "in quotes" in devorch("tell", "shop", "later", status=2).stderr
    assert "when it starts" in devorch("tell", "shop", "later", "Be brief.").stdout
    assert "Note (not read): operator says of later" in devorch("show", "later").stdout
    assert f"It runs on {CHEAP}." in devorch("unblock", "loops", "--model", CHEAP).stdout
    devorch("add", "Hard", "--model", USUAL, "--effort", "high", "--engine", "builtin")
    assert f"next run is on {USUAL}, with high effort" in devorch("show", "hard").stdout


def test_run_does_not_wait_for_the_daily_budget_and_goes_on_a_day_later(devorch, repo, model):
    repo.describe("shop", "a", limits={"daily_budget": 0.1})
    model.script("a", burn(16_000), write("a.txt") + done())
    assert "Work goes on by itself at about" in devorch("run", status=1).stdout.splitlines()[-6]
    devorch.query("UPDATE devorch_charge SET created_at = datetime(created_at, '-25 hours')")
    assert "1 to review" in devorch("run").stdout


def test_a_key_that_only_one_task_needs_keeps_only_that_task_waiting(devorch, repo, model):
    repo.describe("shop", tasks=[{"title": "a", "model": "gpt-5.2"}, {"title": "b"}])
    model.default = lambda request: write(f"{request.task}.txt") + done()
    summary = devorch("run", status=2, OPENAI_API_KEY="").stdout.rpartition("\n\n")[2]
    assert "1 to review, 1 unfinished" in summary
    assert "OPENAI_API_KEY is not set" in summary
    assert "2 to review" in devorch("run").stdout


@pytest.mark.parametrize(
    ("typed", "hours"),
    [("24h", 24), ("90m", 1.5), (" 7 Days ago", 168), ("1d12h", 36), ("1.5h", 1.5), ("1w", 168)],
)
def test_a_period_is_read_as_people_type_it(typed, hours):
    assert abs(timezone.now() - parse_since(typed) - timedelta(hours=hours)) < timedelta(minutes=1)


@pytest.mark.parametrize("typed", ["24", "", "-1h", "3 months", "2027-13-01", "9999-01-01", "1h x"])
def test_an_unclear_period_is_refused(typed):
    with pytest.raises(BadInput):
        parse_since(typed)
