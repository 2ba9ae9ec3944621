"""What reaches the repository and the PR's page, through real workers."""

import re

from devorch.actions.approvals import approve
from devorch.backlog.tasks import unblock
from tests.support.replies import done, give_up, say, sh

TOKEN = "ghp_" + "a1B2" * 9


def test_a_key_in_saved_work_or_a_summary_is_never_pushed(shop, model):
    model.script("a", sh(f"echo {TOKEN} > key.txt; echo a > a.txt"), done(), give_up())
    shop.run("a", test="true")
    assert "key.txt:1: a GitHub token" in model.results("a")[1]

    shop.repo.commit({"b.txt": "The base moves, so the saved work is merged with it."})
    model.script("a", sh("rm key.txt"), done(f"Took out {TOKEN}."))
    unblock(shop.owner, shop.task("a"))
    shop.settle()
    assert "Took out [masked secret]." in shop.pull("a").body
    everything = shop.repo.git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
    assert TOKEN not in shop.repo.git("show", *everything.split())


def test_the_diff_marks_the_lines_that_no_test_ran(shop, model):
    model.script("a", sh(r"printf 'if False:\n    never()\n' > a.py") + done())
    lcov = r"printf 'SF:a.py\nDA:1,1\nDA:2,0\nend_of_record\n'"
    shop.run("a", test=f"{lcov} > $DEVORCH_COVERAGE")
    assert "note · Coverage: 1 changed line that no test ran" in shop.pull("a").body
    page = shop.client(shop.owner).get(f"/projects/{shop.slug}/pulls/1/diff").text
    assert re.findall(r"<i>(\d+)</i><code>(?:(?!</div>).)*not run", page) == ["2"]


ENV = {
    "DATABASE_URL": "postgres://app:made-up-1@db.example/shop",
    "SENTRY_DSN": "https://0123abcd4567@o1.example/2",
    "DB_PASS": "hunter2",
    "MYSQL_PWD": "twelveletter",
    "ALERTS": "https://hooks.example/T1/made-up-2",
}


def test_what_is_copied_in_reaches_no_model_transcript_event_or_commit(shop, model):
    lines = "".join(f"{name}={value}\n" for name, value in ENV.items())
    shop.repo.commit({".gitignore": ".env\nkeys.json\n", "a.py": "NAME = 'acme-shop'\n"})
    shop.repo.write({".env": f"{lines}NODE_ENV=development\nSHOP=acme-shop\n"})
    shop.repo.write({"keys.json": '{"mail": {"login": "made-up-3"}}'})
    look = sh("cat .env keys.json a.py; echo for development")
    repeats = say(lines) + sh(f"touch {ENV['ALERTS']}")
    model.script("a", look + sh("cp .env .env.example") + done(), repeats, give_up(lines, lines))
    shop.run("a", copy=[".env", "keys.json"], permissions={"ask": ["Terminal(touch)"]})
    approve(shop.owner, shop.pending())
    shop.settle()

    seen, _, refusal = model.heard("a")[1].results
    assert seen.endswith("NAME = 'acme-shop'\nfor development")
    assert all(f".env.example:{line}:" in refusal for line in range(1, len(ENV) + 1))
    client, api = shop.client(shop.owner), f"/api/projects/{shop.slug}"
    routes = ("tasks/a", "tasks/a/transcript", "tasks/a/diff", "events", "actions")
    shown = model.heard("a")[1].text + "".join(client.get(f"{api}/{r}").text for r in routes)
    assert [value for value in (*ENV.values(), "made-up-3") if value in shown] == []
    assert shop.repo.branches() == {"main"}


def test_a_file_that_is_no_longer_copied_is_gone_for_the_next_task(shop, model):
    shop.repo.commit({".gitignore": ".env\n"})
    shop.repo.write({".env": "TOKEN=made-up-1\n"})
    model.default = lambda request: give_up() if request.turn else sh("cat .env")
    shop.run("a", copy=[".env"])
    shop.run("a", "b")
    assert "No such file" in model.results("b")[0]
