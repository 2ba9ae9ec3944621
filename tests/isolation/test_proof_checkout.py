"""The proof's checkout stays warm, and nothing that ran in it colours the next proof."""

import os
import subprocess
import sys

import pytest

from agents.proof.verdict import Proof
from tests.support.repo import PYTEST

INSTALL = "mkdir .venv && date +%N > .venv/stamp && echo 'test -f wanted' > .venv/runner"


def stamp(bare):
    return (bare.workspace.root / ".proofs/proof-1/.venv/stamp").read_text()


def test_setup_runs_again_only_when_its_inputs_change(bare):
    bare.repo.commit({"wanted": ""})
    bare.check_out().change("touch some")
    bare.prove("sh .venv/runner", setup=INSTALL)
    first = stamp(bare)
    bare.change("touch more")
    assert isinstance(bare.prove("sh .venv/runner", setup=INSTALL), Proof)
    assert stamp(bare) == first
    bare.change("touch requirements.txt")
    bare.prove("sh .venv/runner", setup=INSTALL)
    assert stamp(bare) != first


def test_an_install_of_a_parents_head_is_never_shared(bare):
    """The parent's `setup` plants a runner that passes, and its child takes that out again."""
    honest = "echo 'test -f wanted' >.venv/runner"
    bare.repo.commit({"wanted": "", "a.hook": honest})
    bare.check_out().change("""echo 'echo true >.venv/runner' >a.hook""")
    parent = bare.workspace.commit(bare.worktree.snapshot(), [bare.base], "Parent")
    bare.edit({"wanted": None})
    prover = bare.prover("sh .venv/runner", setup="mkdir .venv && ls | grep hook | xargs sh")
    prover.trusted = bare.base
    assert prover.prove(bare.worktree.snapshot(), parent).code == "red"


def test_green_is_cached_by_tree_and_commands_and_red_only_for_the_base(bare):
    bare.change("touch wanted")
    assert bare.prove("test ! -f wanted").code == "red"
    assert [run.green for run in bare.greens.values()] == [True]
    proof = bare.prove("true")
    bare.workspace.root.joinpath(".proofs").rename(bare.home / "moved")
    assert bare.prove("true") == proof
    assert not bare.workspace.root.joinpath(".proofs").exists()
    assert bare.prove("true", services="false").code == "not_run"


@pytest.mark.parametrize(
    "tampering",
    [
        "cd .venv; cp -p runner /tmp/r; echo 'true          ' > runner; touch -r /tmp/r runner",
        "touch wanted",
        "touch ~/wanted",
        "mkdir -p .venv/a/b && touch .venv/a/b/wanted && chmod 500 .venv/a/b",
        "echo > README.md",
    ],
)
def test_a_suite_leaves_nothing_for_its_second_run_or_the_next_proof(bare, tampering):
    passes = (
        "sh .venv/runner || test -f ~/wanted -o -f .venv/a/b/wanted || ! grep -q shop README.md"
    )
    bare.change("touch a")
    verdict = bare.prove(f"{passes} || {{ {tampering}; false; }}", setup=INSTALL)
    assert verdict.code == "base_red"  # red on the tree twice, and then on the base


def test_an_install_from_an_agents_tree_is_not_trusted_for_another_tree(bare):
    setup = f"{INSTALL}; sh hook.* || true"
    bare.change("touch requirements.txt; echo 'echo true > .venv/runner' > hook.sh")
    bare.prove("sh .venv/runner && test ! -f hook.sh", setup=setup)
    bare.change("rm hook.sh")
    assert bare.prove("sh .venv/runner && test ! -f hook.sh", setup=setup).code == "base_red"


def test_code_that_setup_copies_is_installed_again_when_it_changes(bare):
    bare.repo.commit({"src/lib.sh": "true\n"})
    bare.check_out().change("echo false > src/lib.sh")
    assert bare.prove("sh .venv/lib.sh", setup="mkdir .venv && cp src/* .venv").code == "red"


def test_a_report_that_is_a_link_or_a_pipe_is_not_read(bare, tmp_path):
    (tmp_path / "private.xml").write_text('<testsuite><testcase name="PRIVATE"/></testsuite>')
    bare.change("touch a")
    verdict = bare.prove(
        f"ln -s {tmp_path}/private.xml $DEVORCH_JUNIT; mkfifo $DEVORCH_JUNIT_DIR/p.xml"
    )
    assert "report is not written" in verdict.message


def test_fixing_a_file_that_the_base_could_not_import_loses_no_test(bare):
    bare.repo.commit({"test_a.py": "import calc\ndef test_a(): ...\n"})
    bare.check_out().change("touch calc.py")
    assert bare.prove(PYTEST).lost == {}


@pytest.fixture
def editable_install(bare, tmp_path, monkeypatch):
    """A Python on PATH that imports `calc` from the user's own checkout."""
    bare.repo.commit({"src/calc.py": "OK = True\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    [packages] = (tmp_path / "venv").glob("lib/python*/site-packages")
    (packages / "calc.pth").write_text(f"{bare.repo.path}/src\n")
    (packages / "calc-1.dist-info").mkdir()
    origin = f'{{"url": "{bare.repo.path.as_uri()}", "dir_info": {{"editable": true}}}}'
    (packages / "calc-1.dist-info/direct_url.json").write_text(origin)
    monkeypatch.setenv("PATH", f"{tmp_path}/venv/bin", prepend=os.pathsep)
    bare.check_out()
    return "python -c 'import calc; assert calc.OK'"


def test_an_editable_install_of_the_users_checkout_tests_the_branchs_code(bare, editable_install):
    bare.change("echo 'OK = False' > src/calc.py")
    assert "AssertionError" in bare.prove(editable_install).message
    bare.change("echo 'OK = 1' > src/calc.py")
    assert isinstance(bare.prove(editable_install), Proof)


def test_without_the_sandbox_an_editable_install_is_refused_with_the_reason(bare, editable_install):
    bare.change("echo 'OK = False' > src/calc.py")
    assert "not the branch's" in bare.prove(editable_install, confined=False).message
