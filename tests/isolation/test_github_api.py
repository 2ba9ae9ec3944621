"""Behaviour that only GitHub has, tested against the stand-in."""

import os
import pickle
import time
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from django.conf import settings

from gitops.errors import BranchMoved, GitError, PushRejected
from gitops.providers import AccessDenied, Behind, ChecksFailed, Enqueued, RateLimited, TryLater
from gitops.providers.github_app import HEADERS, MARGIN, AppToken
from gitops.providers.rest import ForgeServer, MemoryCache, RestApi, with_token
from tests.support.github_access import APP_ID, Refusal
from tests.support.hosts import CompanyProxy, Host
from tests.support.proposal import Proposal

pytestmark = pytest.mark.quick

LOG = "2026-01-01T00:00:00.1Z \x1b[31massert 1 == 2\x1b[0m\n##[error]Exit 1\nPost job cleanup."


@pytest.fixture
def hub(github, tmp_path):
    return Proposal("github", github, tmp_path)


@pytest.fixture
def app_key(github):
    key = rsa.generate_private_key(65537, 2048)
    github.app_key = key.public_key()
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL)
    return key.private_bytes(*form, serialization.NoEncryption()).decode()


def refuse(*answer):
    def raise_it():
        raise Refusal(*answer)

    return raise_it


@pytest.mark.parametrize("status", [422, 504])
def test_a_pr_whose_creation_seemed_to_fail_is_found_again(hub, github, status):
    github.after["POST /pulls"] = refuse(status, "It went through all the same")
    assert hub.publish().number == 11
    assert github.requests.count("POST /api/v3/repos/acme/shop/pulls") == 1


def test_a_rate_limit_says_how_long_to_wait(hub, github):
    def wait():
        with pytest.raises(RateLimited) as limit:
            hub.publish()
        return limit.value.seconds

    for status, headers, seconds in [(403, {"retry-after": "7"}, 7), (403, {}, 60), (429, {}, 60)]:
        github.before["GET /pulls"] = refuse(status, "A secondary rate limit", headers)
        assert wait() == seconds
    github.limited_until = time.time() + 1000
    assert 900 < wait() <= 1001


def test_pages_follow_links_but_the_token_stays_with_the_forge(hub, github):
    numbers = [github.open_issue("writer", "Do it", "devorch") for _ in range(5)]
    with Host() as elsewhere:
        github.url_in_links = elsewhere.url
        assert [issue.number for issue in hub.provider.labelled_issues("devorch")] == numbers
    assert (elsewhere.asked, sum("/issues?" in request for request in github.requests)) == ([], 3)


def test_a_link_that_drops_the_filter_brings_no_other_issue(hub, github):
    github.links_keep_query = False
    numbers = [github.open_issue("writer", "Do it", "devorch") for _ in range(3)]
    github.open_issue("writer", "Not for agents", "question")
    assert [issue.number for issue in hub.provider.labelled_issues("devorch")] == numbers


def test_the_cache_gets_plain_data_which_any_release_can_read(github):
    cache, server = MemoryCache(), ForgeServer("GitHub", str(settings.ENV.github_url), "", HEADERS)
    api = RestApi(server, "acme/shop", with_token(os.environ["DEVORCH_GITHUB_TOKEN"]), cache=cache)
    assert api.get("") == api.get("")
    assert github.counted == 1
    assert b"gitops" not in pickle.dumps(dict(cache))


