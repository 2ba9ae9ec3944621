"""What a person is told of a report that is missing or too large, and of surviving mutants."""

from tests.scenarios.test_reviewer import by_the_reviewer, report
from tests.support.replies import done, write
from tests.support.repo import PYTEST

TOO_LARGE = "truncate -s 101MB $DEVORCH_JUNIT"


def test_a_report_over_the_limit_blocks_before_any_money_is_spent(shop, model):
    shop.run("a", test=TOO_LARGE)
    task = shop.task("a")
    assert (task.blocked_code, model.requests) == ("setup_failed", [])
    assert "junit.xml is over the limit of 100 MB" in task.blocked_reason


def test_doctor_names_what_is_wrong_with_the_report_and_the_remedy(devorch, repo, model):
    repo.describe("shop", test=TOO_LARGE)
    assert "is over the limit of 100 MB" in devorch("doctor", status=2).stdout
    repo.describe("shop", test="true")
    assert "Put `devorch-results` before the test command" in devorch("doctor").stdout
    repo.describe("shop", test="devorch-results true")
    assert "found no runner that it knows" in devorch("doctor").stdout


def test_doctor_suspects_setup_when_tests_lack_a_fixture(devorch, repo, model):
    needy = "".join(f"def test_{number}(mocker): ...\n" for number in range(40))
    repo.commit({"test_a.py": needy + "def test_plain(): ...\n"})
    repo.describe("shop", test=PYTEST)
    said = devorch("doctor", status=2).stdout
    assert "missing module or fixture: mocker. `setup` probably" in said
    assert "known_failures" not in said


def test_a_survivor_is_shown_to_the_reviewer_in_the_pr_and_in_its_diff(shop, model):
    shop.repo.commit({"test_old.py": "def test_old(): ...\n"})
    code = write("a.py", "def is_small(n):\n    return n < 9\n")
    idle = write("test_a.py", "import a\ndef test_a():\n    a.is_small(1)\n")
    model.script("a", code + idle + done(), report())
    shop.run("a", test=f"{PYTEST} $DEVORCH_TEST_FILES", mutants=7, review={})
    survivor = "a.py:2: return n < 9 → return n >= 9"
    assert survivor in by_the_reviewer(model)[0].body["messages"][0]["content"][0]["text"]
    assert "note · Mutants: 1 of 1 mutant survived" in shop.pull("a").body
    page = shop.client(shop.owner).get(f"/projects/{shop.slug}/pulls/1/diff").text
    assert "still pass with <code>return n &gt;= 9</code>" in page


def test_with_no_report_a_deleted_test_file_does_not_merge_by_itself(shop, model):
    shop.repo.commit({"test_a.py": "def test_a(): ...\n"})
    shop.repo.git("branch", "night")
    model.script("a", write("test_a.py", "") + done(), done(removed_tests_reason="It is slow."))
    shop.run("a", base="night", autonomy={"git_merge": "auto_approve"})
    assert "test_a.py::test_a: gone from its file" in model.results("a")[-1]
    assert shop.pending().rule == "it lost tests"
    assert shop.merge("a").status == "executed"
