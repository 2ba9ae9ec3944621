import re

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from agents import journal
from agents.journal import Reply, Result
from devorch.models import JournalEntry
from tests.support.replies import done, give_up, sh, write

pytestmark = pytest.mark.quick

MARKUP = "<img src=x onerror=alert(1)>"


def test_markup_from_anywhere_shows_as_text(shop, model):
    story = {"title": MARKUP, "definition_of_done": [MARKUP], "functional": [MARKUP]}
    story["tasks"] = [{"key": key, "title": MARKUP, "description": MARKUP} for key in "abc"]
    turn = (
        write(f"{MARKUP}.html", MARKUP) + write("b.py", f"# \r{MARKUP}\n") + sh(f"echo '{MARKUP}'")
    )
    model.script("a", turn.but(text=MARKUP), done(MARKUP))
    model.script("b", give_up(MARKUP, MARKUP))
    model.script("c", sh(f"touch '{MARKUP}'"))
    shop.run(stories=[story], permissions={"ask": ["Terminal(touch)"]})
    client, root = shop.client(shop.owner), f"/projects/{shop.slug}"
    paths = [
        f"{root}/{p}"
        for p in ("", "tasks/", "tasks/a/", "tasks/b/", "tasks/c/", "pulls/1/", "pulls/1/diff")
    ]
    paths += [f"/admin/devorch/{name}/?project={shop.slug}" for name in ("task", "action", "event")]
    for path in [*paths, f"{root}/tasks/{MARKUP}/"]:
        html = client.get(path).text
        assert ("&lt;img" in html, "<img src=x" in html) == (True, False), path


def test_a_pages_queries_do_not_grow_with_the_backlog(shop):
    client = shop.client(shop.owner)

    def queries(size):
        stories = [
            {"title": f"s{n}", "tasks": [{"title": f"t{n}"}, {"title": f"u{n}"}]}
            for n in range(size)
        ]
        shop.run(impl="noop", agents=size, stories=stories)
        shop.project.tasks.filter(key__startswith="u").update(
            status="todo", blocked_code="reported"
        )
        counts = []
        for path in (
            "/projects/{}/",
            "/projects/{}/tasks/",
            "/projects/{}/tasks/t0/",
            "/",
            "/api/projects/{}/tasks",
            "/api/projects/{}/actions",
        ):
            with CaptureQueriesContext(connection) as captured:
                assert client.get(path.format(shop.slug)).status_code == 200
            counts.append(len(captured))
        return counts

    assert queries(2) == queries(6)


def test_a_huge_diff_and_a_long_transcript_arrive_a_window_at_a_time(shop, model):
    model.script("a", sh("seq -f 'x = %g' 20000 > big.py; touch file{1..300}") + done())
    shop.run("a")
    run, call = shop.project.runs.get(), {"type": "tool_use", "id": "x", "name": "terminal"}
    for turn in range(2, 502):
        reply = Reply([call | {"input": {"command": f"step {turn};"}}], "tool_use", 1, 1)
        for offset, entry in enumerate([reply, Result(f"{turn}.0", "exit 0")]):
            kind, content = journal.encode(entry)
            JournalEntry.objects.create(
                run=run, position=2 * turn + offset, kind=kind, content=content
            )
    client, root = shop.client(shop.owner), f"/projects/{shop.slug}"

    diff = client.get(f"{root}/pulls/1/diff").text
    assert (
        diff.count('class="added"') < 1000,
        "Show more lines" in diff,
        "Show more files" in diff,
    ) == (True,) * 3
    assert "20000" in client.get(f"{root}/pulls/1/diff?file=0&from=20000").text

    page = client.get(f"{root}/tasks/a/").text
    assert ("step 501;" in page, "step 451;" in page) == (True, False)
    assert "step 451;" in client.get(re.search(r'"([^"]+before=\d+)"', page)[1]).text


def test_a_refresh_with_nothing_new_is_empty(shop):
    shop.load("a")
    client, url = shop.client(shop.owner), f"/projects/{shop.slug}/"
    digest = re.search(r'data-digest="(\w+)"', client.get(url).text)[1]
    assert client.get(url, {"seen": digest}, headers={"HX-Request": "true"}).status_code == 204


def test_forms_need_a_csrf_token_and_pages_carry_a_content_security_policy(shop):
    shop.load()
    client = Client(enforce_csrf_checks=True)
    client.force_login(shop.owner, "django.contrib.auth.backends.ModelBackend")
    assert client.post(f"/projects/{shop.slug}/activate").status_code == 403
    assert "default-src 'self'" in client.get("/").headers["Content-Security-Policy"]


def test_sign_in_attempts_are_limited(shop):
    User.objects.create_user(shop.slug, password="correct horse")
    for password in ["wrong"] * 5 + ["correct horse"]:
        response = Client().post("/login/", {"username": shop.slug, "password": password})
    assert response.status_code == 429
