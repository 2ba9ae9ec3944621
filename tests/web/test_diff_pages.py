"""What a diff shows first, what it marks, and what it costs."""

import html
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from devorch.review.diffs import Diff
from devorch.web.highlighting import Excerpt, highlighted, mark_changes
from tests.support.replies import done, sh
from tests.web.test_browser import button, sign_in

MEASURE = """
import django, pathlib, resource, sys
django.setup()
from django.test import Client
from devorch.accounts.roles import operator
from devorch.accounts.tokens import issue_token
client = Client(SERVER_NAME="localhost", HTTP_AUTHORIZATION=f"Bearer {issue_token(operator())}")
client.force_login(operator(), "django.contrib.auth.backends.ModelBackend")
answers = [client.get(url) for url in sys.argv[1:]]
assert {answer.status_code for answer in answers} == {200}, answers
own = int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
git = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(max(len(answer.content) for answer in answers), own, git)
"""


def delivered(shop, model, command):
    model.script("a", sh(command) + done())
    shop.run("a", test="true")
    return f"/projects/{shop.slug}/pulls/1/diff"


def test_source_comes_first_and_open_and_generated_files_last_and_folded(page, shop, model):
    rules = "api/* linguist-generated\nyarn.lock -linguist-generated\n"
    shop.repo.commit({".gitattributes": rules, "util": "only here\n", "z.py": "moved\n"})
    delivered(
        shop,
        model,
        "rm util; mkdir util api tests; for n in $(seq 10 49); do echo x = $n > util/m$n.py; done; "
        "seq 1500 > Cargo.lock; seq 2 > yarn.lock; seq 3 > api/a.py; seq 4 > tests/test_a.py; "
        "mv z.py z.generated.py; "
        "echo 'util/* linguist-generated' >> .gitattributes",  # a change cannot fold itself
    )
    sign_in(page, shop, f"/projects/{shop.slug}/pulls/1/")
    sources = [f"util/m{n}.py" for n in range(10, 50)]
    by_people = [
        *sources,
        "z.py → z.generated.py",
        "tests/test_a.py",
        ".gitattributes",
        "util",
        "yarn.lock",
    ]
    expect(page.locator(".file[open] > summary > .mono")).to_have_text(by_people)
    expect(page.locator(".file > summary > .mono")).to_have_text(
        [*by_people, "api/a.py", "Cargo.lock"]
    )
    expect(page.locator("[data-path=util] :is(.added, .removed) code")).to_have_text(["only here"])
    button(page, "Open all").press("Enter")
    expect(page.locator("[data-path='Cargo.lock'] .added")).to_have_count(999)
    button(page, "Fold all").click()
    expect(page.locator(".file[open]")).to_have_count(0)
    in_a_terminal = re.findall(
        r"^diff --git a/(\S+)", Diff(shop.pull("a")).abridged(), re.MULTILINE
    )
    assert in_a_terminal == [*(name.split()[0] for name in by_people), "api/a.py", "Cargo.lock"]


@pytest.mark.parametrize(
    ("removed", "added", "marked"),
    [
        (["total = price * 2"], ["total = cost * 2"], [["price"], ["cost"]]),
        (["f(a, <b>)"], ["# Why.", "f(a, <b>, c)"], [[], [], [", c"]]),
        (["return cents"], ["\treturn cents"], [[], ["\t"]]),
        (["one thing"], ["quite another matter"], [[], []]),
        (["sh 'id -u'"], ['sh "id -u"'], [["'", "'"], ['"', '"']]),
        (["# nakladu dnes"], ["# úhrady nákladu dnes"], [["nakladu"], ["úhrady nákladu"]]),
        (["größe = 1", "b = 2"], ["b = 3"], [[], ["2"], ["3"]]),
    ],
)
def test_the_words_that_changed_are_marked_and_no_text_is_altered(removed, added, marked):
    old, new = list(map(Excerpt, removed)), list(map(Excerpt, added))
    mark_changes(old, new)
    lines = list(highlighted("a.py", old + new))
    assert [html.unescape(re.sub("<.*?>", "", line)) for line in lines] == removed + added
    joined = (re.sub("</mark><mark.*?>", "", line) for line in lines)
    assert [re.findall("<mark.*?>(.*?)</mark>", line) for line in joined] == marked


def test_a_change_far_into_a_long_line_is_what_the_page_shows_of_it(shop, model):
    line = ",".join(map(str, range(30_000)))
    shop.repo.commit({"long.txt": line})
    url = delivered(shop, model, "sed -i 's/,20000,/,twenty,/; s/,25000,/,x,/' long.txt")
    client = shop.client(shop.owner)
    page = client.get(url).text
    assert re.findall("<mark>(.*?)</mark>", page) == ["20000", "twenty"]
    assert page.count("more characters, with more changes") == 2
    while rest := re.search(r'<button class="rest" hx-get="([^"]+)".*?</button>', page):
        page = page.replace(rest[0], client.get(html.unescape(rest[1])).text)
    assert re.findall("<mark>(.*?)</mark>", page) == ["20000", "25000", "twenty", "x"]
    assert f"<code>{line}</code>" in re.sub("</?mark>", "", page)


def test_each_file_shows_its_own_lines_whatever_its_name_or_line_endings(shop):
    names = ["app/(a)/[id]/é.ts", "app/(a)/i/é.ts", "*", "a\\b", '"q" #', ":!x", "-r", "ends.c"]
    shop.repo.commit({"ends.c": "ends.c\n"})
    shop.run("a", impl="noop")
    shop.repo.git("switch", "-q", "feature/a")
    shop.repo.write({name: f"{name}\n" for name in names} | {"ends.c": "ends.c\r\n"})
    shop.repo.git("add", "--all", ":!devorch.yaml")
    shop.repo.git("commit", "-qm", "Add odd names")
    page = shop.client(shop.owner).get(f"/projects/{shop.slug}/pulls/1/diff").text
    shown = {}
    for path, body in re.findall(r'data-path="(.*?)"(.*?)</details>', page, re.DOTALL):
        added = re.findall('"added">.*?<code>(.*?)</code>', body)
        shown[html.unescape(path)] = [html.unescape(re.sub("<.*?>", "", line)) for line in added]
    del shown["NOOP-a.md"]
    assert shown == {name: [name] for name in names} | {"ends.c": ["ends.c␍"]}


def test_a_page_takes_under_2_mb_and_300_mb_of_memory_whatever_the_change(shop):
    shop.run("a", impl="noop")
    shop.leave()
    shop.repo.git("switch", "-q", "feature/a")
    shop.repo.commit(
        {f"dump{n}.js": f"{'1<' * 1000}\n" * 1000 for n in range(5)}
        | {"short.py": "a\n" * 1_000_000, "large.py": "a\n" * 3_950_000}
        | {"/".join(["z", *["'" * 200] * 15, f"{n}.txt"]): "" for n in range(60)}
    )
    url = f"/projects/{shop.slug}/pulls/1/diff"
    urls = [url, *(f"{url}?file={n}" for n in (0, 5, 6)), f"{url}?from=7", f"/api{url}"]
    ran = subprocess.run([sys.executable, "-c", MEASURE, *urls], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    largest, own_kb, git_kb = map(int, ran.stdout.split())
    assert (largest < 2_000_000, max(own_kb, git_kb) < 200_000) == (True, True), ran.stdout
    assert "To see it: <code>git " in shop.client(shop.owner).get(url, {"file": 5}).text
