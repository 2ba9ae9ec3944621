"""One contract for every provider: the local one, GitHub's stand-in and a real Gitea."""

from dataclasses import replace

import pytest

from gitops.errors import BranchMoved, GitError
from gitops.providers import Behind, ChecksFailed, TryLater
from tests.support.proposal import Proposal
from tests.support.servers import wait_for


@pytest.fixture(params=["local", "github", "gitea"])
def anywhere(request, tmp_path):
    host = request.getfixturevalue("gitea" if request.param == "gitea" else "github")
    return Proposal(request.param, host, tmp_path)


@pytest.fixture
def on_forge(forge, tmp_path):
    return Proposal(next(iter(forge.setting)), forge, tmp_path)


def test_a_pr_is_published_once_and_its_merge_can_be_seen_afterwards(anywhere):
    provider, pull = anywhere.provider, anywhere.publish()
    assert anywhere.publish() == pull
    status = provider.inspect(pull)
    assert (status.state, status.head, status.target) == ("open", pull.head, "main")
    landed = anywhere.merge(pull)
    assert anywhere.host.git("rev-parse", "main", "main^2").split() == [landed, pull.head]
    status = provider.inspect(pull)
    assert (status.state, status.merge_commit) == ("merged", landed)


def test_nothing_lands_on_a_moved_target_and_a_closed_pr_keeps_its_moved_head(anywhere):
    provider, host, pull = anywhere.provider, anywhere.host, anywhere.publish()
    tested = anywhere.tested(pull)
    moved = host.commit("main", "theirs.txt")
    with pytest.raises(BranchMoved):
        provider.merge(pull, tested)
    assert host.git("rev-parse", "main") == moved

    moved = host.commit(pull.branch, "more.txt")
    status = provider.inspect(pull)
    assert (status.head, status.is_update) == (moved, False)
    provider.close(pull)
    provider.close(pull)
    assert host.git("rev-parse", pull.branch) == moved


def test_a_pr_that_is_published_for_another_target_moves_there(on_forge):
    provider, pull = on_forge.provider, on_forge.publish()
    workspace = on_forge.workspace
    workspace.remote.push(workspace.resolve(f"{pull.head}^"), "night", "")
    assert provider.publish(replace(pull, target="night"), "").number == pull.number
    assert provider.inspect(pull).target == "night"


def test_a_merge_needs_its_required_checks_and_an_update_adds_nothing(on_forge):
    provider, host, pull = on_forge.provider, on_forge.host, on_forge.publish()
    host.protect(["ci"], up_to_date=True)
    host.commit("main", "theirs.txt")
    host.report(pull.head, "optional", "failure")
    for state, error in [("failure", ChecksFailed), ("pending", TryLater), ("success", Behind)]:
        host.report(pull.head, "ci", state)
        with pytest.raises(error) as raised:
            on_forge.merge(pull)
        assert raised.type is error
    assert {check.name: check.state for check in provider.checks(pull.head)} == {
        "devorch/proof": "passed",
        "optional": "failed",
        "ci": "passed",
    }

    provider.update(pull)
    status = provider.inspect(pull)
    assert status.is_update
    pull = replace(pull, head=status.head)
    with pytest.raises(TryLater):  # for a check that has not begun
        on_forge.merge(pull)
    host.report(pull.head, "ci", "success")
    host.report(pull.head, "optional", "failure")
    assert on_forge.merge(pull) == host.git("rev-parse", "main")


def test_only_the_latest_verdict_of_each_reviewer_counts_and_only_writers_steer(on_forge):
    provider, host, pull = on_forge.provider, on_forge.host, on_forge.publish()
    assert (host.open_issue("writer", "Unlabelled"), provider.labelled_issues("devorch"))[1] == []
    numbers = [host.open_issue(author, "Do it", "devorch") for author in ("writer", "reader")]
    issues = provider.labelled_issues("devorch")
    assert [(issue.number, provider.can_write(issue.author)) for issue in issues] == [
        (numbers[0], True),
        (numbers[1], False),
    ]
    assert not any(map(provider.can_write, ["stranger", "nobody", "helper[bot]"]))

    host.review(pull.number, "writer", "Use dollars.")
    host.review(pull.number, "writer", "Use cents.", comments=[("a.txt", 1, "Round here.")])
    host.review(pull.number, "writer", "By the way.", state="COMMENTED")
    [review] = provider.change_requests(pull, [])
    assert review.text.startswith("Use cents.\n\nOn `a.txt:1`:\n")
    assert review.text.endswith("+fine\n\nRound here.")
    assert provider.change_requests(pull, [review.id]) == []
    host.review(pull.number, "writer", "Fine after all.", state="APPROVED")
    assert provider.change_requests(pull, []) == []

    for _ in range(2):
        provider.comment(pull, "Done.", "answer 1")
    assert [text[:5] for text in host.comments_on(pull.number)] == ["Done."]
    with pytest.raises(GitError, match="opened before the project used this repository"):
        provider.close(replace(pull, branch="feature/of-another-forge"))
    assert host.is_open(pull.number)


