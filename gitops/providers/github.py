"""Pull requests on GitHub. Commits travel by git; only the API ever merges."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import requests
from github import Auth, Github, GithubException, UnknownObjectException
from github.PullRequest import PullRequest

from gitops.errors import BranchMoved, GitError, PushRejected
from gitops.providers import Published, Pull, PullStatus, TryLater
from gitops.workspace import Workspace

STATUS_CONTEXT = "devorch/proof"
LONGEST_BODY = 65_000


@dataclass(frozen=True)
class Review:
    id: int
    author: str
    text: str


@dataclass(frozen=True)
class Issue:
    number: int
    author: str
    title: str
    body: str
    labels: list[str]


class GitHubProvider:
    def __init__(
        self, workspace: Workspace, api_url: str, token: str, repo: str, merge_method: str
    ) -> None:
        client = Github(
            base_url=api_url.rstrip("/"),
            auth=Auth.Token(token),
            lazy=True,
            per_page=100,
            retry=None,  # the default repeats POSTs
            seconds_between_requests=None,
            seconds_between_writes=None,
        )
        self._repo = client.get_repo(repo)
        self._owner = repo.split("/")[0]
        self._workspace, self._merge_method = workspace, merge_method
        self._writers: dict[str, bool] = {}

    @contextmanager
    def _calling(self) -> Iterator[None]:
        self._workspace.git.before_call()
        try:
            yield
        except GithubException as error:
            headers = {name.lower(): value for name, value in (error.headers or {}).items()}
            if error.status in (403, 429) and "retry-after" in headers:
                raise TryLater(
                    "GitHub's rate limit was reached.", float(headers["retry-after"])
                ) from None
            if error.status in (403, 429) and headers.get("x-ratelimit-remaining") == "0":
                wait = float(headers.get("x-ratelimit-reset", 0)) - time.time()
                raise TryLater("GitHub's rate limit was reached.", max(wait, 1)) from None
            advice = " Check DEVORCH_GITHUB_TOKEN." if error.status in (401, 403, 404) else ""
            raise GitError(f"GitHub answered {error.status}: {_message(error)}{advice}") from None
        except requests.RequestException as error:
            raise GitError(f"GitHub cannot be reached: {error}") from None

    def check_access(self) -> None:
        with self._calling():
            if not self._repo.permissions.push:
                raise GitError("DEVORCH_GITHUB_TOKEN has no write access to the repository.")

    def publish(self, pull: Pull, proof: str) -> Published:
        text: dict[str, Any] = {"title": pull.title, "body": pull.body[:LONGEST_BODY]}
        with self._calling():
            if found := self._find(pull):
                found.edit(**text)
            else:
                found = self._create(pull, text)
            if proof:
                commit = self._repo.get_commit(pull.head)
                commit.create_status("success", description=proof[:140], context=STATUS_CONTEXT)
            return Published(found.number, found.html_url)

    def _find(self, pull: Pull) -> PullRequest | None:
        matches = self._repo.get_pulls(state="open", head=f"{self._owner}:{pull.branch}")
        return next(iter(matches), None)

    def _create(self, pull: Pull, text: dict[str, Any]) -> PullRequest:
        try:
            return self._repo.create_pull(base=pull.target, head=pull.branch, **text)
        except (GithubException, requests.RequestException):
            # After a 422 or a timeout, the pull request may have been created all the same.
            if found := self._find(pull):
                return found
            raise

    def _get(self, pull: Pull) -> PullRequest:
        if pull.number is None:
            raise GitError(
                "This PR was opened before the project used GitHub. Close and unblock it."
            )
        return self._repo.get_pull(pull.number)

    def inspect(self, pull: Pull) -> PullStatus:
        with self._calling():
            found = self._get(pull)
            if found.merged:
                return PullStatus("merged", found.head.sha, found.base.ref, found.merge_commit_sha)
            if found.state == "closed":
                return PullStatus("closed", found.head.sha, found.base.ref)
        # From git, because the API can show the old head for a while after a push.
        head = self._workspace.remote.branches().tip(pull.branch)
        return PullStatus("open", self._workspace.fetch(pull.branch, head), found.base.ref)

    def merge(self, pull: Pull, tested: str, onto: str = "") -> str:
        with self._calling():
            found = self._get(pull)
            # GitHub lets an administrator's token bypass branch protection, so check it here.
            if found.mergeable is None or found.mergeable_state == "blocked":
                if failed := self._failed_checks(pull.head):
                    raise PushRejected(f"Checks failed on GitHub: {', '.join(failed)}.")
                raise TryLater("It waits for GitHub's required checks or reviews.")
            # The API pins the head but not the target, so see that it is still what was tested.
            tip = self._workspace.remote.branches().tip(pull.target)
            if (found.base.ref, tip) != (pull.target, self._workspace.resolve(f"{tested}^1")):
                raise BranchMoved(f"{pull.target} moved while the merge was being tested.")
            try:
                return found.merge(sha=pull.head, merge_method=self._merge_method).sha
            except GithubException as error:
                if error.status == 409:
                    raise BranchMoved(f"{pull.branch} has moved.") from None
                if error.status == 405:
                    raise PushRejected(f"GitHub will not merge it: {_message(error)}") from None
                raise

    def _failed_checks(self, sha: str) -> list[str]:
        """The failed checks. Empty while any still runs, since the failed ones may be optional."""
        commit = self._repo.get_commit(sha)
        results = {s.context: s.state for s in commit.get_combined_status().statuses}
        results |= {run.name: run.conclusion or "pending" for run in commit.get_check_runs()}
        if "pending" in results.values():
            return []
        return [
            name for name, result in results.items() if result in ("failure", "error", "timed_out")
        ]

    def close(self, pull: Pull) -> None:
        with self._calling():
            if (found := self._get(pull)).state == "open":
                found.edit(state="closed")

    def open_pulls(self) -> dict[int, PullStatus]:
        with self._calling():
            listed = self._repo.get_pulls(state="open")
            return {p.number: PullStatus("open", p.head.sha, p.base.ref) for p in listed}

    def change_requests(self, pull: Pull, seen: list[int]) -> list[Review]:
        """New reviews by people that request changes, each with its comments on lines."""
        with self._calling():
            found, reviews = self._get(pull), []
            for review in found.get_reviews():
                if review.state == "CHANGES_REQUESTED" and review.id not in seen and review.user:
                    comments = found.get_single_review_comments(review.id)
                    lines = [
                        review.body,
                        *(f"On {c.path}:\n{c.diff_hunk}\n{c.body}" for c in comments),
                    ]
                    reviews.append(
                        Review(review.id, review.user.login, "\n\n".join(filter(None, lines)))
                    )
            return reviews

    def labelled_issues(self, label: str) -> list[Issue]:
        with self._calling():
            listed = self._repo.get_issues(state="open", labels=[label], direction="asc")
            return [
                Issue(i.number, i.user.login, i.title, i.body or "", [x.name for x in i.labels])
                for i in listed
                if "/pull/" not in i.html_url  # reading `pull_request` would cost a call for each
            ]

    def can_write(self, login: str) -> bool:
        """Whether this is a person with write access. Nobody else may steer an agent."""
        if login not in self._writers and not login.endswith("[bot]"):
            with self._calling():
                try:
                    permission = self._repo.get_collaborator_permission(login)
                except UnknownObjectException:
                    permission = "none"
            self._writers[login] = permission in ("admin", "write")
        return self._writers.get(login, False)


def _message(error: GithubException) -> str:
    data = error.data if isinstance(error.data, dict) else {}
    details = (str(e.get("message", "")) for e in data.get("errors", []) if isinstance(e, dict))
    return " ".join([str(data.get("message", "")), *details])[:500].strip()
