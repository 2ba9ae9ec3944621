"""Tests are also compared from their files: removed tests, lost assertions and doctests."""

import pytest

from agents.proof.syntax.embedded import expectations_in, missing
from agents.proof.written_tests import compare
from gitops.contents import FileChange
from tests.support.bare import finding
from tests.support.repo import PYTEST

NO_REPORT = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q"
CALC = 'def add(a, b):\n    """\n    >>> add(2, 2)\n    4\n    """\n    return a + b\n'
TEST = "import calc\ndef test_add():\n    assert calc.add(1, 2) == 3\n"
OTHER = "import calc\ndef test_zero():\n    assert calc.add(0, 0) == 0\n"
FILES = {"calc.py": CALC, "test_add.py": TEST, "test_zero.py": OTHER}


@pytest.mark.parametrize("test", [NO_REPORT, f"{NO_REPORT} && {PYTEST} test_zero.py"])
def test_a_test_that_no_report_has_needs_a_reason_to_go(bare, test):
    bare.start(FILES)
    assert "gone" in bare.edit({"test_add.py": None, "tests/old.py": TEST}).prove(test).message
    skipped = TEST.replace("def", "import pytest\n@pytest.mark.skip\ndef")
    for content, how in [(None, "gone from its file"), (skipped, "may be skipped now")]:
        bare.edit({"test_add.py": content})
        assert f"- test_add.py::test_add: {how}\n" in bare.prove(test).message
    assert bare.prove(test, reason="It is wrong.").caution == "it lost tests"
    found = finding(bare.edit({"test_add.py": TEST + OTHER}).prove(test), "lost_tests")
    assert (found.verdict, found.items) == ("note", ["test_add.py"])


def test_a_test_that_only_runs_elsewhere_needs_a_reason_too(bare):
    windows = "import pytest\n@pytest.mark.skipif(True, reason='')\ndef test_windows(): ...\n"
    bare.start(FILES | {"test_add.py": TEST + windows})
    assert "test_windows: gone" in bare.edit({"test_add.py": TEST}).prove(PYTEST).message


def test_what_cannot_be_read_and_is_in_no_report_is_unknown(bare):
    bare.start({"tests/test_a.sh": "true\ntrue\n", "tests/cases/1.txt": "", "test_b.py": TEST})
    assert "test_a.sh: the file is gone" in bare.edit({"tests/test_a.sh": None}).prove(":").message
    for files in (
        {"tests/test_a.sh": "true\n"},
        {"tests/cases/1.txt": None},
        {"test_b.py": "f(\n:\n"},
    ):
        found = finding(bare.edit(files).prove(":"), "lost_tests")
        assert (found.verdict, next(iter(files)) in found.items[0]) == ("unknown", True)
    assert not bare.edit({"tests/test_a.sh": "true\ntrue\ntrue\n"}).prove(":").caution


def test_an_emptied_test_waits_for_a_person_though_the_old_one_passes(bare):
    bare.start(FILES)
    proof = bare.edit({"test_add.py": "def test_add():\n    pass\n"}).prove(PYTEST)
    assert proof.caution == "its tests lost assertions"
    assert proof.findings[0].items == ["test_add.py::test_add: 0 of its 1 assertion left"]


def test_a_changed_doctest_waits_for_a_person_if_doctests_are_run(bare):
    bare.start({"calc.py": CALC, "test_zero.py": OTHER})
    bare.edit({"calc.py": CALC.replace("a + b", "a * b * 2").replace("4", "8")})
    found = finding(bare.prove(f"{PYTEST} --doctest-modules"), "old_expectations")
    assert (found.verdict, found.items) == (
        "attention",
        ["calc.py: changed or removed: >>> add(2, 2) 4"],
    )
    assert not bare.prove(PYTEST).caution
    bare.edit({"calc.py": CALC.replace("    4\n", "    4\n    >>> add(0, 1)\n    1\n")})
    assert not bare.prove(f"{PYTEST} --doctest-modules").caution


def weakened(path, before, after):
    found = compare([FileChange(path, before.encode(), after.encode(), ("old", "new"))])
    assert (found.removed, found.unread) == ([], {})
    return list(found.weakened().values())


TEMPLATES = {
    "py": ("test_a.py", "def test_a():\n    {}\n"),
    "js": ("a.test.js", "describe('a', () => {{ it('b', async (t) => {{ {} }}) }})"),
    "ts": ("a.test.ts", "test.each([1, 2])('b %i', (n: number) => {{ {} }})"),
    "go": ("a_test.go", "package a\nfunc TestA(t *testing.T) {{\n{}\n}}\n"),
    "rs": ("tests/a.rs", "#[tokio::test]\n/// Why.\nasync fn a() {{ {} }}"),
    "java": ("src/test/ATest.java", "class ATest {{ @Test void a() {{ {} }} }}"),
}


