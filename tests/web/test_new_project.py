"""Projects that are made in the browser or through the API, and have no devorch.yaml."""

import re

import pytest
from django.conf import settings
from playwright.sync_api import expect

from devorch.models import Project
from devorch.operations.doctor import Doctor
from devorch.operations.new_project import create_project, settings_for_this_machine
from tests.support.hosts import Host
from tests.support.replies import done, give_up, write
from tests.support.repo import NO_BUGS, PYTEST, Repo
from tests.support.servers import free_port
from tests.web.test_browser import button

PASSWORD = "correct horse battery"
NODE = {"package.json": '{"scripts": {"test": "node --test", "lint": "true"}}'}


def test_from_an_empty_server_to_a_merged_pr_with_no_terminal(browser, devorch, repo, model):
    repo.commit({"test_shop.py": "def test_it(): pass\n"})
    model.script("add-a-price", write("price.py", "PRICE = 1\n") + done())
    with devorch.serving("up", "--port", free_port()) as server, browser.new_page() as page:
        page.goto(next(line.strip() for line in server.stdout if "/welcome/" in line))
        for field in page.locator("[type=password]").all():
            field.fill(PASSWORD)
        page.keyboard.press("Enter")

        page.get_by_role("link", name="New project").click()
        page.get_by_label("Repository").fill(f"{repo.path}-gone")
        page.get_by_label("Setup").fill("echo Installing; sleep 3; exit 1")
        button(page, "Create the project").click()
        expect(page.locator(".errorlist")).to_contain_text("shop-gone does not exist")
        page.get_by_label("Repository").fill(f" {repo.path}/ ")
        button(page, "Create the project").dblclick()
        expect(page.locator("#commands")).to_contain_text("-m pytest")
        expect(page.locator("#output")).to_contain_text("Installing")
        expect(page.locator("#verdict")).to_contain_text("To fix: suite")

        page.get_by_role("link", name="Change the settings").click()
        page.get_by_label("Setup").fill("")
        page.get_by_label("Test", exact=True).fill(PYTEST)
        button(page, "Save and run doctor").click()
        expect(page.locator("#verdict")).to_contain_text("Nothing stops an agent")
        expect(page.locator("#results")).to_contain_text("1 passed in the sandbox")
        doctor = page.url

        page.get_by_role("link", name="Add members").click()
        page.get_by_role("link", name="Add or change members").click()
        page.get_by_role("button", name="Add another Membership").click()
        page.locator("[name=memberships-0-user]").select_option(label="operator")
        page.locator("[name=memberships-0-role]").select_option("maintainer")
        page.locator("[name=_save]").click()
        expect(page.locator(".messagelist")).to_contain_text("was changed successfully")

        page.goto(doctor)
        page.get_by_role("link", name="Add a task").click()
        page.get_by_label("Title").fill("Add a price")
        button(page, "Add task").click()
        button(page, "Activate execution").click()
        page.locator("#pulls").get_by_text("Add a price").click()
        button(page, "Approve merge").click()
        expect(page.locator("main")).to_contain_text("Merged into main")

        page.get_by_role("link", name="Workers").click()
        expect(page.locator("#workers .status")).to_have_text(["takes work"] * 3)
    assert "price.py" in repo.files()
    assert devorch.query("SELECT slug FROM devorch_project") == [("shop",)]


def create(shop, user=None, **fields):
    body = {"project": shop.slug, "repo": str(shop.repo.path)} | fields
    return shop.client(user or shop.owner).post("/api/projects", body, "application/json")


def test_the_api_guesses_as_init_does_runs_doctor_and_refuses_a_second_time(shop, sandbox):
    shop.repo.commit(NODE)
    shop.repo.git("branch", "next")
    answer = create(shop, base="next", setup="true")
    assert (answer.status_code, answer.json()["test"]) == (201, "devorch-results npm test")
    project = shop.project
    assert (project.base, project.default_branch, project.setup) == ("next", "main", "true")
    assert (project.stack, project.project_budget_micros, project.state) == (8, 20e6, "inactive")
    assert project.checks == {}  # this `setup` may not install the linter

    client = shop.client(shop.owner)
    shop.wait(lambda: client.get(f"/api/projects/{shop.slug}/doctor").json()["finishedAt"])
    results = client.get(f"/api/projects/{shop.slug}/doctor").json()["results"]
    assert {"sandbox", "key", "suite"} <= {result["subject"] for result in results}
    assert create(shop).status_code == 409

    maintainer = shop.member("maintainer")
    assert create(shop, maintainer, project="other").status_code == 403
    for who, status in ((maintainer, 403), (shop.owner, 200)):
        page = shop.client(who).get("/admin/devorch/project/add/", follow=True)
        assert (page.status_code, "superuser" in page.text) == (status, status == 403)
    listed = client.get("/api/workers").json()["results"]
    assert {"short", "long", "beat"} <= {each["role"] for each in listed}
    metrics = client.get("/metrics").text
    assert re.search(r'devorch_worker_up\{engines="builtin.*role="long",version=.*\} 1', metrics)
    assert re.search(r'devorch_suite_slots\{.*state="free"\} \d', metrics)


