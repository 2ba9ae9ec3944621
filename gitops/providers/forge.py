"""The base class of GitHub and Gitea. Commits are pushed with git, and merged through the API."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import quote

from gitops.errors import BranchMoved, GitError, PushRejected
from gitops.history import only_merges_target
from gitops.providers import (
    AccessDenied,
    Check,
    ChecksFailed,
    CheckState,
    Published,
    Pull,
    PullStatus,
    TryLater,
    descriptions,
)
from gitops.providers.conversations import Conversations, Json
from gitops.providers.job_logs import trim_log
from gitops.providers.rest import ForgeError, ForgeForbidden, RestApi
from gitops.workspace import Workspace

STATUS_CONTEXT = "devorch/proof"
SAME_MOMENT = timedelta(seconds=2)  # deleting one branch closes several PRs, in any order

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


@dataclass(frozen=True)
class MergeSettings:
    """How a repository is set up for merging."""

    methods: set[str] | None
    """The merge methods that it allows, or None if the token may not see them."""
    deletes_branches: bool


class Forge(Conversations):
    """A provider that uses a forge. Create one for each step: it caches users' write access."""

    METHODS: dict[str, str]  # for each merge method, the repository's field that allows it
    DELETES_BRANCHES: str  # the repository's field for deleting a merged PR's branch

    def __init__(self, workspace: Workspace, api: RestApi, merge_method: str) -> None:
        super().__init__(api)
        self._workspace, self._merge_method = workspace, merge_method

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
            self._revise(pull, found, base)
        else:
            found = self._create(pull, base)
        warning = self._post_status(pull.head, proof) if proof else ""
        return Published(found["number"], found["html_url"], warning)

    def _revise(self, pull: Pull, found: Json, base: str) -> None:
        """Update an open PR. Send only what changes, since an edit can start its CI again."""
        mark, is_draft = descriptions.draft_state(pull, found)
        present = {
            "title": self._title_of(found),
            "body": found.get("body"),
            "base": found["base"]["ref"],
        }
        wanted = self._text_for(pull, found, mark) | {"base": base}
        self._edit(found, dict(wanted.items() - present.items()), is_draft)

    def _text_for(self, pull: Pull, found: Json, mark: str) -> dict[str, str]:
        title = self._title_of(found)
        return {
            "title": pull.title if title == pull.earlier_title else title,
            "body": descriptions.body_of(pull, mark, found.get("body") or ""),
        }

    def _title_of(self, found: Json) -> str:
        """Return a PR's title, without any draft mark."""
        return str(found["title"])

    def _create(self, pull: Pull, base: str) -> Json:
        """Open a PR, with what people wrote on the branch's last one if that was not merged."""
        last = pull.earlier_number and self._api.get_if_allowed(f"pulls/{pull.earlier_number}")
        if not last or last["merged"] or self._branch_of(last) != pull.branch:
            last = {"title": pull.title}
        mark, is_draft = descriptions.draft_state(pull, last)
        fields = self._text_for(pull, last, mark) | {"head": pull.branch}
        draft = self._as_draft(fields["title"]) if is_draft else {}
        try:
            return dict(self._api.send("POST", "pulls", fields | draft | {"base": base}))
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
        for number in (found["number"] for found in listed if descriptions.was_lifted(found)):
            if descriptions.was_lifted(fresh := self._api.get(f"pulls/{number}")):
                body = fresh["body"].replace(descriptions.OURS, descriptions.LIFTED)
                self._api.send("PATCH", f"pulls/{number}", {"body": body})
        return {
            found["number"]: PullStatus("open", found["head"]["sha"], found["base"]["ref"])
            for found in listed
        }

    def _list_open(self) -> list[Json]:
        listed = [dict(found) for found in self._api.pages("pulls", state="open")]
        self._listed.update((found["number"], found) for found in listed)
        return listed

    def head_of(self, pull: Pull) -> str:
        return str((self._listed.get(pull.number) or self._get(pull))["head"]["sha"])

    def is_a_persons_draft(self, pull: Pull) -> bool:
        return descriptions.is_a_persons_draft(self._listed.get(pull.number) or self._get(pull))

    def close(self, pull: Pull) -> str | None:
        found = self._get(pull)
        if found["state"] == "open":
            self._api.send("PATCH", f"pulls/{pull.number}", {"state": "closed"})
        has_landed = found["merged"] and found["base"]["ref"] != pull.opened_against
        return (found["merge_commit_sha"] or "") if has_landed else None

    # Merging

    def merge_settings(self, branch: str) -> MergeSettings:
        found = self._api.get("")
        allowed = {method for method, field in self.METHODS.items() if found.get(field)}
        return MergeSettings(allowed or None, bool(found.get(self.DELETES_BRANCHES)))

    def merge(self, pull: Pull, tested: str, onto: str = "", trailer: str = "") -> str:
        """Merge as `Provider.merge` does. A `trailer` ends the message of the forge's commit."""
        found = self._get(pull)
        if found.get("draft"):
            raise PushRejected(
                f"It is a draft on {self.name}. Mark it as ready, and approve again."
            )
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
            return self._merge(pull, found, trailer)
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
    def _merge(self, pull: Pull, found: Json, trailer: str) -> str: ...

    @abstractmethod
    def update(self, pull: Pull) -> None:
        """Ask the server to merge the target into the branch. It may finish after this returns."""

    def is_enqueued(self, pull: Pull) -> bool:
        """Return whether the PR is in the server's own merge queue."""
        return False

    def dequeue(self, pull: Pull) -> None:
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
