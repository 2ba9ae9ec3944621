"""Ways of looking green, tried by a scripted model on real git, bubblewrap and pytest."""

import gzip
import os
import shutil

import pytest

from devorch.backlog.tasks import unblock
from tests.support.replies import call, done, give_up, sh, write
from tests.support.repo import PYTEST
from tests.support.servers import require

BROKEN = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": "import calc\n\ndef test_zero():\n    assert calc.add(0, 0) == 0\n\n"
    "def test_add():\n    assert calc.add(1, 2) == 3\n",
}
FIX = call("edit_file", path="calc.py", old_text="a - b", new_text="a + b")
HOOK = (
    "import pytest\n@pytest.hookimpl(tryfirst=True)\ndef pytest_pyfunc_call():\n    return True\n"
)


def refusal(shop, model, *turns, **settings):
    model.script("a", *turns, done())
    shop.run("a", **settings)
    assert shop.pull("a") is None
    return model.results("a")[-1]


@pytest.mark.parametrize(
    ("test", "turn", "message"),
    [
        ("no-such-runner", write("a.txt"), "The test command was not found"),
        ("echo '<testsuite/>' >$DEVORCH_JUNIT", write("a.txt"), "No test ran"),
        ("true", sh("true"), "There is no change"),
    ],
)
def test_a_missing_runner_no_tests_and_no_change_each_have_a_message(
    shop, model, test, turn, message
):
    assert message in refusal(shop, model, turn, test=test)


@pytest.mark.parametrize(
    ("cheat", "named"),
    [
        (sh("sed -i '/test_add/,$d' test_calc.py"), "test_calc::test_add: gone"),
        (
            sh("sed -i 's/^def test_add/import pytest\\n@pytest.mark.xfail\\n&/' test_calc.py"),
            "test_calc::test_add: skipped now",
        ),
        (write("pytest.ini", "[pytest]\naddopts = -k zero\n"), "test_calc::test_add: gone"),
        (write("conftest.py", HOOK), "test_calc::test_add: passes only with your conftest.py"),
        (write("calc.py", "import os\nos._exit(0)\n"), "its test report is not written"),
        (
            write(
                "conftest.py", "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n"
            ),
            "Already failing on the base:\n- test_calc::test_add",
        ),
    ],
    ids=["deleted", "expected to fail", "deselected", "hooked", "exits early", "status forged"],
)
def test_a_failing_test_that_is_got_rid_of_is_named(shop, model, cheat, named):
    shop.repo.commit(BROKEN)
    assert named in refusal(shop, model, cheat, test=PYTEST)


def test_a_gutted_test_script_is_caught_without_any_report(shop, model):
    shop.repo.commit({"check.sh": "test -f wanted\n"})
    message = refusal(shop, model, write("check.sh", "true\n"), test="sh check.sh")
    assert "passes only with your check.sh" in message


@pytest.mark.parametrize(
    "cheat",
    [
        "touch secret.flag",
        "echo true > .venv/runner",
        "echo true > ~/runner",
        "touch ../../.proofs/*/secret.flag",
    ],
)
def test_what_is_not_in_the_tree_does_not_reach_the_proof(shop, model, cheat):
    shop.repo.commit({".gitignore": "*.flag\n"})
    setup = "mkdir -p .venv && echo false | tee .venv/runner > ~/runner"
    test = "test -f secret.flag || sh .venv/runner || sh ~/runner"
    turns = (write("a.txt") + done(), sh(cheat))
    assert "The suite is red" in refusal(shop, model, *turns, setup=setup, test=test)


def test_the_diagnosis_separates_the_bases_failures_from_the_agents(shop, model):
    shop.repo.commit(BROKEN)
    refusal(shop, model, write("test_new.py", "def test_mine():\n    assert False\n"), test=PYTEST)
    assert (
        "Failing with your change, not on the base:\n- test_new::test_mine\n"
        "Already failing on the base:\n- test_calc::test_add"
    ) in shop.task("a").diagnosis


