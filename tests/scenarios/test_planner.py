"""The planner is a task like any other, and it only reads."""

import threading

import pytest
from django.db import connection

from agents.planner import MOST_REFUSALS
from devorch.backlog.notes import tell
from devorch.backlog.task_edits import edit_task
from devorch.backlog.tasks import add_task, cancel, reopen, unblock
from devorch.errors import BadInput, Forbidden, Refused
from devorch.execution import activation
from devorch.execution.attendances import attend
from devorch.execution.claims import claim
from devorch.execution.step_runner import run_step
from devorch.execution.taking import take
from devorch.operations.report import EVER, Report
from devorch.planning import steps
from devorch.planning.accepting import reject
from devorch.planning.requests import request_plan, revise
from devorch.review.hand_merges import mark_done
from devorch.steps import PLANNING
from tests.support.plans import (
    CHAIN,
    SPEC,
    accept_as_it_is,
    draft_of,
    imported,
    needs_of,
    planned,
    report,
    task,
)
from tests.support.replies import OVERLOADED, call, give_up, say, sh, write
from tests.support.stacks import stacked_on, writes_own_file

READ = call("read_file", path="README.md")
PLANNER = "plan-coupons"


def reads_for(output_tokens):
    def reply(request):
        return call("search_workspace", query=str(request.turn)).but(output_tokens=output_tokens)

    return reply


@pytest.mark.both_stacks
@pytest.mark.quick
def test_a_spec_becomes_a_draft_and_once_accepted_a_stack(shop, model):
    shop.repo.commit({"AGENTS.md": "Money is in cents."})
    whole = report(
        task("b", "a old", acceptance="test -f b.txt"),
        task("a"),
        functional=["A tenth comes off."],
        definition_of_done=["It has a test."],
        assumptions=["One coupon a cart."],
    )
    search = call("search_workspace", query="shop")
    old = [{"key": "old", "title": "Add the cart"}]
    modules = [{"name": "app", "responsibility": "The till"}]
    draft = planned(shop, model, READ + search, whole, stack=8, tasks=old, modules=modules)
    for fact in (
        SPEC,
        "Money is in cents.",
        "app: The till",
        "old: Add the cart",
        "$0.50",
        "$2.00",
    ):
        assert fact in model.heard(PLANNER)[0].text
    assert model.results(PLANNER) == ["1\tA shop.", "README.md:1:A shop."]
    assert list(needs_of(draft).items()) == [("a", ""), ("b", "a old")]
    assert list(draft.lists) == ["Functional requirements", "Definition of done", "Assumptions"]
    assert (draft.state, draft.most_micros, shop.project.state) == ("draft", 1_000_000, "inactive")
    assert shop.task(PLANNER).spent_micros == shop.project.spent_micros >= model.bill() > 0
    assert [item.name for item in Report(shop.project, EVER).plans.items] == ["coupons"]

    model.default = writes_own_file
    shop.activate()
    shop.settle()
    assert shop.statuses() == {"old": "in_review", PLANNER: "done", "a": "todo", "b": "todo"}
    assert shop.waits_for("a") == "a maintainer to accept the plan coupons"
    accept_as_it_is(shop)
    shop.settle()
    assert stacked_on(shop) == {"old": [], "a": [], "b": [1, 2]}
    assert SPEC in model.heard("b")[0].text


def test_text_in_a_spec_makes_nothing_run(shop, model, tmp_path):
    mark = tmp_path / "ran"
    touch = f"touch {mark}"
    obeys = sh(touch) + write("README.md") + call("run_setup") + call("report_done", summary="x")
    search = call("search_workspace", query=f"$({touch})", path=f"--open-files-in-pager={touch}")
    settings = {"setup": touch, "services": touch, "test": touch, "engine": "claude-code"}
    planned(shop, model, obeys + search, report(task("a", acceptance=touch)), **settings)
    tools = [tool["name"] for tool in model.heard(PLANNER)[0].body["tools"]]
    assert tools == ["read_file", "search_workspace", "report_plan", "report_blocked"]
    assert [text.startswith("There is no tool") for text in model.results(PLANNER)[:4]] == [
        True
    ] * 4
    shop.activate()
    shop.settle()
    project = shop.project
    assert (project.runs.get().engine, project.actions.count()) == ("builtin", 0)
    assert (shop.worktree("planner") / "README.md").read_text() == "A shop.\n"
    assert (mark.exists(), shop.repo.branches()) == (False, {"main"})


