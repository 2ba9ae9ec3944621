"""Build caches come from the base. Nothing that an agent's code wrote reaches the next proof."""

from agents.proof.checkout import free_checkout
from agents.recipe import Recipe

# It prints what the caches hold, and then adds the tree's `name` to them.
BUILD = """
for cache in ~/.cache/go-build ~/.gradle ~/.m2 target/debug target/reports; do
    mkdir -p $cache; touch $cache/built; echo $(cat $cache/built); cat name >> $cache/built
done
"""


def suite_output(bare, test, setup=""):
    with free_checkout(bare.workspace, Recipe(test, setup), lambda: None) as checkout:
        return checkout.run_suite(bare.worktree.snapshot(), bare.base).output


def test_each_proof_starts_from_the_bases_caches_and_needs_no_new_install(bare):
    bare.repo.commit({"go.mod": "", "name": "base\n"})
    bare.check_out()
    setup = "mkdir ~/.gradle; echo setup-$RANDOM$RANDOM > ~/.gradle/built"
    outputs = []
    for name in ("first", "second"):
        bare.change(f"echo {name} > name")
        outputs.append(suite_output(bare, BUILD, setup))
    go, gradle, maven, cargo, reports = outputs[0].splitlines()
    assert (go, maven, cargo, reports) == ("base", "base", "base", "")
    assert gradle.split()[1:] == ["base"]
    assert outputs[1] == outputs[0]

    for name in ("third", "fourth"):  # these need an install of their own
        bare.change(f"echo {name} | tee go.mod > name")
        assert "third" not in suite_output(bare, BUILD, setup)


def test_a_cache_is_not_copied_through_a_link(bare, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    bare.repo.commit({"Cargo.toml": ""})
    bare.check_out().change(f"ln -s {outside} target; echo '!target' > .gitignore")
    assert "target" in bare.workspace.blobs(bare.worktree.snapshot())
    suite_output(bare, "mkdir -p target/debug")
    assert not any(outside.iterdir())
