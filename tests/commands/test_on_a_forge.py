"""The commands, for a project on a forge."""

from tests.support.forges import on


def test_init_suggests_the_forge_that_origin_is_on(devorch, repo):
    repo.git("remote", "add", "origin", "x")
    for url, line in {
        "git@github.com:acme/shop.git": "# github: {repo: acme/shop, label",
        "https://me:hunter22@codeberg.org/acme/shop": "# gitea: {repo: acme/shop, label",
        "https://gitlab.com/acme/shop.git": "",
    }.items():
        repo.git("remote", "set-url", "origin", url)
        said, text = devorch("init").stdout, (file := repo.path / "devorch.yaml").read_text()
        assert (line in text, "origin is on" in said, "hunter" in text) == (True, bool(line), False)
        file.unlink()


def test_run_tells_the_issue_and_merge_takes_a_key_a_url_or_the_forges_number(
    devorch, repo, github
):
    issues = [github.open_issue("writer", title, "devorch") for title in "ABC"]
    repo.describe("shop", **on(github))
    said = devorch("run", "--impl", "noop").stdout
    assert "PR #1 (forge #11)" in said
    assert "merge shop devorch:1" in devorch("status").stdout
    assert "In review:** PR #13" in github.comments_on(issues[2])[0]
    first, second, _ = sorted(devorch.status()["pullRequests"], key=lambda pull: pull["number"])
    assert (first["number"], first["forgeNumber"]) == (1, 11)
    assert "PR #2 (forge #12) (open)" in devorch("show", second["url"]).stdout
    devorch("merge", first["task"], second["url"], "#13")
    assert set(devorch.statuses().values()) == {"done"}
    assert all("**Done.**" in github.comments_on(number)[0] for number in issues)


def test_an_integration_branch_that_github_deletes_with_its_promotion_is_put_back(
    devorch, repo, github
):
    github.settings["delete_branch_on_merge"] = True
    github.add_branch("night")
    repo.describe("shop", "a", "b", base="night", **on(github))
    devorch("run", "--impl", "noop")
    devorch("merge", "a")
    devorch("promote")
    github.press_merge(13, "squash")
    assert (github.git("branch", "--list", "night"), github.facts(12)[1]) == ("", "main")
    devorch("load")
    devorch("run")
    assert (github.git("branch", "--list", "night"), github.facts(12)[1]) == ("night", "night")
    devorch("merge", "b")
    assert devorch.statuses() == {"a": "done", "b": "done"}


def test_doctor_checks_the_merge_settings_and_the_approvers(devorch, repo, github):
    def doctor(**fields):
        repo.describe("shop", test="", base="night", **on(github, **fields))
        return " ".join(devorch("doctor", status=2, ANTHROPIC_API_KEY="").stdout.split())

    github.add_branch("night")
    github.denied = {"issues:write"}
    github.settings |= {"allow_rebase_merge": False, "delete_branch_on_merge": True}
    github.extra_rules = [{"type": "required_linear_history"}]
    said = doctor(approvers=["bot", "reader", "lead"])
    assert "allows no `merge`. Set `merge_method` to squash" in said
    assert all(words in said for words in ("Issues: write", "bot is the token's", "reader has no"))
    said = doctor(merge_method="squash")
    assert all(
        words in said for words in ("Allow merge commits", "branch automatically", "by lead")
    )
