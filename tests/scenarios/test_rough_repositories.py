import shutil

import pytest

from tests.support.replies import call, done, sh, write
from tests.support.repo import Repo
from tests.support.servers import require


@pytest.fixture
def library(shop, tmp_path):
    """A submodule, which has one of its own."""
    inner, library = Repo(tmp_path / "inner"), Repo(tmp_path / "library")
    inner.commit({"inner.txt": "inner\n"})
    library.commit({"lib.txt": "lib\n"})
    for outer, url in ((library, "../inner"), (shop.repo, "../library")):
        outer.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", url, "vendor/a b")
        outer.git("commit", "-qm", "Add a submodule")
    return library


def test_submodules_are_there_for_the_agent_and_the_suite(shop, model, library):
    read = "cat vendor/*/lib.txt vendor/*/vendor/*/inner.txt"
    model.script(
        "a", sh(f"{read}; git status -s; echo BUG > vendor/'a b'/lib.txt") + write("a.txt"), done()
    )
    model.script("b", sh(read) + write("b.txt"), done())
    shop.run("a", "b", test=f"{read} && ! grep -r BUG vendor")
    assert model.results("a")[0].startswith(
        "exit 0\nlib\ninner\n\nThese changes cannot be delivered:\n- vendor/a b/lib.txt\n"
    )
    assert model.results("b")[0] == "exit 0\nlib\ninner"
    assert shop.repo.git("diff", "--name-only", "main", "feature/a") == "a.txt"


def test_a_change_in_a_submodule_is_said_at_once_named_in_the_pr_and_not_inherited(
    shop, model, library
):
    model.script(
        "a",
        write("vendor/a b/lib.txt")
        + sh("cd vendor/*; touch new.txt; rm vendor/*/inner.txt")
        + sh("touch a.txt"),
        done(),
    )
    model.script("b", sh("ls vendor/*") + write("b.txt"), done())
    shop.run("a", "b")
    written, changed, later = model.results("a")
    assert "is in the submodule vendor/a b, so a change to it cannot be delivered" in written
    assert "- vendor/a b/new.txt\n- vendor/a b/vendor/a b/inner.txt\n" in changed
    assert later == "exit 0"
    assert "left out\n  - `vendor/a b/new.txt`" in shop.pull("a").body
    assert model.results("b")[0] == "exit 0\nlib.txt\nvendor"


def test_the_agent_is_told_when_it_writes_a_file_that_git_ignores(shop, model):
    shop.repo.commit({"kept.log": ""})
    shop.repo.commit({".gitignore": "*.log\n"})
    model.script("a", write("new.log") + write("kept.log"), done())
    shop.run("a")
    assert "cannot be delivered" in model.results("a")[0]
    assert model.results("a")[1] == "Wrote kept.log."


def test_a_file_committed_before_it_was_declared_text_is_in_no_pr(shop, model):
    shop.repo.commit({"old.txt": b"a\r\nb\r\n"})
    shop.repo.commit({".gitattributes": "*.txt text\n"})
    model.script("a", sh("touch old.txt") + done(), write("a.txt") + done())
    shop.run("a")
    assert "There is no change" in model.results("a")[-1]
    assert shop.repo.git("diff", "--name-only", "main", "feature/a") == "a.txt"


def test_an_unreachable_submodule_blocks_before_any_money_is_spent(shop, model, library):
    shop.repo.git("submodule", "deinit", "-f", "--all")
    shutil.rmtree(library.path)
    shop.run("a")
    assert "The submodule vendor/a b cannot be fetched" in shop.task("a").blocked_reason
    assert (shop.task("a").spent_micros, model.requests) == (0, [])


def test_lfs_files_are_read_changed_and_merged(shop, model):
    require("git-lfs", "git-lfs")
    shop.repo.git("lfs", "install", "--local")
    shop.repo.commit({".gitattributes": "*.bin filter=lfs -text\n", "old.bin": "large\n"})
    model.script("a", sh("cat old.bin; git status -s; echo larger > new.bin"), done())
    shop.run("a", test="grep -x large old.bin && grep -x larger new.bin")
    assert model.results("a") == ["exit 0\nlarge"]
    assert shop.repo.git("show", "feature/a:new.bin").startswith("version https://git-lfs")
    shop.merge("a")
    assert (shop.repo.path / "new.bin").read_text() == "larger\n"


def test_editing_a_crlf_latin_1_or_executable_file_changes_only_what_was_asked(
    shop, model, tmp_path
):
    shop.repo = Repo(tmp_path / "café & co")
    files = {
        "crlf ü.txt": b"a\r\nb\r\nc\r\n",
        "latin.txt": b"caf\xe9 1\nna\xefve",
        "run.sh": b"echo 1\n",
    }
    shop.repo.write(files)
    (shop.repo.path / "run.sh").chmod(0o755)
    shop.repo.commit(files)

    def edit(path, old, new):
        return call("edit_file", path=path, old_text=old, new_text=new)

    edits = edit("crlf ü.txt", "a\nb", "a\nx\nb") + edit("latin.txt", "caf\\xe9 1", "caf\\xe9 2")
    model.script("a", edits + edit("latin.txt", "2", "é") + edit("run.sh", "1", "2"), done())
    shop.run("a")
    shop.merge("a")
    assert "is not UTF-8" in model.results("a")[2]
    assert [(shop.repo.path / name).read_bytes() for name in files] == [
        b"a\r\nx\r\nb\r\nc\r\n",
        b"caf\xe9 2\nna\xefve",
        b"echo 2\n",
    ]
    assert shop.repo.git("ls-files", "-s", "run.sh").startswith("100755")


def test_a_module_can_use_a_free_local_model(shop, model):
    model.default = lambda request: write(f"{request.task}.txt") + done()
    shop.run(
        models={"local-model": {"input": 0, "output": 0, "context_window": 16_000}},
        modules=[{"name": "api"}, {"name": "docs", "model": "local-model"}],
        tasks=[{"title": "api", "module": "api"}, {"title": "docs", "module": "docs"}],
    )
    assert {r.task: (r.body["model"], r.body["max_tokens"]) for r in model.requests} == {
        "api": ("claude-sonnet-5-5", 16_000),
        "docs": ("local-model", 4_000),
    }
    assert (shop.task("docs").status, shop.task("docs").spent_micros) == ("in_review", 0)


def test_files_that_git_cannot_store_are_set_aside_and_the_agent_goes_on(shop, model):
    shop.repo.commit({".gitattributes": "a.txt working-tree-encoding=UTF-16"})
    model.script("a", write("a.txt", "x") + done())
    model.script("b", write("b.txt") + done())
    shop.run("a", "b")
    assert "git cannot store your files" in model.results("a")[-1]
    assert shop.statuses() == {"a": "reported", "b": "in_review"}
    assert [file.read_text() for file in shop.project.workspace_root.glob("set-aside/*/a.txt")] == [
        "x"
    ]


def test_a_new_file_beside_a_copied_one_is_committed_and_masks_stay_out_of_the_code(shop, model):
    shop.repo.commit({".gitignore": ".env\n", "db.py": "import postgresql\n"})
    shop.repo.write({"config/.env": "DB_PASSWORD=postgres\n"})
    model.script(
        "a",
        call("read_file", path="db.py") + write("key.py", "[masked secret]") + write("config/a.py"),
        done(),
    )
    shop.run("a", copy=["config/.env"])
    assert model.results("a")[0] == "1\timport postgresql"
    assert shop.repo.files("feature/a") - shop.repo.files() == {"config/a.py"}