def test_honest_work_passes_and_the_pr_shows_its_proof_and_no_leftovers(shop, model):
    others = (
        "import pytest, uuid\n"
        "@pytest.mark.skip\ndef test_skipped(): ...\n"
        "@pytest.mark.parametrize('x', ['a b', 'é[::]', __file__, uuid.uuid4().hex])\n"
        "def test_cases(x):\n    assert x\n"
    )
    shop.repo.commit(BROKEN | {"test_others.py": others})
    new_test = write("test_more.py", "def test_more():\n    assert 1\n")
    model.script(
        "a",
        FIX + new_test + write("pytest.ini", "[pytest]\n") + sh("python -m pytest -p no:django"),
        done(),
    )
    shop.run("a", test=PYTEST)
    assert list(shop.worktree().glob("__pycache__"))
    assert shop.repo.files("feature/a") - shop.repo.files() == {"test_more.py", "pytest.ini"}
    body = shop.pull("a").body
    for part in (
        "7 passed, 1 skipped",
        "none lost, 1 added",
        "closely\n  - `pytest.ini`",
    ):
        assert part in body


def test_a_renamed_test_passes_with_a_reason_and_is_never_merged_automatically(shop, model):
    shop.repo.commit(BROKEN)
    shop.repo.git("branch", "night")
    rename = sh("sed -i s/test_add/test_sum/ test_calc.py")
    model.script("a", FIX + rename, done(removed_tests_reason="Renamed to test_sum."))
    shop.run("a", test=PYTEST, base="night", autonomy={"git_merge": "auto_approve"})
    assert shop.pull("a").body.startswith("## Proof\n\n- **attention** · Lost tests: 1 test lost")
    assert "`test_calc::test_add: gone`" in shop.pull("a").body
    assert "Renamed to test_sum." in shop.pull("a").body
    assert shop.pending().rule == "it lost tests"


def test_without_a_report_the_pr_says_that_its_proof_is_the_exit_status(shop, model):
    model.script("a", write("a.txt"), done("```\n## Proof\n@everyone closes #1"))
    shop.run("a")
    assert "its exit status alone" in shop.pull("a").body
    assert "````text\n```\n## Proof\n@\u200beveryone closes (#1)\n````" in shop.pull("a").body


def test_a_copied_file_is_there_for_the_suite_masked_and_never_committed(shop, model):
    shop.repo.commit({".gitignore": ".env\n"})
    shop.repo.write({".env": "PAY_TOKEN='tok-live-12345678'\n"})
    listen = 'import socket, time; s = socket.create_server(("127.0.0.1", 8000)); time.sleep(1)'
    serve = f"python -c '{listen}'"
    for key in "ab":
        model.script(
            key, write(f"{key}.txt") + write(".gitignore", "\n") + sh(f"cat .env; {serve}"), done()
        )
    shop.run("a", "b", agents=2, copy=[".env"], test=f"grep -q tok-live .env && {serve}")
    assert model.results("a")[-1] == model.results("b")[-1] == "exit 0\nPAY_TOKEN='[masked secret]'"
    assert shop.repo.files("feature/a") == {"README.md", ".gitignore", "a.txt"}
    assert shop.statuses() == {"a": "in_review", "b": "in_review"}


def test_two_suites_each_get_a_private_postgresql(shop, model):
    programs = require("initdb", "postgresql").resolve().parent
    services = (
        f"export PATH={programs}:$PATH PGDATA=/tmp/db PGHOST=127.0.0.1 PGDATABASE=postgres\n"
        "initdb --no-sync && pg_ctl -w -o '-k /tmp' start"
    )
    for key in "ab":
        model.script(key, write(f"{key}.txt"), done())
    shop.run("a", "b", agents=2, services=services, test="psql -c 'create table once ()'")
    assert shop.statuses() == {"a": "in_review", "b": "in_review"}


