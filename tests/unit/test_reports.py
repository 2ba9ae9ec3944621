"""JUnit's dialects, and the ids that come of them."""

from pathlib import Path

import pytest

from agents.proof.identity import not_among
from agents.proof.known_failures import is_known, line_to_paste
from agents.proof.reports import with_reports
from agents.proof.reports.placeholders import Placeholders
from agents.proof.verdict import SuiteRun
from agents.recipe import Recipe


@pytest.fixture
def read(tmp_path):
    def read(content, status=0, name="junit.xml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        run = SuiteRun(status, "", 1, None)
        return with_reports(run, tmp_path, Path("/repo"), ["a.js", "b.js"], Placeholders())

    return read


def suite(*cases, name="Mocha Tests"):
    return f'<testsuite name="{name}">{"".join(cases)}</testsuite>'


def case(inside="", **attributes):
    pairs = " ".join(f'{name}="{value}"' for name, value in ({"name": "t"} | attributes).items())
    return f"<testcase {pairs}>{inside}</testcase>"


@pytest.mark.parametrize(
    ("element", "outcome", "is_flaky"),
    [
        (
            case("<system-out>\x1b[31m\0 &#27; &#x1B; <![CDATA[\x1b]]></system-out>"),
            "passed",
            False,
        ),
        (case("<flakyFailure><stackTrace/></flakyFailure>"), "passed", True),
        (case("<failure/><rerunFailure/>"), "failed", False),
        (case(status="notrun"), "skipped", False),
        (case(status="disabled"), "skipped", False),
        (case(status="run", result="skipped"), "skipped", False),
        (case("<disabled/>"), "skipped", False),
    ],
)
def test_an_outcome_is_read_however_it_is_recorded(read, element, outcome, is_flaky):
    run = read(suite(element))
    assert (run.tests, run.flaky) == ({"t": outcome}, ["t"] * is_flaky)


def test_a_report_in_utf_16_is_read(read):
    assert read(suite(case(name="é")).encode("utf-16")).tests == {"é": "passed"}


def test_a_failed_try_is_a_retry_only_if_the_runner_then_succeeded(read):
    tries = suite(case("<failure/>", classname="a.B"), case(classname="a.B"), name="a.B")
    assert (read(tries).green, read(tries).flaky) == (True, ["a.B::t"])
    assert read(tries, status=1).tests == {"a.B::t": "failed"}
    assert not read(tries.replace("a.B", "a.js")).green  # two tests of one title


def test_tests_of_one_id_are_counted_whatever_their_order(read):
    cases = [case(), case("<failure/>"), case("<skipped/>")]
    expected = {"t": "failed", "t (#2)": "passed", "t (#3)": "skipped"}
    assert read(suite(*cases)).tests == read(suite(*reversed(cases))).tests == expected


def test_an_id_gains_the_file_and_the_suites_and_stored_names_still_match(read):
    in_files = (case(classname="sums", file=f"/repo/{file}") for file in ("a.js", "b.js"))
    run = read(suite(*in_files, suite(suite(case(classname="test"), name="b"), name="a")))
    assert list(run.tests) == ["a.js › sums::t", "b.js › sums::t", "a › b › test::t"]
    stored = ["sums::t", "sums::t (#2)", "test::t"]
    assert not_among(stored, run.tests) == []
    assert not_among(stored, list(run.tests)[1:]) == ["sums::t (#2)"]
    for glob, test in zip(stored, run.tests, strict=True):
        assert is_known(Recipe("", known_failures=(glob,)), test)
    assert not is_known(Recipe("", known_failures=("a.js › *",)), "b.js › sums::t")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.xml", "<testsuite><testcase"),
        ("a.xml", "<a>" * 200 + "</a>" * 200),
        ("a.jest", '{"testResults": [{"name": 1}]}'),
        ("a.gotest", "{"),
    ],
    ids=range(4),
)
def test_a_damaged_report_is_not_green(read, name, content):
    run = read(content, name=name)
    assert (run.green, run.report_problem.startswith(f"{name} is not readable")) == (False, True)


def test_cargos_output_is_read_around_what_tests_print(read):
    lines = [
        "     Running tests/ui.rs (target/debug/deps/ui-0123abc)",
        "running 3 tests",
        "test ui ... from a child process",
        "test tests/ui/a.rs ... ok",
        "ok",
        "from a child processtest garbled ... ok",
        "test padded   ... FAILED",
        "failures:",
        "test printed ... ok",
        "test result: FAILED. 2 passed; 1 failed; 0 ignored",
    ]
    assert read("\n".join(lines), name="a.cargo").tests == {
        "ui tests/ui.rs::ui": "passed",
        "ui tests/ui.rs::padded": "failed",
        "ui tests/ui.rs::(unnamed)": "passed",
    }


def test_the_line_to_paste_never_tolerates_everything():
    in_two_files = [f"tests.test_{n % 2}::test_{n}" for n in range(100)]
    assert line_to_paste(Recipe(""), in_two_files).endswith(
        '["tests.test_0::*", "tests.test_1::*"]'
    )
    assert "*" not in line_to_paste(Recipe(""), [f"test_{n}" for n in range(100)])