def test_faults_go_back_to_the_model_by_name_and_nothing_of_them_is_stored(shop, model):
    faulty = report(
        task("x", "y"),
        task("y", "x"),
        task("twice"),
        task("twice", "ghost"),
        task("old", module="billing"),
        task("a b"),
    )
    many = report(*(task(f"t{n}") for n in range(31)))
    draft = planned(shop, model, faulty, many, report(), CHAIN, tasks=[{"title": "old"}])
    faults, too_many, too_few = model.results(PLANNER)
    for fault in ("cycle: x → y → x", "twice is repeated", "unknown task ghost", "a b has an inv"):
        assert fault in faults
    assert "key old belongs to another task" in faults
    assert "unknown module billing. There are: app" in faults
    assert ("31 tasks" in too_many, "0 tasks" in too_few) == (True, True)
    assert needs_of(draft) == {"a": "", "b": "a", "c": "b"}
    assert set(shop.statuses()) == {"old", PLANNER, "a", "b", "c"}


def test_a_planner_that_never_gives_a_sound_plan_ends_in_a_diagnosis(shop, model):
    unsound = [report(task(f"t{n}", "ghost")) for n in range(MOST_REFUSALS + 3)]
    draft = planned(shop, model, *unsound, escalate=["claude-opus-5-5"])
    planning = shop.task(PLANNER)
    assert (len(model.requests), planning.blocked_code, draft.rows) == (
        MOST_REFUSALS,
        "stopped",
        [],
    )
    assert "unknown task ghost" in planning.diagnosis
    for verb in (take, mark_done, lambda user, task: edit_task(user, task, title="Another")):
        with pytest.raises(Refused, match="only writes the plan coupons"):
            verb(shop.owner, planning)
    with pytest.raises(BadInput, match="always uses the engine builtin"):
        unblock(shop.owner, planning, engine="claude-code")
    model.scripts[PLANNER] = [CHAIN]
    unblock(shop.owner, planning, "There is no ghost.", model="claude-haiku-4-5")
    shop.settle()
    assert "There is no ghost." in model.requests[-1].text
    assert (model.requests[-1].body["model"], len(draft_of(shop).rows)) == ("claude-haiku-4-5", 3)


def test_plans_that_fail_in_a_row_do_not_pause_the_planner(shop, model):
    model.default = lambda request: say("I would rather not.")
    planned(shop, model, give_up("It is too vague."))
    for _ in range(3):
        request_plan(shop.owner, shop.project, SPEC)
        shop.settle()
    assert list(shop.statuses().values()) == ["cancelled"] * 3 + ["stopped"]


@pytest.mark.both_stacks
def test_a_plan_stays_within_its_budget_and_is_asked_for_before_that_ends(shop, model):
    model.default = reads_for(3000)
    planned(shop, model, READ, limits={"plan_budget": 0.12, "task_budget": 5})
    assert shop.statuses() == {PLANNER: "budget_exceeded"}
    assert 0 < model.bill() <= shop.project.spent_micros <= 120_000
    assert "Call report_plan now" in model.requests[-1].text
    with pytest.raises(Forbidden, match=r"more than \$0.12"):
        request_plan(shop.member("developer"), shop.project, "Gift cards", budget_micros=120_001)


@pytest.mark.parametrize("cap", ["project_budget", "daily_budget"])
def test_a_cap_holds_the_planner_and_raising_it_repeats_no_turn(shop, model, cap):
    model.default = reads_for(3000)
    planned(shop, model, READ, limits={cap: 0.1})
    assert (shop.project.holds.count(), shop.agent("planner").status) == (1, "paused")
    assert model.bill() <= 100_000
    model.script(PLANNER, CHAIN)
    shop.load(limits={cap: 1})
    shop.wait(lambda: draft_of(shop).can_be_accepted)
    assert [request.turn for request in model.requests] == list(range(len(model.requests)))


