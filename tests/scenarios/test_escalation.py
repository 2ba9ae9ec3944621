"""A task that its model cannot finish goes to the next, and a task may choose its own."""

import threading

import pytest

from devorch.backlog.task_edits import edit_task
from devorch.backlog.tasks import add_task, unblock
from devorch.errors import BadInput
from devorch.execution.activation import try_again
from devorch.money import spend
from devorch.review.pulls import request_changes
from tests.support.replies import Failure, ask, burn, done, give_up, say, sh, write

CHEAP, USUAL, DEAR = "claude-haiku-4-5", "claude-sonnet-5-5", "claude-opus-5-5"
LADDER = {
    "model": CHEAP,
    "limits": {"task_budget": 0.1, "iterations": 8},
    "escalate": [
        {"model": USUAL, "task_budget": 0.2},
        {"model": DEAR, "task_budget": 0.4, "effort": "high"},
    ],
}


def by_model(**replies):
    """A model for each of cheap, usual and dear: a reply, or a function that returns one."""

    def reply(request):
        chosen = replies[{CHEAP: "cheap", USUAL: "usual", DEAR: "dear"}[request.body["model"]]]
        return chosen(request) if callable(chosen) else chosen

    return reply


def runs(shop, key="a"):
    return list(shop.task(key).runs.order_by("pk").values_list("model", "outcome"))


@pytest.mark.quick
@pytest.mark.both_stacks
def test_the_next_entry_gets_the_files_and_a_hand_over_and_each_cost_is_shown(shop, model):
    model.default = by_model(
        cheap=write("half.txt") + give_up("The tax is hard.", "See tax.py."),
        usual=sh("cat absent"),
        dear=write("rest.txt") + done(),
    )
    shop.run("a", **LADDER)

    assert runs(shop) == [(CHEAP, "escalated"), (USUAL, "escalated"), (DEAR, "delivered")]
    last = model.requests[-1]
    assert (last.turn, last.body["output_config"]) == (0, {"effort": "high"})
    assert all(part in last.text for part in ("See tax.py.", "cat absent", "You have $0.40"))
    assert shop.own_files("a") == {"half.txt", "rest.txt"}
    assert (shop.events("task.blocked"), shop.agent().blocks_in_a_row) == ([], 0)
    costs = spend.by_model(shop.task("a"))
    assert [name for name, _ in costs] == [CHEAP, USUAL, DEAR]
    for name, micros in costs:
        billed = [request.micros for request in model.requests if request.body["model"] == name]
        assert 0 <= micros - sum(billed) <= len(billed)
        assert f"- `{name}`: $0.0" in shop.pull("a").body


@pytest.mark.parametrize(
    "failing",
    [
        burn(4000),
        burn(None),
        lambda request: write("a.txt", f"BUG {request.turn}") + done(),
        lambda request: say("Hm.") if request.turn else sh("ls"),
    ],
    ids=["out of money", "out of turns", "never green", "falls silent"],
)
def test_a_models_own_failure_escalates(shop, model, failing):
    model.default = by_model(cheap=failing, usual=write("a.txt") + done())
    shop.run("a", **LADDER)
    assert runs(shop) == [(CHEAP, "escalated"), (USUAL, "delivered")]


@pytest.mark.parametrize(
    ("replies", "settings", "code"),
    [
        ([ask("Euros?")], {}, "question"),
        ([sh("curl x"), give_up()], {"permissions": {"deny": ["Terminal(curl)"]}}, "reported"),
        ([sh("ls"), give_up()], {"test": "false"}, "reported"),
        ([say("I would call a tool."), say("If I could.")], {}, "stopped"),
        ([sh("ls"), say("No.", stop="refusal")], {}, "stopped"),
        ([Failure(400, "invalid_request_error", "prompt is too long")], {}, "model_error"),
        ([], {"setup": "false"}, "setup_failed"),
    ],
    ids=["question", "denial", "red base", "no tools", "refusal", "small window", "setup"],
)
def test_other_trouble_never_escalates(shop, model, replies, settings, code):
    model.script("a", *replies)
    shop.run("a", **LADDER | settings)
    assert (shop.statuses(), runs(shop)) == ({"a": code}, [(CHEAP, "blocked")])


