"""A PR's second review: its timeline, what changed since the first, and comments on lines."""

import importlib
import io
import re
from html import escape

import pytest
from django.apps import apps
from django.core.management import call_command
from django.db import transaction

from devorch.models import TimelineEntry
from devorch.review import pulls
from devorch.review.promotion import promote
from devorch.web.markdown import rendered
from tests.support.replies import done, give_up, sh, write

pytestmark = pytest.mark.quick

LINES = "".join(f"line {number}\n" for number in range(1, 41))


def devorch(command, shop, *arguments):
    call_command(command, shop.slug, *map(str, arguments), stdout=(out := io.StringIO()))
    return out.getvalue()


def changed_lines(patch):
    return re.findall(r"^[+-](?![+-]{2} | \S+ \().*", patch, flags=re.MULTILINE)


def test_a_second_review_shows_what_the_agent_changed_and_nothing_from_the_target(shop, model):
    shop.repo.commit({"list.txt": LINES, "old name.txt": LINES.upper()})
    first = "sed -i 's/^line 5$/five/' list.txt; mv 'old name.txt' new.txt; printf '\\0' > a.bin"
    model.script("a", sh(first) + done("Spelt out five."))
    shop.run("a")
    client, api = shop.client(shop.owner), f"/api/projects/{shop.slug}/pulls/1"
    reviewed = shop.pull("a").head_sha

    def ask(**body):
        return client.post(f"{api}/request-changes", body, content_type="application/json")

    for body, complaint in [
        ({}, "Say what should change"),
        ({"comments": [{"path": "list.txt", "line": 41, "text": "?"}]}, "has no line 41"),
        ({"comments": [{"path": "old name.txt", "text": "?"}]}, "has no file old name.txt"),
        ({"comments": [{"path": "list.txt", "text": "long " * 2000}]}, "for the next round"),
    ]:
        answer = ask(**body)
        assert (answer.status_code, complaint in answer.json()["detail"]) == (400, True)
    assert ask(feedback="?", headSha="0" * 40).status_code == 404

    shop.repo.commit({"list.txt": LINES.replace("line 35", "theirs"), "theirs.txt": "theirs\n"})
    model.script("a", sh("sed -i 's/^five$/Five/' list.txt") + done("Gave it a capital."))
    comments = [
        {"path": "list.txt", "line": 5, "text": "A capital, please."},
        {"path": "list.txt", "line": 5, "side": "old", "text": "Good riddance."},
    ]
    assert ask(feedback="Nearly.", comments=comments).status_code == 200
    shop.settle()
    heard = model.heard("a")[-1].text
    assert re.search(r"On `list.txt:5`:.*5 \| five.*A capital, please", heard, re.DOTALL)
    assert re.search(r"before the change:.*5 \| line 5.*Good riddance", heard, re.DOTALL)

    pull = shop.pull("a")
    assert re.search("Spelt out five.*Gave it a capital", pull.body, re.DOTALL)
    entries = client.get(f"{api}/timeline").json()["entries"]
    assert [(entry["kind"], entry["headSha"]) for entry in entries] == [
        ("pr.opened", reviewed),
        ("pr.changes_requested", reviewed),
        ("pr.updated", pull.head_sha),
    ]
    patch = client.get(f"{api}/diff", {"since": reviewed}).json()["diff"]
    assert changed_lines(patch) == ["-five", "+Five"]

    whole, _, since = devorch("show", shop, 1).partition("## Changes since the last review")
    assert changed_lines(since) == ["-five", "+Five"]
    for words in (
        "A capital, please.",
        "3 files, +1 −1",
        "old name.txt → new.txt (renamed, +0 −0)",
        "a.bin (added, binary)",
    ):
        assert words in whole
    assert "theirs" not in whole + since

    # Where the target conflicts with what was reviewed, the reviewer sees how that was resolved.
    theirs = LINES.replace("line 35", "theirs").replace("line 5\n", "cinq\n")
    shop.repo.commit({"list.txt": theirs, "more.txt": "theirs\n"})
    model.script("a", write("list.txt", theirs.replace("cinq", "Cinq")) + done())
    ask(feedback="Catch up.")
    shop.settle()
    since = devorch("show", shop, 1).partition("## Changes since the last review")[2]
    assert "conflicts with main in list.txt" in since
    assert {"-cinq", "-Five", "+Cinq"} <= set(changed_lines(since))
    assert "theirs" not in since

    # A PR from before timelines gets the same one, from the feed.
    versions = pull.timeline.order_by("pk").values_list("event", "head_sha", "base_sha")
    recorded = list(versions.all())
    with transaction.atomic():
        TimelineEntry.objects.all().delete()
        importlib.import_module("devorch.migrations.0019_timelines").fill_timelines(apps, None)
        assert list(versions.all()) == recorded
        transaction.set_rollback(True)


