"""Which lines get a mutant, and what counts as noticing one."""

import pytest

from agents.proof.syntax.languages import language_of
from agents.proof.syntax.mutations import apply, mutants_of
from gitops.contents import Lines
from tests.support.bare import finding
from tests.support.repo import PYTEST

TEST = f"{PYTEST} $DEVORCH_TEST_FILES"
PRICE = """\
def price(count, each):
    if count > 10:
        each -= 1
    return count * each
"""
BASE = {"shop.py": "", "test_old.py": "def test_old(): ...\n"}


def calls(*lines):
    return "from shop import *\ndef test_price():\n" + "".join(f"    {line}\n" for line in lines)


def test_a_test_that_checks_nothing_leaves_survivors_and_a_good_one_leaves_none(bare):
    bare.start(BASE)
    bare.edit({"shop.py": PRICE, "test_new.py": calls("price(11, 2)")})
    proof = bare.prove(TEST, mutants=7)
    assert (proof.caution, finding(proof, "mutants").verdict) == ("", "note")
    assert finding(proof, "mutants").items == [
        "shop.py:2: if count > 10: → if count <= 10:",
        "shop.py:3: each -= 1 → each += 1",
        "shop.py:4: return count * each → return count / each",
    ]
    assert len(bare.prove(TEST, mutants=2).survivors) == 2
    assert finding(bare.prove(TEST), "mutants") is None
    bare.edit({"shop.py": PRICE, "test_new.py": calls("assert price(11, 3) == 22")})
    found = finding(bare.prove(TEST, mutants=7), "mutants")
    assert (found.verdict, found.summary) == ("ok", "the changed tests caught 3 of 3 mutants")


def test_only_new_lines_that_a_test_runs_get_one(bare):
    bare.start(BASE | {"shop.py": "def old(a):\n    return a + 1\n"})
    code = "def old(a):\n    return a + 1\n" + PRICE
    bare.edit({"shop.py": code, "test_new.py": calls("price(1, old(1))")})
    test = f'{TEST} -p pytest_cov --cov=shop --cov-report=xml:"$DEVORCH_COVERAGE"'
    assert [mutant.line for mutant in bare.prove(test, mutants=7).survivors] == [4, 6]


def test_one_that_hangs_is_caught_and_running_out_of_time_is_said(bare):
    bare.start(BASE)
    code = "def wait(n):\n    while n:\n        n -= 1\n"
    bare.edit({"shop.py": code, "test_new.py": calls("wait(3)")})
    assert finding(bare.prove(TEST, mutants=7), "mutants").summary.endswith("caught 1 of 1 mutant")
    found = finding(bare.prove(TEST, mutants=7, seconds=5), "mutants")
    assert (found.verdict, found.summary) == (
        "note",
        "none could be tried. It stopped when its 5 s ran out",
    )


def test_a_linter_or_a_test_that_cannot_run_alone_catches_nothing(bare):
    bare.start(
        {"shop.py": "", "test_a.py": "import os\ndef test_a():\n    os.environ['A'] = '1'\n"}
    )
    needs_a = calls("import os; os.environ['A']", "price(1, 1)")
    bare.edit({"shop.py": PRICE, "test_new.py": needs_a})
    assert len(bare.prove(TEST, mutants=7).survivors) == 3
    found = finding(bare.prove(f"! grep '<=' shop.py && {TEST}", mutants=7), "mutants")
    assert found.summary.startswith("2 of 2 mutants survived")


def test_a_setup_that_copies_the_code_runs_again_for_each(bare):
    bare.start(BASE | {"shop.py": "#"})
    setup = "mkdir -p .venv/lib && cp shop.py .venv/lib"
    bare.edit({"shop.py": PRICE, "test_new.py": calls("assert price(11, 3) == 22")})
    proof = bare.prove(f"rm shop.py; PYTHONPATH=.venv/lib {TEST}", setup=setup, mutants=1)
    assert finding(proof, "mutants").verdict == "ok"


BODIES = {
    "py": "def f():\n    {}\n",
    "js": "function f() {{\n{}\n}}",
    "ts": "function f() {{\n{}\n}}",
    "go": "func f() {{\n{}\n}}",
    "rs": "fn f() {{\n{}\n}}",
}


@pytest.mark.parametrize(
    ("language", "line", "mutant"),
    [
        ("py", "é = 'é' not in b  # a < b", "é = 'é' in b  # a < b"),
        ("py", "if ready: go()", "if not ready: go()"),
        ("py", "self.items.append(a)", "pass"),
        ("py", "raise ValueError('a' + b * 2)", "pass"),
        ("py", "logger.info('%d', a + 1)", None),
        ("py", "if a > 1: log.debug(a)", None),
        ("py", "self.log.append(a)", "pass"),
        ("py", "a = b + delayed_fee", "a = b - delayed_fee"),
        ("js", "const a = b in c;", None),
        ("go", 'klog.Infof("%d", a+1)', None),
        ("rs", "let a = Duration::from_secs(5 * 60);", None),
        ("py", "timeout = base * 2", None),
        ("py", "time.sleep(a * 2)", None),
        ("py", "a: dict[str, A * 2] = b", None),
        ("py", "a = 'Hello, ' + name + ending", None),
        ("py", "if TYPE_CHECKING: import a", None),
        ("js", "if (ready) go();", "if (!ready) go();"),
        ("js", "const a = b === c;", "const a = b !== c;"),
        ("js", "items.push(a);", "/* dropped */"),
        ("js", "console.log(a + 1);", None),
        ("js", "const error = new TypeError(a * 2);", None),
        ("ts", "const a: Array<B> = b && c;", "const a: Array<B> = b || c;"),
        ("ts", "const a = new Map<B, C>();", None),
        ("go", "total += a", "total -= a"),
        ("go", "count++", "/* dropped */"),
        ("go", "if ok { return }", "if !ok { return }"),
        ("go", 'log.Printf("%d", a+1)', None),
        ("go", 'return fmt.Errorf("%d", a+1)', None),
        ("rs", "let a: Vec<u8> = f(b >= c);", "let a: Vec<u8> = f(b < c);"),
        ("rs", "items.push(a);", "/* dropped */"),
        ("rs", "if let Some(a) = b { c }", None),
        ("rs", 'println!("{}", a + 1);', None),
    ],
)
def test_the_mutant_of_a_line(language, line, mutant):
    source, path = BODIES[language].format(line).replace("\n", "\r\n"), f"a.{language}"
    found = mutants_of(language_of(path), path, source.encode(), Lines([range(2, 3)]))
    expected = [source.replace(line, mutant)] if mutant else []
    assert [apply(each, source.encode()).decode() for each in found] == expected
