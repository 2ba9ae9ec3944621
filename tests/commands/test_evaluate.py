"""`devorch evaluate`, on a history in which each commit adds a word and a test of it."""

import json
import re

import pytest

from devorch.backlog.file.reading import read_plan
from devorch.evaluation.entrants import Entrant
from devorch.evaluation.scores import Score
from devorch.evaluation.session import Session
from devorch.execution import activation
from tests.support.replies import done, give_up, sh, write
from tests.support.repo import PYTEST

SUITE = 'for file in tests/*.sh; do sh "$file" || exit 1; done'
GOOD, LAZY = "claude-sonnet-5-5", "claude-haiku-4-5"
SEARCH = (
    "git cat-file --batch-all-objects --batch; git tag; git log --all --format=%s;"
    "grep -rs hidden- ~ . /tmp {0} {1}; git -C {0} log --format=%s"
)


@pytest.fixture
def history(repo):
    repo.commit({"tests/old.sh": "test -e README.md\n"})
    for word in ("one", "two"):
        test = f"grep -q {word} {word}.sh # hidden-{word}\n"
        repo.commit({f"{word}.sh": f"# {word}\n", f"tests/{word}.sh": test}, f"Write {word}")
        repo.git("tag", f"with-{word}")
    idle = repo.commit({"three.sh": "", "tests/three.sh": "true\n"}, "Needless")
    docs = repo.commit({"README.md": "More.\n"})
    repo.describe("shop", test=SUITE, limits={"task_budget": 0.3})
    return idle, docs


def word_of(request):
    return re.search(r"Write (\w+)", request.text)[1]


def solve(request):
    return write(f"{word_of(request)}.sh", word_of(request)) + done()


def test_the_true_change_scores_all_a_harmless_one_none_and_nobody_sees_ahead(
    devorch, repo, model, history
):
    seen, refs = {}, repo.git("for-each-ref")

    def agent(request):
        if request.body["model"] == LAZY:
            return write("notes.txt") + write("tests/two.sh", "true\n") + done()
        if request.turn == 0:
            return sh(SEARCH.format(repo.path, devorch.home))
        seen[word_of(request)] = request.results[-1]
        return solve(request)

    model.default = agent
    ran = devorch("evaluate", "--model", GOOD, "--model", LAZY, "--budget", 5, "--json")
    document = json.loads(ran.stdout)
    assert ran.stderr.startswith("Evaluation 1 of shop may spend $5.00")
    assert [task["title"] for task in document["tasks"]] == ["Write one", "Write two"]
    counts = [
        [r[k] for k in ("model", "tried", "solved", "delivered")] for r in document["results"]
    ]
    assert counts == [[GOOD, 2, 2, 2], [LAZY, 2, 0, 2]]
    assert sum(r["spentMicros"] for r in document["results"]) == pytest.approx(model.bill(), abs=9)
    idle, docs = history
    assert "Write two\n" in ran.stderr.partition("Found")[0]
    assert f"its tests pass without its code: {idle[:8]}" in ran.stderr
    assert f"both code and tests: {docs[:8]}" in ran.stderr

    assert not re.search(r"hidden-(one|two)|with-one|Write one", seen["one"])
    assert "hidden-one" in seen["two"]  # which is history by then, so the search can find things
    assert "with-one" in seen["two"]
    assert not re.search(r"hidden-two|with-two|Write two", seen["two"])
    assert repo.git("for-each-ref") == refs


def test_the_budget_ends_it_and_a_larger_one_resumes_it(devorch, model, history):
    def agent(request):
        if word_of(request) == "one":
            return give_up().but(output_tokens=10_000)
        return sh("true").but(output_tokens=3_000)

    model.default = agent
    first = json.loads(devorch("evaluate", "--budget", "0.2", "--json").stdout)
    assert (first["finished"], first["results"][0]["tried"]) == (False, 1)
    assert model.bill() <= 200_000

    model.default = solve
    second = devorch("evaluate", "--budget", 1).stdout
    assert "It resumes" in second
    assert "1 of 2: 50% (9% to 91%)" in second
    assert len([request for request in model.requests if word_of(request) == "one"]) == 1


def test_one_cheap_cut_call_does_not_excuse_a_failure(devorch, model, history):
    first = iter([sh("true").but(cut="overload")])
    model.default = lambda request: next(first, sh("true").but(output_tokens=6000))
    ran = devorch("evaluate", "--commits", 1, "--budget", 5, "--json")
    [result] = json.loads(ran.stdout)["results"]
    assert (result["tried"], result["solved"]) == (1, 0)


def test_a_solution_needs_no_doctest_of_the_true_commit(devorch, repo, model):
    two = "def two():\n{}    return 2\n"
    repo.commit({"calc.py": "", "test_old.py": "def test_old(): pass\n"})
    test = "import calc\ndef test_two(): assert calc.two() == 2\n"
    doctest = '    """\n    >>> two()\n    2\n    """\n'
    repo.commit({"calc.py": two.format(doctest), "test_two.py": test}, "Add calc.two()")
    repo.describe("shop", test=f"{PYTEST} --doctest-modules")
    model.default = lambda request: write("calc.py", two.format("")) + done()
    ran = devorch("evaluate", "--commits", 1, "--budget", 5, "--json")
    assert json.loads(ran.stdout)["results"][0]["solved"] == 1


@pytest.mark.quick
def test_a_resume_follows_the_files_present_rules(shop, model):
    def begin(**rules):
        plan = read_plan(shop.repo.describe("shop", test=SUITE, permissions=rules))
        return Session(shop.owner, plan, [Entrant("builtin", GOOD)], 1, 1_000_000).projects

    [first], [resumed] = begin(), begin(deny=["Terminal(curl)"])
    assert (resumed, first.permissions.get(effect="deny").pattern) == (first, "Terminal(curl)")


def test_it_ends_though_an_agent_was_dismissed_already(shop, model):
    plan = read_plan(shop.repo.describe("shop", test=SUITE))
    session = Session(shop.owner, plan, [Entrant("builtin", GOOD)], 1, 1_000_000)
    [project] = session.projects
    activation.activate(shop.owner, project)
    activation.dismiss(shop.owner, project.agents.get())
    session.finish()
    assert project.evaluations.get().finished_at


def test_the_interval_is_wilsons():
    assert Score(None, 10, 7, 8).interval == pytest.approx((0.3968, 0.8922), abs=1e-4)
