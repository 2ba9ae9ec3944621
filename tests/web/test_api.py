import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.conf import settings
from django.db import connection, transaction
from pydantic import HttpUrl

from devorch.accounts.tokens import issue_token

pytestmark = [pytest.mark.both_stacks, pytest.mark.quick]


@pytest.fixture
def api(shop):
    client = shop.client(shop.owner)

    def request(path, body=None):
        url = f"/api/projects/{shop.slug}/{path}"
        return client.get(url) if body is None else client.post(url, body, "application/json")

    return request


def test_a_script_drives_a_project_from_activation_to_merge(shop, api):
    shop.load(
        "a", "b", autonomy={"git_merge": "auto_approve"}, permissions={"allow": ["GitMerge()"]}
    )
    assert api("execution/parallelize", {"module": "app"}).status_code == 409
    assert api("execution/activate", {"devAgentImpl": "fake"}).status_code == 400
    assert "No such field" in api("execution/activate", {"taskBudget": 1}).json()["detail"]
    state = api("execution/activate", {"devAgentImpl": "noop", "taskBudgetMicros": 9}).json()
    assert (state["state"], state["suggestions"]) == ("active", [{"module": "app"}])
    assert api("execution/parallelize", {"module": "app"}).json()["id"] == "dev-app-2"
    assert api("tasks", {"title": "Later", "dependsOn": ["a"]}).json()["key"] == "later"
    shop.attend()
    api("execution/resume", {})
    shop.settle()

    first = api("tasks?limit=2").json()
    second = api("tasks?" + first["next"].partition("?")[2]).json()
    assert ([t["key"] for t in first["results"] + second["results"]], second["next"]) == (
        ["a", "b", "later"],
        None,
    )
    [merge] = api("actions?status=pending&task=a").json()["results"]
    assert shop.repo.files() == {"README.md"}  # though autonomy and a rule allow it
    assert api(f"actions/{merge['id']}/approve", {}).json()["decidedBy"] == "operator"
    shop.settle()
    assert (
        api("execution").json()["counts"] | {"done": 1, "in_review": 2, "blocked": 0}
        == api("execution").json()["counts"]
    )
    assert len(api("events?kind=pr.merged").json()["results"]) == 1


def test_two_people_approving_at_once_merge_once(shop):
    shop.run("a", impl="noop")
    url = f"/api/projects/{shop.slug}/actions/{shop.pending().pk}/approve"
    together = threading.Barrier(2)

    def approve(client):
        together.wait()
        status = client.post(url, {}, "application/json").status_code
        connection.close()
        return status

    people = [shop.client(shop.owner), shop.client(shop.member("maintainer"))]
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(approve, people)) == [200, 409]
    shop.settle()
    assert shop.repo.git("rev-list", "--merges", "--count", "main") == "1"


def test_an_approval_lapses_with_its_approvers_role(shop):
    shop.run("a", impl="noop")
    person = shop.member("maintainer")
    client, url = (
        shop.client(person),
        f"/api/projects/{shop.slug}/actions/{shop.pending().pk}/approve",
    )
    with transaction.atomic():
        client.post(url, {}, "application/json")
        person.memberships.update(role="viewer")
    shop.settle()
    assert (shop.repo.files(), shop.pending().type) == ({"README.md"}, "git_merge")


def test_a_token_is_stored_hashed_and_can_be_revoked(shop):
    shop.load()
    user, url = shop.member("viewer"), f"/api/projects/{shop.slug}/execution"
    token = issue_token(user)
    assert token not in str(list(user.api_tokens.values()))
    headers = {"Authorization": f"Bearer {token}"}
    assert shop.client().get(url, headers=headers).status_code == 200
    user.api_tokens.all().delete()
    assert shop.client().get(url, headers=headers).status_code == 401


@pytest.mark.parametrize(
    "body", ["[" * 100_000, '{"title": "\\ud800"}', '{"title": "a\\u0000"}', "{"]
)
def test_a_malformed_body_is_a_400(shop, api, body):
    shop.load()
    assert api("tasks", body).status_code == 400


@pytest.mark.team_only  # PostgreSQL is the stricter about what it stores
def test_schemathesis_finds_no_server_error(morning, site, tmp_path):
    parameters = {"project": morning.slug, "key": "stuck"}
    config = "\n".join(["[parameters]", *(f'"path.{k}" = "{v}"' for k, v in parameters.items())])
    (tmp_path / "schemathesis.toml").write_text(config)
    checks = "not_a_server_error,response_schema_conformance"
    options = f"--max-examples=10 --seed=1 --phases=coverage,fuzzing --checks={checks}"
    header = f"Authorization: Bearer {issue_token(morning.owner)}"
    command = ["schemathesis", "run", f"{site}/api/schema", "--header", header, *options.split()]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout[-6000:]
    assert morning.project.tasks.count() > 3  # so it got past authentication and validation


def test_every_route_has_a_summary_and_every_error_is_json(shop):
    shop.load("a")
    client, root = shop.client(shop.owner), f"/api/projects/{shop.slug}"
    paths = client.get("/api/schema").json()["paths"]
    assert all(route["summary"] for methods in paths.values() for route in methods.values())
    answers = [
        client.get("/api/nothing"),
        client.post(f"{root}/tasks/a/unknown"),
        client.delete(f"{root}/tasks"),
        client.post(f"{root}/tasks", {"title": "x" * 3_000_000}, "application/json"),
        client.get(f"{root}/tasks?" + "a=1&" * 2000),
        client.post(f"{root}/remove", {"confirm": "yes"}, "application/json"),
    ]
    assert [answer.status_code for answer in answers] == [404, 404, 405, 413, 400, 400]
    assert all(answer.json()["detail"] for answer in answers)
    assert client.get(f"{root}/tasks/a/diff").json() == {"headSha": None, "diff": None}
    stranger = shop.client(shop.member(None))
    assert shop.slug in client.get("/api/projects").text
    assert shop.slug not in stranger.get("/api/projects").text


def test_behind_tls_the_next_page_is_not_offered_in_clear(shop, monkeypatch):
    shop.load("a", "b")
    monkeypatch.setattr(settings.ENV, "public_url", HttpUrl("https://devorch.example"))
    path = f"/api/projects/{shop.slug}/tasks"
    page = shop.client(shop.owner).get(f"{path}?limit=1").json()
    assert page["next"].startswith(f"https://devorch.example{path}?after=")
