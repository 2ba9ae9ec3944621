"""One contract for both providers, and GitHub's own ways of failing."""

import pytest
from django.conf import settings

from gitops.errors import BranchMoved, PushRejected
from gitops.providers import Pull, TryLater
from gitops.providers.github import GitHubProvider
from gitops.providers.local import LocalProvider
from gitops.remote import Token
from gitops.workspace import Workspace
from tests.support.github import Refusal
from tests.support.servers import GITHUB_TOKEN


class Forge:
    def __init__(self, kind, github, tmp_path):
        self.git = github.git
        token = Token(github.url, GITHUB_TOKEN)
        self.workspace = Workspace(tmp_path / "workspace", github.clone_url, token=token)
        self.provider = LocalProvider(self.workspace)
        if kind == "github":
            url = str(settings.ENV.github_url)
            self.provider = GitHubProvider(self.workspace, url, GITHUB_TOKEN, "acme/shop", "merge")
        base = self.workspace.fetch("main", self.git("rev-parse", "main"))
        tree = self.workspace.tree_of(base)
        head = self.workspace.commit(tree, [base], "Work")
        self.workspace.remote.push(head, "feature/a", expected="")
        self.draft = Pull("feature/a", "main", head, "Title", "Body")
        self.tested = self.workspace.commit(tree, [base, head], "Merge")

    def publish(self):
        number = self.provider.publish(self.draft, "3 passed").number
        return Pull(**vars(self.draft) | {"number": number})

    def move(self, branch):
        commit = self.git("commit-tree", f"{branch}^{{tree}}", "-p", branch, "-m", "Theirs")
        self.git("update-ref", f"refs/heads/{branch}", commit)
        return commit


@pytest.fixture(params=["local", "github"])
def forge(request, github, tmp_path):
    return Forge(request.param, github, tmp_path)


@pytest.fixture
def hub(github, tmp_path):
    return Forge("github", github, tmp_path)


def refuse(*answer):
    def raise_it():
        raise Refusal(*answer)

    return raise_it


def test_publishing_twice_gives_one_open_pr(forge):
    pull = forge.publish()
    assert forge.publish() == pull
    status = forge.provider.inspect(pull)
    assert (status.state, status.head, status.target) == ("open", pull.head, "main")


def test_a_merge_lands_the_head_and_can_be_seen_afterwards(forge):
    pull = forge.publish()
    landed = forge.provider.merge(pull, forge.tested)
    assert forge.git("rev-parse", "main", "main^2").split() == [landed, pull.head]
    status = forge.provider.inspect(pull)
    assert (status.state, status.merge_commit) == ("merged", landed)


def test_a_moved_head_is_reported(forge):
    pull = forge.publish()
    moved = forge.move("feature/a")
    assert forge.provider.inspect(pull).head == moved


def test_nothing_lands_on_a_target_that_moved_after_the_test(forge):
    pull = forge.publish()
    moved = forge.move("main")
    with pytest.raises(BranchMoved):
        forge.provider.merge(pull, forge.tested)
    assert forge.git("rev-parse", "main") == moved


def test_closing_keeps_the_branch(forge):
    pull = forge.publish()
    forge.provider.close(pull)
    forge.provider.close(pull)
    assert forge.git("rev-parse", "feature/a") == pull.head


@pytest.mark.parametrize("status", [422, 504])
def test_a_pr_whose_creation_seemed_to_fail_is_found_again(hub, github, status):
    github.after["POST /pulls"] = refuse(status, "It went through all the same")
    assert hub.publish().number == 11
    assert (
        sum(request.startswith("POST /api/v3/repos/acme/shop/pulls") for request in github.requests)
        == 1
    )


@pytest.mark.parametrize("status", [403, 429])
def test_a_rate_limit_says_how_long_to_wait(hub, github, status):
    github.before["GET /pulls"] = refuse(status, "secondary rate limit", {"retry-after": "7"})
    with pytest.raises(TryLater) as limit:
        hub.publish()
    assert limit.value.seconds == 7


def test_a_merge_waits_for_github_and_fails_for_its_reasons(hub, github):
    pull = hub.publish()
    for mergeable, conclusion, error in [
        (None, "success", TryLater),
        (True, None, TryLater),
        (True, "failure", PushRejected),
        (False, "success", PushRejected),
    ]:
        github.pulls[11]["mergeable"], github.checks = (
            mergeable,
            [{"name": "ci", "conclusion": conclusion}],
        )
        with pytest.raises(error):
            hub.provider.merge(pull, hub.tested)
    github.pulls[11]["mergeable"] = True
    github.before["PUT /pulls/*/merge"] = lambda: hub.move("feature/a")
    with pytest.raises(BranchMoved):
        hub.provider.merge(pull, hub.tested)
    assert github.pulls[11]["state"] == "open"