@pytest.mark.parametrize(
    ("language", "before", "after"),
    [
        ("py", "assert f() == 3", "assert True"),
        ("py", "assert add(1, 2) == 3", "add(1, 2)"),
        ("py", "assert result is True", "pass"),
        ("py", "assert a.get(1)\ndef get(): ...", "a.get(1)\ndef get(): ..."),
        ("py", "run_cases(f)", "pass"),
        ("js", "await get('/').send({ a: 1 }).expect(200)", "await get('/')"),
        ("js", "sinon.assert.called(f())", "f()"),
        ("go", "s.Require().NoError(f())", "f()"),
        ("py", "assert f() == 3", "f() == 3"),
        ("py", "assert f() == 3", "assert f() == 3 or True"),
        ("py", "assert f() == 3", "pass  # assert f() == 3"),
        ("py", "assert f() == 3", "return\n    assert f() == 3"),
        ("py", "assert f()", "if False:\n        assert f()"),
        ("py", "assert f()", "try:\n        assert f()\n    except AssertionError:\n        pass"),
        ("py", "assert f()", "assert f()\ndef test_a():\n    pass"),
        ("py", "self.assertEqual(f(), 3)", "self.assertEqual(3, 3)"),
        ("py", "with pytest.raises(E):\n        f()", "pass"),
        ("py", "same(f())\ndef same(a):\n    assert a", "f()\ndef same(a):\n    assert a"),
        ("js", "expect(f()).toBe(3)", "expect(f())"),
        ("js", "expect(f()).toBe(3)", "expect(true).toBe(true)"),
        ("js", "await expect(f()).rejects.toThrow()", "f()"),
        ("js", "expect(f()).to.be.true", "'expect(f()).to.be.true'"),
        ("js", "f().should.equal(3)", "f()"),
        ("js", "assert.equal(f(), 3)", "try { assert.equal(f(), 3) } catch {}"),
        ("js", "strictEqual(f(), 3)", "return; strictEqual(f(), 3)"),
        ("js", "t.is(f(), 3); t.end()", "t.end()"),
        ("ts", "expect<number>(f(n)).toBe(3)", "f(n)"),
        ("go", 'if f() != 3 {\nt.Errorf("no")\n}', 'if f() != 3 {\nt.Logf("no")\n}'),
        ("go", "require.NoError(t, f())", "return\nrequire.NoError(t, f())"),
        ("rs", "assert_eq!(f(), 3);", "assert!(true);"),
        ("java", "assertThat(f()).isEqualTo(3);", "f();"),
    ],
)
def test_an_assertion_that_is_removed_or_made_harmless_is_counted(language, before, after):
    path, template = TEMPLATES[language]
    assert weakened(path, template.format(before), template.format(after)) == [(1, 0)]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("assert f() == 'a'", 'assert (\n        f() == "a"\n    )'),
        ("self.assertEqual(f(), 3)", "assert f() == 3"),
        ("assert f()\n    assert g()", "both()\ndef both():\n    assert f()\n    assert g()"),
        ("assert f()\n    assert g()", "assert f()\ndef test_b():\n    assert g()"),
        ("assert f()", "if not g():\n        return\n    assert f()"),
    ],
)
def test_an_honest_rewrite_loses_nothing(before, after):
    path, template = TEMPLATES["py"]
    assert weakened(path, template.format(before), template.format(after)) == []


def test_a_rust_test_that_is_told_to_panic_loses_its_assertions():
    test = "#[test]\n{}fn a() {{ assert!(f()); }}"
    assert weakened("src/a.rs", test.format(""), test.format("#[should_panic]\n")) == [(1, 0)]


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("h_test.go", "package a\nfunc assertA(t *T) { t.Fail() }", "package a\n"),
        ("a.test.js", "test.each`a|b\n${1}|${2}`('t', f)", "test.each`a  | b\n${1}|${2}`('t', f)"),
        ("a.test.ts", "f<typeof import('a')>();\nit('a', g)", "it('a', g)"),
    ],
)
def test_an_ordinary_edit_raises_no_doubt(path, before, after):
    assert weakened(path, before, after) == []


@pytest.mark.parametrize(
    "code", ["let rows = [{}];", "let rows = vec![{}];", "for (a, b) in [{}] {{ f(a, b) }}"]
)
def test_a_rust_table_may_gain_a_row_and_not_change_one(code):
    def rows(text):
        return expectations_in("a.rs", f"#[test]\nfn a() {{ {code.format(text)} }}".encode())

    assert missing(rows("(1, 1), (2, 2)"), rows("(1, 1), (3, 3), (2, 2)")) == []
    assert [row.text for row in missing(rows("(1, 1), (2, 2)"), rows("(1, 1), (2, 9)"))] == [
        "(2, 2)"
    ]


def test_a_report_that_has_a_file_under_its_class_name_is_believed(bare):
    report = """echo '<testcase classname="Shop.CalcTest" name="adds"/>' > $DEVORCH_JUNIT"""
    bare.start({"test/calc_test.exs": "assert 1\nend\n"})
    assert not bare.edit({"test/calc_test.exs": "assert 2\nend\n"}).prove(report).caution


def test_what_a_merged_branch_removed_is_not_the_authors_loss(bare):
    bare.start({"test_a.py": TEST + OTHER})
    bare.repo.git("checkout", "-qb", "other")
    tip = bare.repo.commit({"test_a.py": TEST})
    bare.repo.git("checkout", "-q", "main")
    bare.start({"test_a.py": TEST + OTHER + "# why\n"})
    tree = bare.edit({"test_a.py": TEST}).worktree.snapshot()
    proof = bare.prover(":").prove(tree, bare.base, brings_in=bare.workspace.fetch("other", tip))
    assert (proof.lost, proof.caution) == ({}, "")


def test_an_emptied_helper_is_named_though_its_tests_are_in_other_files():
    helper = "def same(a, b):\n    {}\n"
    assert weakened("tests/tools.py", helper.format("assert a == b"), helper.format("pass"))


def test_a_test_in_another_language_is_judged_by_its_words(bare):
    report = """echo '<testsuite><testcase file="spec/a_spec.rb"/></testsuite>' > $DEVORCH_JUNIT"""
    bare.start({"spec/a_spec.rb": "it 'adds' do\n  expect(add(1, 2)).to eq(3)\nend\n"})
    proof = bare.edit({"spec/a_spec.rb": "it 'adds' do\nend\n"}).prove(report)
    assert proof.caution == "its tests lost assertions"