def test_a_pr_that_stays_red_once_merged_escalates(shop, model):
    model.default = lambda request: write("a.txt", f"try {len(model.requests)}") + done()
    shop.run("a", **LADDER, test="! test -e a.txt -a -e b.txt")
    shop.project.tasks.update(corrections=3)
    shop.repo.commit({"b.txt": ""})
    model.default = lambda request: sh("mv a.txt c.txt") + done()
    shop.merge("a")
    assert runs(shop) == [(CHEAP, "delivered"), (USUAL, "delivered")]


@pytest.mark.both_stacks
def test_under_kills_no_task_passes_the_sum_of_its_allowances(shop, model):
    model.default = lambda request: burn(3000)(request).but(seconds=0.2)
    keys = [f"t{n}" for n in range(4)]
    shop.start(*keys, agents=4, **LADDER | {"limits": {"task_budget": 0.1}})
    assert shop.task("t3").most_micros == 700_000
    shop.wait(lambda: any(request.body["model"] == DEAR for request in model.requests))
    shop.crash()
    shop.settle()
    assert set(shop.statuses().values()) == {"budget_exceeded"}
    for key in keys:
        assert model.bill(key) <= shop.task(key).spent_micros <= 700_000
        assert shop.task(key).runs.count() <= 3
    assert max(shop.task(key).spent_micros for key in keys) > 500_000


def test_a_budget_that_a_person_gave_the_task_is_never_raised(shop, model):
    shop.load("a", **LADDER)
    edit_task(shop.owner, shop.task("a"), budget_micros=150_000)
    model.default = by_model(cheap=give_up(), usual=burn(4000))
    shop.run("a", **LADDER)
    assert runs(shop) == [(CHEAP, "escalated"), (USUAL, "blocked")]
    assert model.bill() <= shop.task("a").budget_micros == 150_000


def test_an_escalated_task_stays_with_its_entry_until_a_person_chooses(shop, model):
    model.default = by_model(cheap=give_up(), usual=write("a.txt") + done("Tried cents."))
    shop.run("a", **LADDER)
    model.default = lambda request: give_up()
    request_changes(shop.owner, shop.pull("a"), "Use decimals.")
    shop.settle()
    sent_back = model.requests[2].text
    assert all(part in sent_back for part in ("Use decimals.", "Tried cents.", "write_file a.txt"))
    model.default = lambda request: write("a.txt", "better") + done()
    unblock(shop.owner, shop.task("a"), model=CHEAP)
    shop.settle()
    assert [name for name, _ in runs(shop)] == [CHEAP, USUAL, USUAL, DEAR, CHEAP]


def test_a_tasks_own_model_is_for_it_alone_and_skips_the_entries_below_it(shop, model):
    model.default = lambda request: give_up()
    shop.run(**LADDER, tasks=[{"title": "a", "model": DEAR, "effort": "low"}, {"title": "b"}])
    assert [name for name, _ in runs(shop, "a")] == [DEAR, DEAR]
    assert [name for name, _ in runs(shop, "b")] == [CHEAP, USUAL, DEAR]
    assert [r.body["output_config"]["effort"] for r in model.heard("a")] == ["low", "high"]


def test_lowering_an_entrys_budget_applies_to_the_task_that_it_has(shop, model):
    thinking = threading.Event()
    model.script("a", give_up(), give_up(), sh("ls").but(gate=thinking), write("a.txt") + done())
    shop.start("a", **LADDER)
    shop.wait(lambda: len(model.requests) == 3)
    before = shop.task("a").budget_micros
    shop.load("a", **LADDER | {"limits": {"task_budget": 0.01}})
    assert shop.task("a").budget_micros == before
    for dollars, cut in ((3, 0), (1, 0), (0.3, 100_000), (0.3, 100_000)):
        shop.load("a", **LADDER | {"escalate": [USUAL, {"model": DEAR, "task_budget": dollars}]})
        assert shop.task("a").budget_micros == before - cut
    thinking.set()


@pytest.mark.parametrize(
    ("change", "models"),
    [
        ({"limits": {"task_budget": 0.001}}, [CHEAP]),
        ({"tasks": [{"key": "a", "title": "Do a", "model": DEAR}]}, [CHEAP, DEAR, USUAL]),
    ],
    ids=["a cut budget is not made up for", "a chosen model goes next"],
)
def test_what_a_person_changes_during_a_run_comes_before_escalation(shop, model, change, models):
    thinking, settings = threading.Event(), LADDER | {"escalate": [USUAL]}
    model.script("a", sh("ls").but(gate=thinking))
    shop.start("a", **settings)
    shop.wait(lambda: model.requests)
    shop.load("a", **settings | change)
    thinking.set()
    shop.settle()
    assert [name for name, _ in runs(shop)] == models