def test_bad_input_names_its_field_and_creates_nothing(shop, tmp_path):
    for fields, complaint in [
        ({"repo": "acme/shop"}, "repo: Give the URL to clone"),
        ({"repo": "--upload-pack=touch x"}, "repo: Give the URL to clone"),
        ({"repo": "https://me:secret@127.0.0.1/a.git"}, "repo: a URL must not contain a password"),
        ({"repo": f"http://127.0.0.1:{free_port()}/a.git"}, "repo: git ls-remote failed"),
        ({"repo": str(tmp_path)}, "is not the root of a git repository"),
        ({"repo": str(Repo(tmp_path / "empty").path)}, "repo: The repository has no commit yet"),
        ({"base": "mian"}, "Did you mean `main`?"),
        ({"project": "../up"}, "project: "),
    ]:
        answer = create(shop, **fields)
        assert (answer.status_code, complaint in answer.json()["detail"]) == (400, True), (
            answer.text
        )
    assert not Project.objects.filter(slug=shop.slug).exists()


def test_a_url_on_a_forge_with_a_token_gives_the_project_that_forge(shop, github):
    url = f"{str(settings.ENV.github_url).removesuffix('/api/v3')}/acme/shop.git"
    project = create_project(shop.owner, url, shop.slug)
    assert (project.forge.kind, project.forge.repo, project.repo) == ("github", "acme/shop", url)


def test_the_model_is_guessed_from_a_workers_key_until_a_person_chooses(shop, monkeypatch):
    project = create_project(shop.owner, str(shop.repo.path), shop.slug)
    assert "model" not in settings_for_this_machine(project)
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name)
    assert settings_for_this_machine(project)["model"].startswith("gpt-")
    project.set_by["model"] = "ada"
    assert "model" not in settings_for_this_machine(project)


def save(client, shop, **fields):
    return client.post(f"/projects/{shop.slug}/manage", {"page": "settings"} | fields)


def test_no_message_names_a_file_and_manage_takes_the_line_that_one_offers(shop, model):
    shop.repo.commit({"test_old.py": "def test_old(): assert 0\ndef test_fine(): pass\n"})
    create_project(shop.owner, str(shop.repo.path), shop.slug, setup="true", test=PYTEST)
    client, home = shop.client(shop.member("maintainer")), f"/projects/{shop.slug}/"
    empty = client.get(home).text
    model.script("a", write("a.txt") + done(), give_up())
    client.post(f"{home}new-task", {"title": "a", "module": "app", "priority": 0})
    client.post(f"{home}doctor/run")
    shop.attend()
    shop.activate()
    shop.settle()
    shop.wait(lambda: shop.project.checkups.get().finished_at)
    assert shop.statuses() == {"a": "base_red"}
    paths = [home + path for path in ("", "tasks/a/", "manage", "doctor", "report")]
    paths += [f"/admin/devorch/project/{shop.project.pk}/change/"]
    for page in (empty, *(client.get(path).text for path in paths)):
        assert not re.search("devorch.yaml|devorch load", page)

    assert "main is red, so only" in re.search("<h3>.*", client.get(f"{home}doctor").text)[0]

    [line] = re.findall("known_failures: .*", shop.task("a").full_diagnosis)
    assert save(client, shop, known_failures=f"lint\r\n{line}").status_code == 302
    shop.wait(lambda: shop.statuses() == {"a": "in_review"})
    assert (len(shop.project.known_failures), shop.project.test) == (2, PYTEST)


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"model": "unheard-of"}, "No price is known"),
        ({"engine": "codex"}, "codex"),
        ({"stack": "-1"}, "greater than or equal to 0"),
        ({"known_failures": "known_failures: [a"}, "indentation"),
    ],
)
def test_manage_refuses_a_setting_that_cannot_work(shop, fields, complaint):
    shop.load()
    answer = save(shop.client(shop.owner), shop, test="other", **fields)
    problems = re.findall(r'class="(?:errorlist|problem)".*', answer.text)
    assert (answer.status_code, complaint in str(problems), shop.project.test) == (
        400,
        True,
        NO_BUGS,
    )


def test_a_file_can_take_the_project_over_and_until_then_a_superuser_can_move_it(shop, tmp_path):
    create_project(shop.owner, str(shop.repo.path), shop.slug, setup="true")
    (other := Repo(tmp_path / "other")).commit({"a": "Unrelated."})
    shop.repo.path = shop.repo.path.rename(tmp_path / "moved")

    def move(user, repo):
        return (
            shop.client(user).post(f"/projects/{shop.slug}/move", {"repo": repo.path}).status_code
        )

    assert [move(shop.member("maintainer"), shop.repo), move(shop.owner, other)] == [403, 400]
    assert (move(shop.owner, shop.repo), shop.project.repo) == (302, str(shop.repo.path))

    shop.load("a")
    project = shop.project
    assert (project.setup, project.stack, project.test) == ("true", 8, NO_BUGS)
    assert (project.modules.count(), project.has_file, move(shop.owner, shop.repo)) == (
        1,
        True,
        409,
    )


def test_doctor_fails_for_a_repository_that_can_be_read_and_not_pushed_to(shop, tmp_path):
    shop.repo.git("clone", "-q", "--bare", ".", str(tmp_path / "public.git"))
    with Host() as host:
        host.folder = tmp_path
        create_project(shop.owner, f"{host.url}/public.git", shop.slug)

        def level():
            return next(
                each for each in Doctor(shop.slug).examine() if each.subject == "push"
            ).level

        assert level() == "ok"
        Repo.at(tmp_path / "public.git").git("config", "http.receivepack", "false")
        assert level() == "FAIL"
