"""No suite runs on a build that was made from other sources than its own."""

import json

import pytest

from agents.installs import install
from agents.proof.verdict import Proof
from agents.recipe import Recipe
from tests.support.servers import require

BUILD = "mkdir -p dist && cat src/* | tr a-z A-Z > dist/out"
TEST = "grep GOOD dist/out"


def test_an_npm_workspace_is_built_again_from_the_tree_under_test(bare):
    require("npm", "npm")
    library = {"name": "lib", "version": "1.0.0", "scripts": {"prepare": BUILD}}
    bare.repo.commit(
        {
            ".gitignore": "dist\nnode_modules\n",
            "package.json": json.dumps({"name": "shop", "workspaces": ["lib"]}),
            "lib/package.json": json.dumps(library),
            "lib/src/word": "good\n",
        }
    )
    bare.check_out().change("echo bad > lib/src/word")
    setup = "npm install --no-package-lock --offline --no-audit"
    refusal = bare.prove("cat lib/dist/out; grep GOOD lib/dist/out", setup=setup)
    assert refusal.code == "red"
    assert refusal.message.endswith("BAD\n")


@pytest.mark.parametrize("setup_inputs", [(), ("requirements.txt",)])
def test_a_build_follows_each_tree_without_being_told(bare, setup_inputs):
    bare.repo.commit({"src/word": "good\n"})
    bare.check_out().change("echo bad > src/word")
    assert bare.prove(TEST, setup=BUILD, setup_inputs=setup_inputs).code == "red"
    bare.change("echo very good > src/word")
    assert isinstance(bare.prove(TEST, setup=BUILD, setup_inputs=setup_inputs), Proof)


def test_a_tracked_build_must_be_brought_up_to_date(bare):
    bare.repo.commit({"src/word": "good\n", "dist/out": "GOOD\n"})
    bare.check_out().change("echo very good > src/word")
    assert (
        "`setup` changes these tracked files:\n- dist/out" in bare.prove(TEST, setup=BUILD).message
    )
    bare.change(BUILD)
    assert isinstance(bare.prove(TEST, setup=BUILD), Proof)


def test_a_file_that_setup_changes_on_the_base_too_is_not_held_against_the_task(bare):
    bare.repo.commit({"deps.lock": ""})
    bare.check_out().change("touch requirements.txt")
    assert isinstance(bare.prove("true", setup="date +%N > deps.lock"), Proof)


def test_an_agent_starts_with_a_build_of_its_own_base(bare):
    recipe = Recipe("true", setup="mkdir dist && for f in src/*; do touch dist/${f#*/}.o; done")
    for name in ("old", "new"):
        bare.repo.git("rm", "-rq", "--ignore-unmatch", "src")
        bare.repo.commit({f"src/{name}": "", ".gitignore": "dist\n"})
        install(recipe, bare.check_out().sandbox(), bare.workspace.tree_of(bare.base))
        assert [file.name for file in bare.worktree.path.glob("dist/*")] == [f"{name}.o"]