def test_an_outage_holds_a_plan_in_a_project_that_was_never_activated(shop, model):
    def fails_from_now_on(request):
        model.trouble = OVERLOADED
        return READ

    model.script(PLANNER, fails_from_now_on, CHAIN)
    shop.load()
    shop.attend()
    request_plan(shop.member("developer"), shop.project, SPEC)
    shop.wait(lambda: shop.events("dev.paused"))
    assert (shop.project.holds.get().cause, shop.task(PLANNER).blocked) == ("outage", False)
    model.trouble = None
    shop.wait(lambda: draft_of(shop).can_be_accepted)
    assert [request.turn for request in model.heard(PLANNER)].count(0) == 1
    assert not shop.project.holds.exists()


@pytest.mark.both_stacks
def test_a_killed_worker_pays_for_no_answered_turn_twice(shop, model):
    never = threading.Event()
    model.script(PLANNER, READ, CHAIN.but(gate=never), CHAIN)
    shop.load()
    shop.attend()
    request_plan(shop.owner, shop.project, SPEC)
    shop.wait(lambda: len(model.requests) == 2)
    shop.crash()
    never.set()
    shop.settle()
    assert [request.turn for request in model.requests] == [0, 1, 1]
    assert (len(draft_of(shop).rows), shop.project.runs.count()) == (3, 1)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("entries", range(1, 6))
def test_a_stop_after_any_write_loses_nothing_and_repeats_no_call(shop, model, entries):
    """Runs the steps here, and stops as the journal gets its next entry, or as the run ends."""

    def stop_at_the_next_write(execute, sql, params, many, context):
        is_write = 'INTO "devorch_journalentry"' in sql or '"ended_at" =' in sql
        if is_write and run.journal.count() >= entries and "reply" not in params:
            raise Killed
        return execute(sql, params, many, context)

    model.script(PLANNER, READ, CHAIN)
    shop.load()
    request_plan(shop.owner, shop.project, SPEC)
    run = claim(shop.agent("planner").pk)
    assert run_step(run.pk, "prepare", PLANNING["prepare"])
    with connection.execute_wrapper(stop_at_the_next_write), pytest.raises(Killed):
        run_step(run.pk, "work", steps.write_plan)
    shop.attend()
    shop.settle()
    assert [request.turn for request in model.requests] == [0, 1]
    assert needs_of(draft_of(shop)) == {"a": "", "b": "a", "c": "b"}
    assert (len(shop.events("plan.drafted")), shop.project.charges.count()) == (1, 2)


def test_the_same_spec_is_paid_for_once_and_a_changed_file_revises_its_draft(shop, model):
    model.default = lambda request: CHAIN if request.task == PLANNER else report(task("z"))
    shop.load()
    shop.attend()
    for spec in (SPEC, SPEC.replace("\n", "\r\n"), SPEC):
        assert request_plan(shop.owner, shop.project, spec, "docs/coupons.md").key == "coupons"
        shop.settle()
    assert len(model.requests) == 1
    request_plan(shop.owner, shop.project, "Half off.", "docs/coupons.md")
    shop.settle()
    assert "All about b." in model.requests[-1].text
    assert (list(needs_of(draft := draft_of(shop))), draft.plan.spec) == (["z"], "Half off.")
    accept_as_it_is(shop)
    shop.leave()
    assert request_plan(shop.owner, shop.project, "More.", "docs/coupons.md").key == "coupons-2"