def test_more_effort_for_an_escalated_task_is_for_the_model_that_it_has(shop, model):
    shop.run("a", **LADDER | {"escalate": [USUAL]})
    model.script("a", write("a.txt") + done())
    unblock(shop.owner, shop.task("a"), effort="max")
    shop.settle()
    last = model.requests[-1].body
    assert (last["model"], last["output_config"]) == (USUAL, {"effort": "max"})


def test_a_lasting_outage_of_one_tasks_model_lets_the_others_go_on(shop, model):
    is_up = threading.Event()

    def reply(request):
        if request.body["model"] == "gpt-5.2" and not is_up.is_set():
            return Failure(503)
        return write(f"{request.task}.txt") + done()

    model.default = reply
    model.script("", *[reply] * 100)
    shop.start(tasks=[{"title": "a", "model": "gpt-5.2"}, {"title": "b"}])
    shop.wait(lambda: shop.statuses() == {"a": "todo", "b": "in_review"})
    is_up.set()
    try_again(shop.owner, shop.project)
    shop.wait(lambda: shop.statuses()["a"] == "in_review" and not shop.project.holds.exists())


@pytest.mark.both_stacks
def test_a_model_that_only_one_task_uses_holds_only_that_task(shop, model):
    model.default = lambda request: write(f"{request.task}.txt") + done()
    absent = {"models": {"absent-model": {"input": 1, "output": 1}}}
    shop.run(**absent, tasks=[{"title": "a", "model": "absent-model"}, {"title": "b"}])
    assert shop.statuses() == {"a": "todo", "b": "in_review"}
    assert shop.waits_for("a") == "the end of a hold: the model's account"
    edit_task(shop.owner, shop.task("a"), model=None)
    shop.wait(lambda: shop.statuses()["a"] == "in_review" and not shop.project.holds.exists())


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"escalate": ["claude-opus-55"]}, "Entry 1 of `escalate`: No price is known"),
        (
            {"engine": "claude-code", "escalate": [DEAR, "gpt-5.2"]},
            "of entry 2 of `escalate` in the module app, cannot call gpt-5.2",
        ),
        ({"escalate": [{"model": DEAR, "budget": 3}]}, "Did you mean `task_budget`"),
        ({"escalate": [{"task_budget": 3}]}, "this field is required"),
        ({"escalate": {"model": DEAR, "task_budget": 0}}, "needs a `task_budget` above 0"),
        ({"escalate": True}, "name the models"),
        ({"tasks": [{"title": "a", "model": "opus"}]}, "The task a: No price is known"),
        ({"tasks": [{"title": "a", "engine": "codex"}]}, "of the task a, cannot call"),
        ({"tasks": [{"title": "a", "effort": "hihg"}]}, "Did you mean `high`"),
    ],
)
def test_load_refuses_choices_that_cannot_work(shop, settings, problem):
    with pytest.raises(BadInput, match=problem):
        shop.load(**settings)


@pytest.mark.parametrize("typed", [DEAR, [DEAR], {"model": DEAR}, [{"model": DEAR}]])
def test_one_entry_may_be_written_in_short(shop, typed):
    shop.load(escalate=typed)
    assert (shop.project.escalate, shop.project.most_for_a_task_micros) == ([{"model": DEAR}], 1e6)


def test_a_refused_choice_changes_nothing(shop, model):
    shop.run("a")
    for act in (
        lambda: add_task(shop.owner, shop.project, "b", model="opus"),
        lambda: unblock(shop.owner, shop.task("a"), "Try.", engine="codex"),
        lambda: edit_task(shop.owner, shop.task("a"), title="New", engine="claude"),
        lambda: edit_task(shop.owner, shop.task("a"), title="New", model="opus"),
    ):
        with pytest.raises(BadInput):
            act()
    task = shop.project.tasks.get()
    assert (task.blocked, task.title, task.engine, task.notes.count()) == (True, "Do a", "", 0)