def test_a_page_that_follows_an_unchanged_full_page_is_found(hub, github):
    github.page_size = 100
    for count in (100, 1):
        numbers = [github.open_issue("writer", "Do it", "devorch") for _ in range(count)]
        assert hub.provider.labelled_issues("devorch")[-1].number == numbers[-1]


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"])
def test_the_api_obeys_a_companys_proxy_and_certificate(variable, tmp_path, monkeypatch):
    def get(url):
        return RestApi(ForgeServer("GitHub", url, ""), "a/b", with_token("t")).get("")

    for name in [n for n in os.environ if n.lower().endswith(("_proxy", "_ca_bundle"))]:
        monkeypatch.delenv(name)
    with CompanyProxy() as company, Host(tmp_path) as forge:
        forge.files["/repos/a/b"] = b'{"id": 7}'
        monkeypatch.setenv("HTTPS_PROXY", company.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
        with pytest.raises(GitError, match=r"cannot be reached.*CERTIFICATE_VERIFY_FAILED"):
            get(forge.url)
        monkeypatch.setenv(variable, str(forge.certificate))
        far = f"index.example:{forge.server_port}"
        assert get(forge.url) == get(f"https://{far}") == {"id": 7}
        monkeypatch.setenv("NO_PROXY", ".localhost")  # which also names the domain itself
        assert get(f"https://localhost:{forge.server_port}") == {"id": 7}
    assert company.asked == [f"CONNECT {far}"]


def test_a_merge_waits_for_github_and_fails_for_its_reasons(hub, github):
    pull = hub.publish()
    tested = hub.tested(pull)
    for mergeable, error in [(None, TryLater), (False, PushRejected)]:
        github.pulls[11]["mergeable"] = mergeable
        with pytest.raises(error):
            hub.provider.merge(pull, tested)
    github.pulls[11]["mergeable"] = True
    github.before["PUT /pulls/*/merge"] = lambda: github.commit("feature/a", "late.txt")
    with pytest.raises(BranchMoved):
        hub.provider.merge(pull, tested)
    assert github.is_open(11)


def test_a_fine_grained_token_sees_jobs_and_does_not_merge_past_one(hub, github):
    github.denied = {"checks", "statuses:write"}
    published = hub.provider.publish(hub.draft, "3 passed")
    assert "could not be posted" in published.warning
    pull = replace(hub.draft, number=published.number)
    github.report(pull.head, "ci", "failure", log="noise\n" * 200_000 + LOG)
    [check] = hub.provider.checks(pull.head)
    assert hub.provider.log_of(check, pull.head).endswith("noise\nassert 1 == 2\n##[error]Exit 1")

    github.protect(["ci"], by_ruleset=True)
    for denied, error in [
        (set(), ChecksFailed),
        ({"metadata"}, TryLater),
        ({"actions"}, TryLater),
    ]:
        github.denied |= denied
        with pytest.raises(error):
            hub.merge(pull)
    assert github.is_open(11)
    assert sum("check-runs" in request for request in github.requests) == 1


def test_a_merge_queue_is_joined_once_however_it_is_required(hub, github):
    pull = hub.publish()
    for by_ruleset in (True, False):
        github.protect(merge_queue=True, by_ruleset=by_ruleset)
        for _ in range(2):
            with pytest.raises(Enqueued):
                hub.merge(pull)
        assert github.merge_queue == [11]
        hub.provider.dequeue(pull)
        assert not hub.provider.is_enqueued(pull)
    assert sum(request.endswith("/merge") for request in github.requests) == 2


def test_an_update_that_slips_in_a_change_is_no_update(hub, github):
    pull = hub.publish()
    github.protect(up_to_date=True)
    github.commit("main", "theirs.txt")
    with pytest.raises(Behind):
        hub.merge(pull)
    github.commit(pull.branch, "slipped.txt")
    tree = github.git("merge-tree", "--write-tree", "main", pull.branch)
    merge = github.git("commit-tree", tree, "-p", pull.head, "-p", "main", "-m", "Merge")
    github.git("update-ref", f"refs/heads/{pull.branch}", merge)
    status = hub.provider.inspect(pull)
    assert (status.head, status.is_update) == (merge, False)


def test_an_apps_token_is_kept_for_its_hour_and_renewed_for_git_too(github, app_key, tmp_path):
    url = str(settings.ENV.github_url)
    github.app_token_seconds = MARGIN
    app = Proposal("github", github, tmp_path, token=AppToken(url, APP_ID, app_key, github.name))
    github.app_tokens.clear()  # as when they have expired
    github.app_token_seconds = 3600
    app.workspace.remote.branches()
    app.provider.check_access()
    pull = app.publish()
    for _ in range(2):
        app.provider.comment(pull, "Done.", "answer 1")
    thread = app.provider.thread(11)
    assert (thread.mention, len(thread.comments), thread.by_others) == ("@orchestra", 1, [])
    app.merge(pull)
    assert (len(github.app_tokens), github.is_open(11)) == (1, False)
    for app_id, key in [("999", app_key), (APP_ID, "no key")]:
        with pytest.raises(AccessDenied, match="App's"):
            AppToken(url, app_id, key, github.name)()


def test_doctor_names_what_a_token_lacks(devorch, repo, github, app_key):
    repo.describe("shop", test="", **github.setting)
    github.denied = {"pulls:write", "statuses:write", "issues"}
    app = {"DEVORCH_GITHUB_APP_ID": APP_ID, "DEVORCH_GITHUB_APP_KEY": app_key}
    said = devorch("doctor", status=2, DEVORCH_GITHUB_TOKEN="", ANTHROPIC_API_KEY="", **app).stdout
    assert all(name in said for name in ("Pull requests: write", "statuses: write", "Issues: read"))
    assert "Contents" not in said
    assert (github.pulls, github.statuses) == ({}, {})