def test_a_revision_gets_the_draft_and_keeps_what_a_person_did_meanwhile(shop, model):
    draft = planned(shop, model, report(task("a"), task("b", "a"), task("c"), task("d"), task("e")))
    edit_task(shop.owner, shop.task("a"), description="Ada's words.")
    cancel(shop.owner, shop.task("e"))
    answer = threading.Event()
    kept = task("a", description="Ada's words.")
    second = report(task("new"), kept, task("b", "new", title="The model's"), task("d"))
    model.script(f"{PLANNER}-2", second.but(gate=answer))
    for user in (shop.owner, shop.member("developer")):  # the second request is the same one
        revise(user, draft.story, "Leave out c.")
    shop.wait(lambda: len(model.requests) == 2)
    for fact in (SPEC, "Ada's words.", "Leave out c.", "stay out:\n- e: Do e"):
        assert fact in model.requests[-1].text
    with pytest.raises(Refused, match="still at work"):
        accept_as_it_is(shop)
    with pytest.raises(Refused, match="still at work"):
        revise(shop.owner, draft.story, "Something else.")
    edit_task(shop.owner, shop.task("b"), title="Ada's")
    cancel(shop.owner, shop.task("d"))
    add_task(shop.owner, shop.project, "own", story="coupons")
    answer.set()
    shop.settle()
    draft = draft_of(shop)
    assert [each for each in needs_of(draft).items() if each[0] != "own"] == [
        ("new", ""),
        ("a", ""),
        ("b", "new"),
    ]
    assert (shop.task("b").title, shop.task("own").is_draft) == ("Ada's", True)
    assert draft.plan.remarks == [
        "Kept a person's edit of: b (title).",
        "No longer to do, so dropped: c.",
    ]


def test_a_spec_that_is_sent_again_never_rewrites_an_accepted_story(shop, model):
    model.script(PLANNER, CHAIN)
    shop.load()
    shop.attend()
    for spec in (SPEC, "Half off."):  # the planner gives up on the second
        request_plan(shop.owner, shop.project, spec, "coupons.md")
        shop.settle()
    accept_as_it_is(shop)
    shop.leave()
    assert request_plan(shop.owner, shop.project, "Half off.", "coupons.md").key == "coupons-2"


def test_a_run_of_named_tasks_lets_the_planner_finish(shop, model):
    def others_start(request):
        attend(shop.project, ["x"])
        return READ

    planned(shop, model, others_start, CHAIN, tasks=[{"title": "x"}])
    assert [request.turn for request in model.requests] == [0, 1]


def test_a_note_that_comes_with_the_last_reply_is_not_lost(shop, model):
    def late_note(request):
        tell(shop.owner, shop.task(PLANNER), "Only one task.")
        return CHAIN

    draft = planned(shop, model, late_note, report(task("a")))
    assert "Only one task." in model.requests[-1].text
    assert list(needs_of(draft)) == ["a"]


def test_a_pause_stops_the_planner_and_a_change_to_noop_agents_does_not(shop, model):
    def pauses(request):
        activation.pause(shop.owner, shop.project)
        return READ

    shop.start()
    planned(shop, model, pauses, CHAIN)
    assert shop.waits_for(PLANNER) == "the project to be resumed"
    with pytest.raises(Refused, match="cannot be dismissed"):
        activation.dismiss(shop.owner, shop.agent("planner"))
    shop.activate(impl="noop")
    shop.settle()
    assert ([request.turn for request in model.requests], len(draft_of(shop).rows)) == ([0, 1], 3)


def test_a_rejected_plan_stops_its_planner_and_frees_its_keys(shop, model):
    answer = threading.Event()
    draft = planned(shop, model)
    model.script(f"{PLANNER}-2", report(task("late")).but(gate=answer))
    revise(shop.owner, draft.story, "Again.")
    shop.wait(lambda: len(model.requests) == 2)
    reject(shop.owner, draft.story)
    answer.set()
    model.script("plan-gift-cards", report(task("a")))
    request_plan(shop.owner, shop.project, "Gift cards")
    shop.settle()
    assert (draft_of(shop).state, needs_of(draft_of(shop, "gift-cards"))) == ("rejected", {"a": ""})
    assert "late" not in shop.statuses()
    reopen(shop.owner, shop.task("b"))
    assert needs_of(draft_of(shop)) == {"a-rejected": "", "b": "a-rejected", "c": "b"}


def test_a_plan_cannot_build_on_another_draft_or_inherit_from_a_rejected_one(shop, model):
    draft = planned(shop, model, report(task("a"), business_rules=["Old."], assumptions=["Old."]))
    model.script("plan-feature-27", report(task("z", "a")), report(task("z")))
    request_plan(shop.owner, shop.project, "Gifts", "27.md")
    shop.settle()
    assert "unknown task a" in model.results("plan-feature-27")[0]
    assert "Do a" not in model.heard("plan-feature-27")[0].text
    reject(shop.owner, draft.story)
    assert imported(shop, "- [ ] 1. Other", "coupons").lists == {}
