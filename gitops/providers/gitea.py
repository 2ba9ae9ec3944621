"""Pull requests on Gitea, and on Forgejo, which shares its API."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from propcache import cached_property

from gitops.errors import PushRejected
from gitops.providers import Behind, Blocker, Check, CheckState, Issue, Pull, TryLater
from gitops.providers.conversations import WRITE, Json, login_of
from gitops.providers.forge import STATES, Forge, MissingPermission
from gitops.providers.rest import (
    Cache,
    ForgeError,
    ForgeForbidden,
    ForgeServer,
    RestApi,
    with_token,
)
from gitops.workspace import Workspace

EVENT = re.compile(r" \((push|pull_request\w*)\)$")  # Actions adds this to a job's name
DRAFT = re.compile(r"^(WIP:|\[WIP\])\s*", re.IGNORECASE)  # a draft is a PR whose title starts so
WORTH_WAITING = (
    "try again later",
    "status check",
    "approvals",
    "requested changes",
    "official review requests",
)


class GiteaProvider(Forge):
    ASKS_FOR_CHANGES = "REQUEST_CHANGES"
    METHODS = {
        "merge": "allow_merge_commits",
        "squash": "allow_squash_merge",
        "rebase": "allow_rebase",
    }
    DELETES_BRANCHES = "default_delete_branch_after_merge"

    def __init__(
        self,
        workspace: Workspace,
        url: str,
        token: str | Callable[[], str],
        repo: str,
        merge_method: str,
        cache: Cache | None = None,
    ) -> None:
        server = ForgeServer(
            "Gitea", f"{url.rstrip('/')}/api/v1", "Check DEVORCH_GITEA_TOKEN.", page_size="limit"
        )
        api = RestApi(server, repo, with_token(token), workspace.git.before_call, cache)
        super().__init__(workspace, api, merge_method)

    def missing_permissions(self, with_issues: bool) -> Iterator[MissingPermission]:
        if self._is_denied("POST", "pulls", {}):
            yield MissingPermission("the scope write:repository")
        if self._is_denied("GET", "issues?limit=1"):
            text = "the scope write:issue, to read issues and comments and to answer them"
            yield MissingPermission(text, with_issues)
        elif self._is_denied("POST", "issues", {}):
            text = "the scope write:issue, so no status, question or answer is posted"
            yield MissingPermission(text, False)
            if not self.account:
                text = "the scope read:user, so a mention on an issue is not noticed"
                yield MissingPermission(text, False)
        if self._is_denied("GET", "actions/runs?limit=1"):
            yield MissingPermission(
                "the owner's rights, so an agent gets no log of a failed Actions job", False
            )
        hidden = (t for t in self._teams if _writes(t) and self._members(t) is None)
        if with_issues and self._has_reading_teams and (names := [t["name"] for t in hidden]):
            text = (
                f"a view of the teams {', '.join(names)}, whose members' issues may be passed over"
            )
            yield MissingPermission(
                f"{text}. Add the account to them, and the scope read:organization", False
            )

    def _find(self, pull: Pull) -> Json | None:
        own = (p for p in self._list_open() if p["head"]["repo_id"] == p["base"]["repo_id"])
        return next((found for found in own if self._branch_of(found) == pull.branch), None)

    def _as_draft(self, title: str) -> Json:
        return {"title": f"WIP: {title}"}

    def _title_of(self, found: Json) -> str:
        return DRAFT.sub("", found["title"], count=1)

    def _edit(self, found: Json, fields: Json, is_draft: bool) -> None:
        title, prefix = fields.get("title", self._title_of(found)), DRAFT.match(found["title"])
        if is_draft != bool(found.get("draft")):
            fields |= self._as_draft(title) if is_draft else {"title": title}
        elif prefix and "title" in fields:
            fields["title"] = prefix[0] + title
        if fields:
            self._api.send("PATCH", f"pulls/{found['number']}", fields)

    def _branch_of(self, found: Json) -> str:
        return str(found["head"]["label"])  # `ref` changes once the branch is deleted

    def _required(self, found: Json, checks: list[Check]) -> list[Check]:
        branch = self._branch(found["base"]["ref"])
        if not branch.get("enable_status_check"):
            return []
        patterns = branch["status_check_contexts"] or ["*"]
        return [check for check in checks if any(fnmatchcase(check.name, p) for p in patterns)]

    def _merge(self, pull: Pull, found: Json, trailer: str) -> str:
        """Merge the PR. Never send `force_merge`, which lets an admin bypass branch protection."""
        order = {"Do": self._method_for(pull), "head_commit_id": pull.head}
        order |= {"MergeMessageField": trailer} if trailer else {}
        try:
            self._api.send("POST", f"pulls/{pull.number}/merge", order)
        except ForgeError as error:
            detail = error.detail.lower()
            if error.status == 405 and "behind" in detail:
                raise Behind(f"It is behind {pull.target}.") from None
            if error.status == 405 and any(words in detail for words in WORTH_WAITING):
                raise TryLater(f"It waits for Gitea, which says: {error.detail}") from None
            raise
        return str(self._get(pull)["merge_commit_sha"])

    def update(self, pull: Pull) -> None:
        try:
            self._api.send("POST", f"pulls/{pull.number}/update?style=merge")
        except ForgeError as error:
            if error.status in (403, 409):
                raise PushRejected(f"Gitea will not update {pull.branch}. {error}") from None
            raise

    def checks(self, commit: str) -> list[Check]:
        return [
            Check(
                status["context"],
                _state(status),
                status["description"],
                status["target_url"],
                job_name=EVENT.sub("", status["context"]),
            )
            for status in self._statuses(commit)
        ]

    def _job_of(self, check: Check, commit: str) -> int | None:
        """Find a check's Actions job by its URL, which is the only link between the two."""
        page = urlsplit(check.url).path
        if "/actions/runs/" not in page:
            return None
        for run in self._api.pages("actions/runs", "workflow_runs", head_sha=commit):
            for job in self._api.pages(f"actions/runs/{run['id']}/jobs", "jobs"):
                if urlsplit(job["html_url"]).path == page:
                    return int(job["id"])
        return None

    def _is_by_writer(self, review: Json) -> bool:
        """Gitea marks a writer's review as official, which helps where it hides the teams."""
        is_vouched_for = review["official"] and login_of(review).lower() in self._assignees
        return is_vouched_for or super()._is_by_writer(review)

    def blockers(self, issue: Issue) -> list[Blocker]:
        try:
            found = list(self._api.pages(f"issues/{issue.number}/dependencies", until_empty=True))
        except ForgeError as error:
            if error.status == 404:  # the repository has dependencies switched off
                return []
            raise
        here = self._api.get("")["id"] if found else None
        return [
            Blocker(b["number"] if _repository_of(b) == here else None, b["state"] == "open")
            for b in found
        ]

    @property
    def other_editors(self) -> list[str]:
        def edits(team: Json) -> bool:
            return _writes(team, "repo.issues") or _writes(team, "repo.pulls")

        return [team["name"] for team in self._teams if edits(team) and not _writes(team)]

    def _line_of(self, comment: Json) -> int | None:
        return int(comment["position"] or comment["original_position"]) or None

    def _has_write_access(self, login: str) -> bool:
        """Return whether a user can write, directly or through a team.

        Only an administrator may ask for a user's permission, and the answer omits teams. Anyone
        may list the assignees, but those include the members of read-only teams.
        """
        with suppress(ForgeForbidden):
            if super()._has_write_access(login):
                return True
        if login.lower() not in self._assignees:
            return False
        if not self._has_reading_teams:
            return True
        members = (
            name for team in self._teams if _writes(team) for name in self._members(team) or []
        )
        return login.lower() in map(str.lower, members)

    @cached_property
    def _assignees(self) -> set[str]:
        return {user["login"].lower() for user in self._api.get("assignees")}

    @cached_property
    def _teams(self) -> list[Json]:
        try:
            return list(self._api.get("teams"))
        except ForgeError as error:
            if error.status == 405:  # a user's repository, and not an organization's
                return []
            raise

    @property
    def _has_reading_teams(self) -> bool:
        return not all(map(_writes, self._teams))

    def _members(self, team: Json) -> list[str] | None:
        """Return a team's members, or None if the token may not see them."""
        try:
            return [user["login"] for user in self._api.pages(f"/teams/{team['id']}/members")]
        except ForgeError as error:
            if error.status in (403, 404):
                return None
            raise


def _repository_of(issue: Json) -> int | None:
    return (issue.get("repository") or {}).get("id")


def _writes(team: Json, unit: str = "repo.code") -> bool:
    return (team["units_map"] or {}).get(unit, team["permission"]) in WRITE


def _state(status: Json) -> CheckState:
    was_cancelled = status["description"] == "Has been cancelled"  # Actions calls that a failure
    return "pending" if was_cancelled else STATES.get(status["status"], "pending")