def test_approve_is_only_of_what_the_page_showed_and_every_stop_has_a_next_step(shop, model):
    model.script("a", write("long.txt") + done())
    shop.run("a")
    client, page = shop.client(shop.owner), f"/projects/{shop.slug}/pulls/1/"
    first = {"head": shop.pull("a").head_sha, "merge": shop.pending().pk}

    # An open tab's poll notices a person's commit, though nothing announces one.
    shop.repo.git("checkout", "-q", "feature/a")
    head = shop.repo.commit({"mine.txt": "mine\n"})
    shop.repo.git("checkout", "-q", "main")
    poll = client.get(page, {"shown": first["head"]}, headers={"HX-Request": "true"}).text
    assert "It has a new head" in poll
    assert client.post(f"{page}approve", first).status_code == 409
    assert "long.txt" not in client.get(f"{page}diff", {"since": first["head"]}).text
    shop.settle()

    pulls.close(shop.owner, shop.pull("a"))
    assert f"devorch reopen {shop.slug} 1" in devorch("show", shop, 1)
    assert "Reopened PR #1" in devorch("reopen", shop, 1)

    model.script("a", give_up("It is right as it is."))
    pulls.request_changes(shop.owner, shop.pull("a"), "Shorter.")
    assert client.post(f"{page}approve", {"head": head}).status_code == 409
    shop.settle()
    assert "approves it as it stands" in devorch("show", shop, 1)
    assert "Review its PR as it stands" in client.get(f"/projects/{shop.slug}/").text
    assert client.post(f"{page}approve", first | {"merge": ""}).status_code == 409
    assert shop.task("a").blocked


def test_a_promotion_and_a_catch_up_have_pages_though_they_have_no_task(shop):
    shop.repo.git("branch", "night")
    shop.run("a", impl="noop", base="night", autonomy={"git_merge": "auto_approve"})
    shop.repo.commit({"theirs.txt": ""})
    promotion = promote(shop.owner, shop.project, wait=shop.settle)
    catch_up = shop.project.pulls.get(is_catch_up=True)
    client = shop.client(shop.owner)
    for pull, words in ((catch_up, "was merged into night"), (promotion, "<h4>Included</h4>")):
        page = f"/projects/{shop.slug}/pulls/{pull.number}/"
        assert words in client.get(page).text
        assert "1 file, " in client.get(f"{page}diff").text
        assert f"opened {pull}" in devorch("show", shop, pull.number)


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> <a href='https://example.com'>raw</a>",
        "[a](javascript:alert(1)) [b](JaVa&#83;cript:alert(1)) <javascript:alert(1)>",
        "[a](data:text/html,x) [b](/projects/shop/remove) [c](//example.com)",
        "[a][b]\n\n[b]: https://example.com",
        "![x](data:image/png;base64,AAAA)",
        '```x" onclick="alert(1)\ncode\n```',
        "| a |\n|--:|\n| b |",
        "<b>" * 10_000,
    ],
    ids=range(8),
)
def test_markdown_gives_nothing_that_runs_loads_or_leads_astray(text):
    assert not re.search(r'<(script|img|a|b)\b|style=|" onclick', rendered(text))


def test_markdown_shows_an_image_as_a_link_and_keeps_headings_small():
    html = rendered("# Done\n\n**Yes**: ![chart](https://example.com/a.png)")
    assert "<h3>Done</h3>\n<p><strong>Yes</strong>" in html
    assert ('<a href="https://example.com/a.png" rel="nofollow' in html, "<img" in html) == (
        True,
        False,
    )


@pytest.mark.parametrize(
    "text",
    [
        "pkg/__init__.py and 2*3*4",
        "rm src/*.py tests/*.py _build/a_",
        "f(*args, **kwargs) and x**2, or 2**3**4",
        "ignore **/dist/** and **.js or a/** now",
        r"C:\_temp\*.txt and grep '\.py$' \\host",
        "a &amp;&amp; b?x=1&copy;=2 ~~/a~~",
    ],
)
def test_markdown_leaves_paths_and_code_as_they_were_written(text):
    assert rendered(text) == f'<div class="markdown"><p>{escape(text, quote=False)}</p>\n</div>'