def test_gitea_tells_its_writers_from_teams_that_only_read(gitea, tmp_path):
    server, proposal = gitea.server, Proposal("gitea", gitea, tmp_path)
    teams = {}
    for member, access in {"viewer": "read", "colleague": "write"}.items():
        server.add_user(member)
        units = dict.fromkeys(["repo.code", "repo.pulls", "repo.issues"], access)
        team = server.call("POST", "orgs/acme/teams", name=f"{member}s", units_map=units)
        teams[member] = team["id"]
        server.call("PUT", f"teams/{team['id']}/members/{member}")
        gitea.call("PUT", f"teams/{member}s")

    def writers(provider):
        return [name for name in teams if provider.can_write(name)]

    assert writers(proposal.connect()) == []
    assert any(
        "colleagues" in lack.text
        for lack in proposal.provider.missing_permissions(with_issues=True)
    )
    pull, provider = proposal.publish(), proposal.connect()
    for member in teams:
        gitea.review(pull.number, member, "Change it.")
    reviews = {review.author: review.is_by_writer for review in provider.change_requests(pull, [])}
    # A review vouches for nothing but itself, since its author may have lost access by now.
    assert (reviews, writers(provider)) == ({"viewer": False, "colleague": True}, [])
    server.call("PUT", f"teams/{teams['colleague']}/members/bot")
    assert writers(proposal.connect()) == ["colleague"]

    narrow = proposal.connect(server.token("bot", "read:repository"))
    assert [lack.text[:21] for lack in narrow.missing_permissions(True) if lack.is_essential] == [
        "the scope write:repos",
        "the scope write:issue",
    ]


def test_gitea_gives_the_log_of_a_failed_job(gitea, tmp_path):
    # Gitea sends no link and no header to say that the third job is on a second page.
    runners = {"a": "none", "b": "none", "test": "linux", "y": "none", "z": "none"}
    jobs = ", ".join(
        f"{job}: {{runs-on: {on}, steps: [{{run: make}}]}}" for job, on in runners.items()
    )
    workflow = f"name: CI\non: pull_request\njobs: {{{jobs}}}\n"
    proposal = Proposal("gitea", gitea, tmp_path, {".gitea/workflows/ci.yml": workflow})
    pull = proposal.publish()
    gitea.run_job("failure", "Setting up\nassert 1 == 2\n::error::exit 1\nCleaning up")
    provider = proposal.provider
    [check] = wait_for(lambda: [c for c in provider.checks(pull.head) if c.state == "failed"])
    assert (check.name, check.job) == ("CI / test (pull_request)", "CI / test")
    owner = proposal.connect(gitea.server.root_token)
    assert owner.log_of(check, pull.head) == "Setting up\nassert 1 == 2\n::error::exit 1"
    assert provider.log_of(check, pull.head) == ""


def test_exactly_100_comments_are_read_once_each(on_forge):
    host, number = on_forge.host, on_forge.host.open_issue("writer", "A long talk")
    host.page_size = 100
    for n in range(100):
        host.say(number, "writer", str(n))
    assert [c.text for c in on_forge.provider.thread(number).comments] == [*map(str, range(100))]


def test_a_title_follows_its_task_until_a_person_changes_it(on_forge):
    provider, host, pull = on_forge.provider, on_forge.host, on_forge.publish()
    host.set_draft(pull.number, True)
    provider.publish(replace(pull, title="Second", earlier_title="Title"), "")
    assert (host.text_of(pull.number)[0], host.facts(pull.number)[2]) == ("Second", True)
    host.edit(pull.number, title="Mine")
    provider.publish(replace(pull, title="Third", earlier_title="Second"), "")
    assert host.text_of(pull.number)[0] == "Mine"
    assert provider.merge_settings("main").methods == {"merge", "squash", "rebase"}
