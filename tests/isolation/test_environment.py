"""Tools find in the sandbox what they find in the user's checkout."""

import re
import shutil
from pathlib import Path

import pytest
import yaml

from agents.proof.verdict import Proof
from agents.recipe import Recipe, SetupFailed


def test_the_suite_finds_installed_programs_first_but_none_that_the_tree_brings(bare):
    setup = "mkdir -p .venv/bin; ln -s /bin/true .venv/bin/cmp"
    bare.change("touch a")
    assert isinstance(bare.prove("cmp a README.md", setup=setup), Proof)
    bare.change(f"{setup}; printf '!.venv\\n!.venv/\\n' > .gitignore")
    assert ".venv/bin/cmp" in bare.workspace.blobs(bare.worktree.snapshot())
    assert bare.prove("cmp a README.md").code == "red"


def test_copy_takes_a_folder_with_its_modes_and_leaves_tracked_files_to_the_branch(bare):
    bare.repo.commit({".gitignore": "local/\n", "conf/edited": "old", "conf/deleted": ""})
    script = bare.repo.path / "conf/local/run"
    script.parent.mkdir()
    script.write_text("#!/bin/sh\ngrep -q new conf/edited && test ! -e conf/deleted")
    script.chmod(0o755)
    bare.check_out().change("echo new > conf/edited; rm conf/deleted; touch requirements.txt")
    recipe = {"copy": ("conf/",), "copy_from": bare.repo.path, "setup": "true"}
    assert isinstance(bare.prove("conf/local/run", **recipe), Proof)
    assert not Recipe("", **recipe).is_built("conf/local/run")

    with script.with_name("huge").open("w") as sparse:
        sparse.truncate(101 * 1024**2)
    with pytest.raises(SetupFailed, match="only 10,000 files and 100 MB"):
        Recipe("", **recipe).copied_files()


def test_the_password_file_names_the_sandboxs_home(bare):
    ran = bare.sandbox().run("getent passwd $(id -u) | cut -d: -f6", 30)
    assert ran.output == f"{bare.worktree.home}\n"


@pytest.mark.skipif(
    not (shutil.which("psql") and shutil.which("redis-server")),
    reason="sudo apt-get install postgresql redis-server",
)
def test_the_documented_services_work(bare):
    page = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    [example] = re.findall(r"```yaml\n(services: .*?)```", page, re.DOTALL)
    command = 'psql "$DATABASE_URL" -Atc "select 6 * 7" && redis-cli -u "$REDIS_URL" ping'
    ran = bare.sandbox().run(command, 60, services=yaml.safe_load(example)["services"])
    assert ran.report == "exit 0\n42\nPONG"


def test_the_suite_does_not_see_a_dumb_terminal(bare):
    bare.change("touch a")
    assert bare.prove('test "$TERM" != dumb').tree == bare.worktree.snapshot()
