"""A safety setting holds however it was typed, and whichever release stored it."""

import pytest

from devorch.errors import BadInput
from devorch.models import Project
from tests.support.admin import OpenForm
from tests.support.replies import done, sh, write

AUTOMATIC = {"base": "live", "autonomy": {"git_merge": "auto_approve"}}


def run_with_stored(shop, deny=None, **stored):
    """Run with values that an earlier release accepted."""
    shop.repo.git("branch", "live")
    shop.load("a", **AUTOMATIC)
    Project.objects.filter(slug=shop.slug).update(**stored)
    if deny:
        shop.project.permissions.create(effect="deny", pattern=deny)
    shop.attend()
    shop.activate(impl="real")
    shop.settle()


def test_branches_that_are_listed_with_commas_are_protected(shop, model):
    shop.repo.git("branch", "live")
    model.script("a", write("a.txt") + done())
    shop.run("a", protected="demo, live", **AUTOMATIC)
    assert "a.txt" not in shop.repo.files("live")
    assert shop.pending().rule == "live is a protected branch"


def test_each_double_star_of_a_guard_may_stand_for_no_folder(shop, model):
    model.script("a", write("src/app/migrations/a.sql") + done())
    shop.run("a", guarded=["src/**/migrations/**/*.sql"])
    assert (shop.pending().type, shop.repo.branches()) == ("git_push", {"main"})


@pytest.mark.parametrize(
    ("stored", "waiting", "reason"),
    [
        ({"protected": ["demo, live"]}, "git_merge", "live is a protected branch"),
        ({"protected": ["^live$"]}, "git_push", "regular expression"),
        ({"guarded": ["deploy/**, *.txt"]}, "git_push", "a.txt"),
        ({"guarded": [r".*\.txt"]}, "git_push", "backslash"),
        ({"deny": "GitMerge(demo|live)"}, "git_merge", "regular expression"),
        ({"deny": "Terminal(touch, wget)"}, "terminal", "comma"),
    ],
)
def test_a_stored_setting_is_read_as_meant_or_holds_the_work(shop, model, stored, waiting, reason):
    model.script("a", sh("touch a.txt") + done())
    run_with_stored(shop, **stored)
    assert "a.txt" not in shop.repo.files("live")
    assert shop.pending().type == waiting
    assert reason in shop.pending().rule


def test_two_stored_rules_in_one_both_deny(shop, model):
    model.script("a", sh("touch denied.txt") + write("a.txt") + done())
    run_with_stored(shop, deny="Terminal(wget), Terminal(touch)")
    assert shop.repo.files("live") == {"README.md", "a.txt"}


def test_a_stored_rule_that_is_now_refused_still_denies_what_it_did(shop, model):
    model.script("a", sh("touch one, two") + write("a.txt") + done())
    run_with_stored(shop, deny="Terminal(touch one, two)")
    assert shop.repo.files("live") == {"README.md", "a.txt"}


def test_a_stored_allow_rule_that_matched_nothing_allows_nothing(shop):
    shop.load("a")
    for pattern in ("GitMerge(live,demo)", "GitMerge(origin/live)", "Terminal(a | b)"):
        shop.project.permissions.create(effect="allow", pattern=pattern)
    assert shop.project.read_rules() == ()


def test_the_admin_reads_a_list_as_the_file_does(shop):
    shop.load("a")
    form = OpenForm(shop.client(shop.owner), shop.project)
    assert "regular expression" in form.save(protected="^live$").text
    assert form.save(protected="live, origin/demo", sandbox_env="A B").status_code == 302
    assert (shop.project.protected, shop.project.sandbox_env) == (["live", "demo"], ["A", "B"])


def test_the_admin_reads_yaml_as_the_file_does(shop):
    shop.load("a")
    form = OpenForm(shop.client(shop.owner), shop.project)
    assert "as a comment" in form.save(checks="lint: grep 'a #b' c").text
    assert "given twice" in form.save(checks="lint: ruff check\nlint: mypy").text
    assert "no comma" in form.save(stated_models="mine: {input: 0,15, output: 0,60}").text
    assert (shop.project.checks, shop.project.stated_models) == ({}, {})


def test_the_admin_reads_the_paths_of_a_module_as_the_file_does(shop):
    shop.load("a")
    OpenForm(shop.client(shop.owner), shop.project.modules.get()).save(paths="./src/{api,web}/")
    assert shop.project.modules.get().paths == ["src/api", "src/web"]


def test_a_title_that_was_cut_is_no_new_task_once_it_is_quoted(shop):
    shop.run(impl="noop", tasks=[{"title": "Fix the crash in"}, {"title": "Remove the importer"}])
    for title, key in [
        ("Fix the crash in #123 on login", "fix-the-crash-in"),
        ("Remove the importer, but keep its tests", "remove-the-importer"),
    ]:
        with pytest.raises(BadInput, match=f"give it `key: {key}`"):
            shop.load(tasks=[{"title": title}])
