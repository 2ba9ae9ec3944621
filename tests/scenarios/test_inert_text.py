"""A model's words in a commit message or on a forge steer no CI, close no issue and call nobody."""

import re

from devorch.forges.polling import poll
from tests.support.replies import done, write

WORDS = """\
Added the file [skip ci] [CI Skip] [no ci] [skip actions] ***NO_CI***, cc @writer and @acme/team.
Fixes #{0}, closes: acme/shop#{0} and resolves {1}/acme/shop/issues/{0}.
/deploy now

Co-authored-by: Someone Else <else@example.com>
skip-checks: true"""
LIVE = re.compile(
    r"\[(skip|ci|no) \w+\]|\*\*\*NO_CI|(?<!\w)@(writer|acme)|^/deploy|^skip-checks:"
    r"|^Co-authored-by: Someone|(fixes|closes|resolves):? +([\w/]*#\d|http)",
    re.IGNORECASE | re.MULTILINE,
)


def test_a_summary_and_a_title_do_nothing_on_a_forge(shop, forge, model):
    issue = forge.open_issue("writer", "Unrelated")
    words = WORDS.format(issue, "http://127.0.0.1")
    model.script("a", write("a.txt") + done(words), write("b.txt") + done(words + "\nAgain."))
    story = {"key": "s", "title": "Cart", "definition_of_done": [f"Ask @writer, closes #{issue}"]}
    story["tasks"] = [{"key": "a", "title": f"Fix #{issue} [skip ci] for @writer"}]
    shop.run(stories=[story], **forge.setting)
    number = shop.pull("a").provider_number
    forge.review(number, "writer", "Once more.")
    poll(shop.project)
    shop.settle()
    pull = shop.pull("a")
    assert shop.merge("a").status == "executed"

    log = forge.git("log", "--format=%B", "main")
    assert "Added the file" in log
    for text in (log, pull.title, pull.body, *forge.comments_on(number)):
        assert LIVE.findall(text) == []
    assert forge.is_open(issue)
