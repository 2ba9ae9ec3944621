"""The base class of GitHub and Gitea. Commits are pushed with git, and merged through the API."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote

from gitops.comments import LineComment, with_comments
from gitops.errors import BranchMoved, GitError, PushRejected
from gitops.history import only_merges_target
from gitops.inert import inert
from gitops.providers import (
    AccessDenied,
    Check,
    ChecksFailed,
    CheckState,
    ForgeReview,
    Issue,
    Published,
    Pull,
    PullStatus,
    TryLater,
    drafts,
)
from gitops.providers.job_logs import trim_log
from gitops.providers.rest import ForgeError, ForgeForbidden, RestApi
from gitops.workspace import Workspace

STATUS_CONTEXT = "devorch/proof"
SAME_MOMENT = timedelta(seconds=2)  # deleting one branch closes several PRs, in any order
WRITE = ("write", "admin", "owner")  # the permissions that allow a push
Json = dict[str, Any]

# Any other state counts as pending. A cancelled job, say, is not the code's fault and may rerun.
STATES: dict[str, CheckState] = {
    **dict.fromkeys(("success", "neutral", "skipped", "warning"), "passed"),
    **dict.fromkeys(("failure", "error", "timed_out"), "failed"),
}


@dataclass(frozen=True)
class MissingPermission:
    """A permission that the forge token lacks. Without an essential one, devorch cannot work."""

    text: str
    is_essential: bool = True


class Forge(ABC):
    """A provider that uses a forge. Create one for each step: it caches users' write access."""

    ASKS_FOR_CHANGES: str  # the forge's name for the state of a review that requests changes

    def __init__(self, workspace: Workspace, api: RestApi, merge_method: str) -> None:
        self.name = api.server.name
        self._workspace, self._api, self._merge_method = workspace, api, merge_method
        self._writers: dict[str, bool] = {}

    # The token

    def check_access(self) -> None:
        if not self._api.send("GET", "").get("permissions", {}).get("push"):
            raise AccessDenied(f"The token cannot write to the repository. {self._advice}")

    @abstractmethod
    def missing_permissions(self, with_issues: bool) -> Iterator[MissingPermission]:
        """Yield the permissions that the token lacks, probing with requests that change nothing."""

    @property
    def _advice(self) -> str:
        return self._api.server.advice

    def _is_denied(self, method: str, path: str, body: Json | None = None) -> bool:
        """Send a request, and return whether the forge answers 403. Its body need not be valid."""
        try:
            self._api.send(method, path, body)
        except ForgeError as error:
            if error.status >= 500:
                raise
            return error.status == 403
        return False

    # Pull requests

    def publish(self, pull: Pull, proof: str) -> Published:
        is_there = (
            pull.opened_against and pull.opened_against in self._workspace.remote.listing().heads
        )
        base = pull.opened_against if is_there else pull.target
        if found := self._find(pull):
            mark, is_draft = drafts.state_for(pull, found)
            new_base = {} if found["base"]["ref"] == base else {"base": base}
            self._edit(
                found,
                {"title": pull.title, "body": drafts.body_of(pull, mark)} | new_base,
                is_draft,
            )
        else:
            found = self._create(pull, base)
        warning = self._post_status(pull.head, proof) if proof else ""
        return Published(found["number"], found["html_url"], warning)

    def _create(self, pull: Pull, base: str) -> Any:
        fields = {
            "title": pull.title,
            "body": drafts.body_of(pull, drafts.OURS),
            "head": pull.branch,
        }
        draft = self._as_draft(pull.title) if pull.parents else {}
        try:
            return self._api.send("POST", "pulls", fields | draft | {"base": base})
        except GitError:
            # After an error or a timeout, the pull request may still have been created.
            if found := self._find(pull):
                return found
            raise

    @abstractmethod
    def _as_draft(self, title: str) -> Json:
        """Return the fields that make a new PR a draft."""

    @abstractmethod
    def _edit(self, found: Json, fields: Json, is_draft: bool) -> None:
        """Edit a PR, and make it a draft or not. Our draft must never be left without its mark."""

    def retarget(self, number: int, branch: str) -> None:
        self._api.send("PATCH", f"pulls/{number}", {"base": branch})

    @abstractmethod
    def _find(self, pull: Pull) -> Json | None:
        """Return the open PR of this branch, ignoring a fork's branch of the same name."""

    @abstractmethod
    def _branch_of(self, found: Json) -> str: ...

    def _get(self, pull: Pull) -> Json:
        found: Json | None = self._api.get(f"pulls/{pull.number}") if pull.number else None
        # A number from another forge, or another repository, would name an unrelated PR here.
        if not (found and self._branch_of(found) == pull.branch):
            raise GitError(
                f"This PR was opened before the project used this repository on {self.name}. "
                "Close and unblock it."
            )
        return found

    def inspect(self, pull: Pull) -> PullStatus:
        found = self._get(pull)
        head, target = found["head"]["sha"], found["base"]["ref"]
        if found["merged"]:
            self._fetch_head(pull, head)
            commit, person = found["merge_commit_sha"] or "", found.get("merged_by") or {}
            return PullStatus("merged", head, target, commit, merged_by=person.get("login", ""))
        workspace, branches = self._workspace, self._workspace.remote.branches()
        is_lost = bool(pull.opened_against) and pull.opened_against not in branches.heads
        if found["state"] == "closed":
            is_lost &= target == pull.opened_against and pull.branch in branches.heads
            is_lost = is_lost and not self._was_closed_before_its_parent(pull, found)
            return PullStatus("closed", head, target, lost_its_base=is_lost)
        # From git, because the API can show the old head for a while after a push.
        head = workspace.fetch(pull.branch, branches.tip(pull.branch))
        is_update = head != pull.head and only_merges_target(
            workspace, head, pull.head, workspace.fetch(target, branches.tip(target))
        )
        return PullStatus("open", head, target, is_update=is_update, lost_its_base=is_lost)

    def _fetch_head(self, pull: Pull, head: str) -> None:
        """Fetch a merged PR's last head, if it is new. The forge keeps it after its branch goes."""
        if not self._workspace.has_commit(head):
            ref = f"pull/{pull.number}/head"
            with self._workspace.locked(), suppress(GitError):
                self._workspace.remote.fetch(f"+refs/{ref}:refs/devorch/{ref}")

    def _was_closed_before_its_parent(self, pull: Pull, found: Json) -> bool:
        parent = self._api.get(f"pulls/{pull.against_number}") if pull.against_number else {}
        if not (found.get("closed_at") and parent.get("closed_at")):
            return False
        own, parents = (datetime.fromisoformat(each["closed_at"]) for each in (found, parent))
        return parents - own > SAME_MOMENT

    def open_pulls(self) -> dict[int, PullStatus]:
        """Return the open PRs by number. Note on each if a person has lifted our draft mark."""
        listed = self._list_open()
        for number in (found["number"] for found in listed if drafts.was_lifted(found)):
            if drafts.was_lifted(fresh := self._api.get(f"pulls/{number}")):
                body = fresh["body"].replace(drafts.OURS, drafts.LIFTED)
                self._api.send("PATCH", f"pulls/{number}", {"body": body})
        return {
            found["number"]: PullStatus("open", found["head"]["sha"], found["base"]["ref"])
            for found in listed
        }

    def _list_open(self) -> list[Json]:
        return list(self._api.pages("pulls", state="open"))

    def close(self, pull: Pull) -> str | None:
        found = self._get(pull)
        if found["state"] == "open":
            self._api.send("PATCH", f"pulls/{pull.number}", {"state": "closed"})
        has_landed = found["merged"] and found["base"]["ref"] != pull.opened_against
        return (found["merge_commit_sha"] or "") if has_landed else None

    def comment(self, pull: Pull, text: str, key: str) -> None:
        """Comment on the PR, unless a comment with the same `key` is already there."""
        path, mark = f"issues/{pull.number}/comments", f"<!-- devorch {key} -->"
        if not any(comment["body"].endswith(mark) for comment in self._api.pages(path)):
            self._api.send("POST", path, {"body": f"{inert(text)}\n\n{mark}"})

    # Merging

    def merge(self, pull: Pull, tested: str, onto: str = "") -> str:
        found = self._get(pull)
        # An administrator's token may bypass branch protection, so enforce that here.
        checks = self.checks(pull.head)
        required = self._required(found, checks)
        if failed := [check.name for check in required if check.state == "failed"]:
            raise ChecksFailed(f"Required checks failed on {self.name}: {', '.join(failed)}.")
        # The API pins the head but not the target, so check that the target is as tested.
        branches = self._workspace.remote.branches()
        now = (found["base"]["ref"], branches.tip(pull.target))
        if now != (pull.target, self._workspace.resolve(f"{tested}^1")):
            raise BranchMoved(f"{pull.target} moved while the merge was being tested.")
        if branches.tip(pull.branch) != pull.head:
            raise BranchMoved(f"{pull.branch} has moved.")
        if pending := [check.name for check in required if check.state == "pending"]:
            raise TryLater(f"It waits for {self.name}'s required checks: {', '.join(pending)}.")
        try:
            return self._merge(pull, found)
        except ForgeError as error:
            if error.status == 409:
                raise BranchMoved(f"{pull.branch} has moved. {error.detail}") from None
            if error.status in (403, 405):
                raise PushRejected(f"{self.name} will not merge it: {error.detail}") from None
            raise

    def _method_for(self, pull: Pull) -> str:
        return "merge" if pull.keeps_commits else self._merge_method

    @abstractmethod
    def _required(self, found: Json, checks: list[Check]) -> list[Check]: ...

    @abstractmethod
    def _merge(self, pull: Pull, found: Json) -> str: ...

    @abstractmethod
    def update(self, pull: Pull) -> None:
        """Ask the server to merge the target into the branch. It may finish after this returns."""

    def is_enqueued(self, pull: Pull) -> bool:
        """Return whether the PR is in the server's own merge queue."""
        return False

    def dequeue(self, pull: Pull) -> None:  # noqa: B027
        """Remove the PR from the server's merge queue, if it is there."""

    # Checks

    @abstractmethod
    def checks(self, commit: str) -> list[Check]:
        """Return the latest result of each check on a commit."""

    def checks_of_tip(self, branch: str) -> list[Check]:
        return self.checks(self._workspace.remote.branches().tip(branch))

    def log_of(self, check: Check, commit: str) -> str:
        """Return the end of a check's log, or "" if there is none that the token may read."""
        try:
            if job := self._job_of(check, commit):
                return trim_log(self._api.tail(f"actions/jobs/{job}/logs"))
        except GitError as error:  # the log may have expired, but the failure is still reported
            if not isinstance(error, ForgeForbidden):
                return f"(The log could not be read. {error})"
        return ""

    @abstractmethod
    def _job_of(self, check: Check, commit: str) -> int | None: ...

    def post_proof_status(self, pull: Pull, proof: str) -> str:
        """Post the proof as a commit status, unless already posted. Return a warning on failure."""
        is_there = any(check.name == STATUS_CONTEXT for check in self.checks(pull.head))
        return "" if is_there else self._post_status(pull.head, proof)

    def _post_status(self, commit: str, proof: str) -> str:
        status = {"state": "success", "context": STATUS_CONTEXT, "description": proof[:140]}
        try:
            self._api.send("POST", f"statuses/{commit}", status)
        except GitError as error:
            return f"The status {STATUS_CONTEXT} could not be posted. {error}"
        return ""

    def _statuses(self, commit: str) -> Iterator[Json]:
        with suppress(ForgeForbidden):  # the server still enforces them
            yield from self._api.pages(f"commits/{commit}/status", "statuses")

    def _branch(self, name: str) -> Json:
        return self._api.get_if_allowed(f"branches/{quote(name)}") or {}

    # Reviews and issues

    def change_requests(self, pull: Pull, seen: list[int]) -> list[ForgeReview]:
        """Return each reviewer's latest verdict, if it requests changes and is not in `seen`."""
        verdicts = (self.ASKS_FOR_CHANGES, "APPROVED", "DISMISSED")
        reviews = [r for r in self._reviews(pull) if r["user"] and r["state"] in verdicts]
        reviews.sort(key=lambda review: (review.get("submitted_at") or "", review["id"]))
        latest = {review["user"]["login"]: review for review in reviews}
        sent = {review["user"]["login"] for review in reviews if review["id"] in seen}
        return [
            ForgeReview(review["id"], author, self._text_of(pull, review), replaces=author in sent)
            for author, review in latest.items()
            if review["state"] == self.ASKS_FOR_CHANGES
            and not (review["id"] in seen or review.get("dismissed"))
        ]

    def _reviews(self, pull: Pull) -> list[Json]:
        return list(self._api.pages(f"pulls/{pull.number}/reviews"))

    def _text_of(self, pull: Pull, review: Json) -> str:
        listed = self._api.pages(f"pulls/{pull.number}/reviews/{review['id']}/comments")
        comments = [
            LineComment(found["path"], self._line_of(found), found["body"], found["diff_hunk"])
            for found in listed
            # Anyone's reply to a comment can be listed under the review too.
            if (found.get("user") or review["user"])["login"] == review["user"]["login"]
        ]
        return with_comments(review["body"] or "", comments)

    @abstractmethod
    def _line_of(self, comment: Json) -> int | None: ...

    def labelled_issues(self, label: str) -> list[Issue]:
        """Return the open issues that have this label, oldest first."""
        issues = [
            Issue(
                found["number"],
                (found["user"] or {}).get("login", ""),
                found["title"],
                found["body"] or "",
                [each["name"] for each in found["labels"]],
            )
            for found in self._api.pages("issues", state="open", labels=label)
            if not (found.get("pull_request") or "/pull/" in found["html_url"])
        ]
        # Asked for a label that does not exist, Gitea lists every issue.
        labelled = (issue for issue in issues if label.lower() in map(str.lower, issue.labels))
        return sorted(labelled, key=lambda issue: issue.number)

    def can_write(self, login: str) -> bool:
        """Return whether this is a person with write access. Nobody else may instruct an agent."""
        if login not in self._writers:
            is_person = bool(login) and not login.endswith("[bot]")
            self._writers[login] = is_person and self._has_write_access(login)
        return self._writers[login]

    def _has_write_access(self, login: str) -> bool:
        try:
            found = self._api.get(f"collaborators/{quote(login, safe='')}/permission")
        except ForgeError as error:
            if error.status == 404:
                return False
            raise  # also if the token may not ask, since False would discard a review
        return found["permission"] in WRITE
