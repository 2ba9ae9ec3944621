"""What reaches the repository and the PR's page, through real workers."""

import re

from devorch.backlog.tasks import unblock
from tests.support.replies import done, give_up, sh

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
