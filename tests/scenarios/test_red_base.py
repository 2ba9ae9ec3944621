"""Findings on every surface, and finished work that waits for a red base at no further cost."""

import pytest
import yaml

from devorch.backlog.tasks import add_task, unblock
from devorch.errors import Forbidden
from tests.isolation.test_findings import RUNNER
from tests.support.replies import done, give_up, sh, write

RED = {"t/ok": "", "t/net": "x"}


def run_into_red_base(shop, model):
    shop.repo.commit(RED)
    model.script("a", write("a.txt") + done("Added a."), write("later.txt") + give_up())
    shop.run("a", "b", test=RUNNER)
    assert shop.statuses() == {"a": "base_red", "b": "todo"}
    assert shop.agent().status == "paused"
    model.script("b", write("b.txt") + done())


def test_the_line_to_paste_delivers_the_work_with_no_model_call(shop, model):
    run_into_red_base(shop, model)
    assert "already fail, before any change of yours:\\n- net" in str(model.requests[0].body)
    [line] = [line for line in shop.task("a").next_step.splitlines() if "known_failures" in line]
    assert line in shop.events("execution.base_red")[0]
    spent = shop.task("a").spent_micros

    unblock(shop.owner, shop.task("a"))
    shop.settle()
    assert shop.statuses() == {"a": "base_red", "b": "todo"}

    shop.load("a", "b", test=RUNNER, **yaml.safe_load(line))
    shop.wait(lambda: shop.pull("a") and shop.pull("b"))
    assert shop.task("a").spent_micros == spent
    assert shop.repo.files("feature/a") - shop.repo.files() == {"a.txt"}
    assert "Added a." in shop.pull("a").body
    assert "`net: fails on the base too`" in shop.pull("a").body
    assert shop.events("execution.work_rescued")  # the edit after its report
    assert shop.merge("a").status == "executed"


def test_fixing_the_base_delivers_the_work_by_itself(shop, model):
    run_into_red_base(shop, model)
    spent = shop.task("a").spent_micros
    shop.repo.commit({"t/net": ""})
    shop.wait(lambda: shop.pull("a"))
    assert shop.task("a").spent_micros == spent
    assert not shop.project.holds.exists()


def test_checks_format_and_acceptance_reach_the_agent_the_pr_the_api_and_the_queue(shop, model):
    shop.repo.commit({"t/ok": ""})
    model.script("a", write("a.txt", "ugly LINT\n") + done(), write("a.txt", "ugly\n") + done())
    shop.run(
        test=RUNNER,
        checks={"lint": "! grep LINT *.txt", "one": "! ls a.txt b.txt"},
        format="sed -i s/ugly/neat/ *.txt",
        tasks=[{"key": "a", "title": "Do a", "acceptance": "grep neat a.txt"}],
    )
    assert "acceptance: grep neat a.txt" in str(model.requests[0].body)
    assert "The check lint fails" in model.results("a")[-1]
    assert shop.repo.git("show", "feature/a:a.txt") == "neat"
    proof = shop.pull("a").body.split("\n\n")[1].splitlines()
    titles = ["Check lint", "Check one", "Acceptance", "Suite", "Lost tests"]
    assert [line.partition(":")[0] for line in proof] == [f"- ok · {title}" for title in titles]
    client = shop.client(shop.owner)
    [pull] = client.get(f"/api/projects/{shop.slug}/pulls").json()["results"]
    assert pull["findings"][-1] == {
        "name": "lost_tests",
        "verdict": "ok",
        "summary": "none lost, 0 added",
        "items": [],
    }
    assert "Check lint" in client.get(f"/projects/{shop.slug}/pulls/1/").text

    shop.repo.commit({"b.txt": ""})
    model.script("a", give_up())
    shop.merge("a")
    assert "The check one fails" in shop.pull("a").notice


def test_a_target_that_turned_red_sends_nothing_back_to_the_agent(shop, model):
    shop.repo.commit({"t/ok": ""})
    model.script("a", write("a.txt") + done())
    shop.run("a", test=RUNNER)
    shop.repo.commit(RED)
    assert shop.merge("a").status == "failed"
    assert shop.pull("a").notice.endswith('known_failures: ["net"]')
    assert shop.statuses() == {"a": "in_review"}


def test_a_huge_suite_adds_little_to_the_database(shop, model):
    cases = "$(seq -f '<testcase name=\"test_%g\"/>' $(cat count))"
    shop.repo.commit({"count": "1"})
    model.script("a", sh("echo 20000 > count") + done())
    shop.run("a", test=f'echo "<testsuite>{cases}</testsuite>" > $DEVORCH_JUNIT')
    pull = shop.pull("a")
    assert "19,999 added" in pull.body
    stored = shop.project.green_suites.values_list("result", flat=True)
    assert len("".join([*stored, str(pull.run.proof), pull.body])) < 10_000


def test_only_a_maintainer_gives_a_task_a_command(shop):
    shop.load()
    with pytest.raises(Forbidden):
        add_task(shop.member("developer"), shop.project, "Do a", acceptance="true")
    assert add_task(shop.owner, shop.project, "Do a", acceptance="true").acceptance == "true"


def test_doctor_gives_one_line_for_the_tests_and_checks_that_fail(devorch, repo, model):
    repo.commit(RED)
    repo.describe("shop", test=RUNNER, checks={"lint": "false", "types": "true"})
    assert 'known_failures: ["net", "lint"]' in devorch("doctor").stdout
    repo.describe("shop", test='echo "No such option: $DEVORCH_JUNIT"; exit 4')
    assert "No test ran (exit 4)" in devorch("doctor", status=2).stdout