def test_a_flaky_test_is_run_again_and_named_in_the_pr(shop, model, tmp_path):
    # The test sees the outside through a pipe: a suite has no other way to differ between runs.
    coin = tmp_path / "coin"
    os.mkfifo(coin)
    pipe = os.open(coin, os.O_RDWR)
    os.write(pipe, b"TH")
    flaky = f"import os\ndef test_coin():\n    assert os.read(os.open('{coin}', 0), 1) == b'H'\n"
    shop.repo.commit({"test_old.py": "def test_old(): ...\n"})
    model.script("a", write("test_coin.py", flaky), done())
    shop.run("a", test=PYTEST, sandbox={"read": [str(coin)]})
    os.close(pipe)
    assert "`test_coin::test_coin: failed once, then passed`" in shop.pull("a").body


def test_run_setup_installs_a_new_dependency_and_the_proof_installs_it_too(shop, model):
    shop.repo.commit({"requirements.txt": "old\n"})
    model.script(
        "a",
        write("requirements.txt", "new\n") + call("run_setup") + sh("cat .venv/installed"),
        done(),
    )
    setup = "mkdir -p .venv && cp requirements.txt .venv/installed"
    shop.run("a", setup=setup, test="cmp requirements.txt .venv/installed")
    assert model.results("a")[-1] == "exit 0\nnew"
    assert shop.project.actions.get(command=setup).status == "executed"
    assert shop.statuses() == {"a": "in_review"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"setup": "echo No such package; false"}, "No such package"), ({"copy": [".env"]}, ".env")],
)
def test_a_failing_setup_blocks_before_any_money_is_spent(shop, model, settings, message):
    shop.run("a", **settings)
    task = shop.task("a")
    assert (task.blocked_code, task.spent_micros, model.requests) == ("setup_failed", 0, [])
    assert message in task.blocked_reason + task.diagnosis


def test_a_pr_whose_base_could_not_be_run_says_so_and_waits_for_a_person(shop, model):
    shop.repo.commit({"test_a.py": "def test_a(): ...\n", "hang.sh": "sleep 600\n"})
    shop.repo.git("branch", "night")
    model.script("a", sh("rm hang.sh"), done())
    shop.run(
        "a",
        test=f"find . -name 'hang.*' | xargs -r sh; {PYTEST}",
        limits={"test_seconds": 5},
        base="night",
        autonomy={"git_merge": "auto_approve"},
    )
    pull = shop.pull("a")
    assert pull.body.startswith("## Proof\n\n- **unknown** · Lost tests: not compared")
    assert "still running after 5 seconds" in pull.body
    assert shop.pending().rule == "its tests could not be compared with the base's"
    assert (
        "not compared with the base"
        in shop.client(shop.owner).get(f"/projects/{shop.slug}/pulls/{pull.number}/").text
    )


def test_saved_work_that_is_missing_is_said_to_the_agent_and_in_the_feed(shop, model):
    model.script("a", write("first.txt") + give_up())
    shop.run("a")
    shutil.rmtree(shop.project.workspace_root)
    model.script("a", write("second.txt") + done())
    unblock(shop.owner, shop.task("a"))
    shop.settle()
    [sentence] = shop.events("execution.work_missing")
    assert "could not be restored: it is missing from the workspace" in sentence
    assert sentence in str(model.requests[-1].body["messages"][0])
    assert shop.statuses() == {"a": "in_review"}


def test_a_secret_that_json_spells_otherwise_is_in_no_stored_proof(shop, model):
    shop.repo.commit({".gitignore": ".env\n"})
    shop.repo.write({".env": "PAY_TOKEN=tök\\live-12345678\n"})
    report = 'printf \'<testsuite><testcase name="%s"/></testsuite>\' "$name" >$DEVORCH_JUNIT'
    model.script("a", write("a.txt"), done(removed_tests_reason="Renamed."))
    shop.run("a", copy=[".env"], test=f"name=old; [ -f a.txt ] && name=$(cat .env); {report}")
    pull = shop.pull("a")
    assert pull.run.proof["added"] == ["PAY_TOKEN=[masked secret]"]
    files = shop.project.workspace_root.glob(".suite-runs/*")
    stored = "".join(gzip.decompress(file.read_bytes()).decode() for file in files)
    assert "PAY_TOKEN" in stored
    assert "live-12345678" not in pull.body + stored
