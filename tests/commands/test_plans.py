"""`plan`, `import`, `accept` and `reject`, as a user types them."""

import json
import threading

from tests.support.plans import CHAIN, KIRO, SPEC, report, task
from tests.support.replies import Failure, call, give_up
from tests.support.servers import wait_for
from tests.support.stacks import writes_own_file


def test_a_spec_is_planned_revised_and_accepted_and_no_other_work_starts(devorch, repo, model):
    repo.describe("shop", stack=8)
    repo.write({"docs/coupons.md": SPEC})
    assert "ANTHROPIC_API_KEY" in devorch("plan", "Gifts", status=2, ANTHROPIC_API_KEY="").stderr
    assert devorch.query("select * from devorch_project") == []
    for arguments in ((), ("shop",), ("shop", "Gifts", "--file", "docs/coupons.md")):
        assert "Give one of" in devorch("plan", *arguments, status=2).stderr
    assert "--file docs/coupons.md" in devorch("plan", "docs/coupons.md", status=2).stderr
    devorch("run")
    devorch("add", "other")

    fork = report(task("c", "a b", acceptance="test -f c.txt \x1b[2J"), task("a"), task("b", "a"))
    model.script("plan-coupons", fork)
    repo.describe("shop", stack=8, limits={"plan_budget": 0.75})  # and it is not loaded
    printed = devorch("plan", "--file", "docs/coupons.md").stdout
    assert "You have $0.75" in model.requests[0].text
    assert "a: Do a\n└─ b: Do b\n   └─ c: Do c (also after a; has an acceptance command)" in printed
    for fact in ("All about b.", "$ test -f c.txt", "3 tasks: a → b → c", "$1.50 at the most"):
        assert fact in printed
    assert "\x1b" not in printed
    assert "devorch accept shop coupons" in devorch("status").stdout
    assert "> report_plan Coupons" in devorch("log", "plan-coupons").stdout
    assert "Plan coupons. Spent" in devorch("show", "plan-coupons").stdout

    model.script("plan-coupons-2", report(task("b", "a"), task("a")))
    revised = json.loads(devorch("plan", "--revise", "coupons", "Drop c.", "--json").stdout)
    devorch.query("update devorch_plan set printed = '{}'")  # as if that had been interrupted
    assert "done this already" in devorch("plan", "--revise", "coupons", "Drop c.").stderr
    assert revised["story"] == "coupons"
    assert [(t["key"], t["title"], t["status"], t["dependsOn"]) for t in revised["tasks"]] == [
        ("a", "Do a", "todo", []),
        ("b", "Do b", "todo", ["a"]),
    ]
    assert {request.task for request in model.requests} == {"plan-coupons", "plan-coupons-2"}
    assert "These wait to be accepted: coupons" in devorch("accept", "coupon", status=2).stderr
    assert "Accepted coupons: 2 tasks" in devorch("accept", "coupons").stdout
    assert "It was accepted" in devorch("reject", "coupons", status=1).stderr
    model.default = writes_own_file
    pulls = json.loads(devorch("run", "--json").stdout)["pullRequests"]
    assert {pull["task"]: pull["stackedOn"] for pull in pulls} == {"other": [], "a": [], "b": [2]}


def test_the_same_command_goes_on_after_a_kill(devorch, repo, model):
    repo.describe("shop", test="")
    answer = threading.Event()
    model.script("plan-add-coupons", call("read_file", path="."), CHAIN.but(gate=answer), CHAIN)
    with devorch.start("plan", "Add coupons") as first:
        wait_for(lambda: len(model.requests) == 2)
        first.kill()
    answer.set()
    for _ in range(2):
        assert "3 tasks can cost" in devorch("plan", "shop", "Add coupons").stdout
    assert [request.turn for request in model.requests] == [0, 1]
    assert len(devorch.status()["tasks"]) == 4


def test_a_plan_that_cannot_be_finished_says_why(devorch, repo, model):
    repo.describe("shop")
    model.trouble = Failure(400, "invalid_request_error", "organization_on_hold")
    assert "organization_on_hold" in devorch("plan", "Gifts", status=2).stderr
    model.trouble = None
    model.script("plan-gifts", give_up("Which gifts?", "The spec is one word."))
    said = devorch("plan", "Gifts", "--budget", "0.40", status=1).stderr
    for fact in (
        "Which gifts?",
        "The spec is one word.",
        "Next step",
        "devorch log shop plan-gifts",
    ):
        assert fact in said
    assert "You have $0.40" in model.requests[-1].text


def test_an_import_says_what_it_left_out_and_anothers_version_is_shown_first(devorch, repo):
    repo.describe("shop")
    repo.write({".kiro/specs/orders/tasks.md": KIRO, ".kiro/specs/orders/design.md": "Queue them."})
    assert "plan --file" in devorch("import", "README.md", status=2).stderr
    printed = devorch("import", ".kiro/specs/orders", ANTHROPIC_API_KEY="").stdout
    for fact in ("1 (Set up the package). Finished", "card). Optional.", "its spec: design.md"):
        assert fact in printed
    again = json.loads(devorch("import", "shop", ".kiro/specs/orders/tasks.md", "--json").stdout)
    assert [task["key"] for task in again["tasks"]] == ["orders-2", "orders-4", "orders-6"]
    devorch("reject", "orders")
    devorch("import", ".")

    devorch.query("update devorch_task set acceptance = 'make unseen'")
    assert "make unseen" in devorch("accept", "orders", status=1).stdout
    devorch.query("update devorch_plan set asked_by_id = null, spec = 'Unseen words.'")
    refused = devorch("accept", "orders", status=1)
    assert "Unseen words." in refused.stdout
    assert "Nothing was accepted" in refused.stderr
    devorch("accept", "orders")
    assert "orders (accepted)" in devorch("show", "orders").stdout
