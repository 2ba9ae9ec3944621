"""Pull requests on GitHub."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any
from urllib.parse import quote

from propcache import cached_property

from gitops.errors import GitError, PushRejected
from gitops.patches import parse_patch
from gitops.providers import Behind, Blocker, Check, Enqueued, Issue, Pull, RateLimited, TryLater
from gitops.providers.conversations import Json, login_of
from gitops.providers.forge import STATES, Forge, MergeSettings, MissingPermission
from gitops.providers.github_app import HEADERS, AppToken
from gitops.providers.rest import (
    DEFAULT_WAIT,
    Cache,
    ForgeError,
    ForgeForbidden,
    ForgeServer,
    RestApi,
    with_token,
)
from gitops.workspace import Workspace

NO_COMMIT = "0" * 40
LONGEST_MESSAGE = 50_000
SETTLED_SECONDS = 120  # after this long, no further change can have the same `updated_at`
ENQUEUE = """mutation($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId }
}"""
DEQUEUE = "mutation($id: ID!) { dequeuePullRequest(input: {id: $id}) { clientMutationId } }"
TO_DRAFT = """mutation($id: ID!) {
  convertPullRequestToDraft(input: {pullRequestId: $id}) { clientMutationId }
}"""
TO_READY = """mutation($id: ID!) {
  markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId }
}"""
IS_ENQUEUED = "query($id: ID!) { node(id: $id) { ... on PullRequest { isInMergeQueue } } }"


class GitHubProvider(Forge):
    ASKS_FOR_CHANGES = "CHANGES_REQUESTED"
    METHODS = {
        "merge": "allow_merge_commit",
        "squash": "allow_squash_merge",
        "rebase": "allow_rebase_merge",
    }
    DELETES_BRANCHES = "delete_branch_on_merge"

    def __init__(
        self,
        workspace: Workspace,
        api_url: str,
        token: str | Callable[[], str],
        repo: str,
        merge_method: str,
        cache: Cache | None = None,
    ) -> None:
        self._app = token if isinstance(token, AppToken) else None
        advice = "Check the App's permissions." if self._app else "Check DEVORCH_GITHUB_TOKEN."
        server = ForgeServer("GitHub", api_url.rstrip("/"), advice, HEADERS)
        api = RestApi(server, repo, with_token(token), workspace.git.before_call, cache)
        super().__init__(workspace, api, merge_method)
        self._owner = repo.split("/")[0]

    @cached_property
    def account(self) -> str:
        return (
            self._app.account
            if self._app
            else login_of({"user": self._api.get_if_allowed("/user")})
        )

    def check_access(self) -> None:
        if self._app:  # an App has no role in the repository
            self._api.send("GET", "")
        else:
            super().check_access()

    def missing_permissions(self, with_issues: bool) -> Iterator[MissingPermission]:
        """Probe each permission, since GitHub reports only the account's role, not the token's."""
        branch = self._api.get("").get("default_branch", "main")
        if self._is_denied("POST", "git/refs", {"ref": f"refs/heads/{branch}", "sha": NO_COMMIT}):
            yield MissingPermission('"Contents: write"')
        if self._is_denied("POST", "pulls", {"title": "", "head": branch, "base": branch}):
            yield MissingPermission('"Pull requests: write"')
        if with_issues and self._is_denied("GET", "issues?per_page=1"):
            yield MissingPermission('"Issues: read"')
        elif with_issues and self._is_denied("POST", "issues", {"title": ""}):
            text = '"Issues: write", so no status, block or question is posted on an issue'
            yield MissingPermission(text, False)
        if self._is_denied("POST", f"statuses/{NO_COMMIT}", {"state": "pending"}):
            yield MissingPermission(
                '"Commit statuses: write", so the proof is not shown as a status', False
            )
        if self._is_denied("GET", "actions/runs?per_page=1"):
            yield MissingPermission(
                '"Actions: read", so an agent gets no log of a failed job', False
            )
        if self._is_denied("GET", f"commits/{quote(branch, safe='')}/check-runs?per_page=1"):
            yield MissingPermission(
                "the Checks API, so only statuses and Actions jobs are seen", False
            )

    def _find(self, pull: Pull) -> Json | None:
        head = f"{self._owner}:{pull.branch}"
        return next(self._api.pages("pulls", state="open", head=head), None)

    def _as_draft(self, title: str) -> Json:
        return {"draft": True}

    def _edit(self, found: Json, fields: Json, is_draft: bool) -> None:
        if found.get("draft") and not is_draft:
            self._graphql(TO_READY, id=found["node_id"])
        if fields:
            self._api.send("PATCH", f"pulls/{found['number']}", fields)
        if is_draft and not found.get("draft"):
            self._graphql(TO_DRAFT, id=found["node_id"])

    def _branch_of(self, found: Json) -> str:
        return str(found["head"]["ref"])

    # Merging

    def merge_settings(self, branch: str) -> MergeSettings:
        """Return the repository's settings, less the methods that the branch's rulesets forbid."""
        found = super().merge_settings(branch)
        if found.methods is None:
            return found
        methods = found.methods - (
            {"merge"} if self._rules(branch, "required_linear_history") else set()
        )
        for rule in self._rules(branch, "pull_request"):
            methods &= set(rule.get("parameters", {}).get("allowed_merge_methods") or methods)
        return replace(found, methods=methods)

    def _required(self, found: Json, checks: list[Check]) -> list[Check]:
        target = found["base"]["ref"]
        protection = self._branch(target).get("protection", {})
        names = set(protection.get("required_status_checks", {}).get("contexts", []))
        for rule in self._rules(target, "required_status_checks"):
            names |= {check["context"] for check in rule["parameters"]["required_status_checks"]}
        # Any that the token cannot see make the PR `blocked`, as a missing review does. It waits.
        return [check for check in checks if check.name in names]

    def _rules(self, branch: str, kind: str) -> list[Json]:
        with suppress(ForgeForbidden):  # rulesets depend on the plan
            rules = self._api.pages(f"rules/branches/{quote(branch)}")
            return [rule for rule in rules if rule["type"] == kind]
        return []

    def _merge(self, pull: Pull, found: Json, trailer: str) -> str:
        if found["mergeable"] is None or found["mergeable_state"] == "blocked":
            raise TryLater("It waits for GitHub's required checks or reviews.")
        if self._rules(pull.target, "merge_queue"):
            raise self._enqueue(pull, found)
        if found["mergeable_state"] == "behind":
            raise Behind(f"It is behind {pull.target}.")
        order = {"sha": pull.head, "merge_method": self._method_for(pull)}
        if trailer and order["merge_method"] != "rebase":  # which makes no commit of its own
            order["commit_message"] = f"{self._usual_message(pull, found)}\n\n{trailer}"
        try:
            return str(self._api.send("PUT", f"pulls/{pull.number}/merge", order)["sha"])
        except ForgeError as error:
            # Classic branch protection shows its merge queue in no other way.
            if error.status == 405 and "merge queue" in error.detail.lower():
                raise self._enqueue(pull, found) from None
            raise

    def _usual_message(self, pull: Pull, found: Json) -> str:
        """Return the body that GitHub gives a merge by default, since ours replaces it."""
        if self._method_for(pull) == "merge":
            return str(found["title"])
        target = self._workspace.remote.branches().tip(pull.target)
        own = ("--reverse", "--no-merges", "--format=%B", pull.head, "--not", target)
        return self._workspace.git("log", *own).text[:LONGEST_MESSAGE]

    def update(self, pull: Pull) -> None:
        path = f"pulls/{pull.number}/update-branch"
        try:
            self._api.send("PUT", path, {"expected_head_sha": pull.head})
        except ForgeError as error:
            if error.status == 403:
                raise PushRejected(f"GitHub will not update {pull.branch}. {error}") from None
            if error.status != 422:  # the head has moved, as by an earlier update
                raise

    def _enqueue(self, pull: Pull, found: Json) -> Enqueued:
        try:
            self._graphql(ENQUEUE, id=found["node_id"], head=pull.head)
        except GitError:
            if not self.is_enqueued(pull):
                raise
        return Enqueued("It is in GitHub's merge queue.")

    def is_enqueued(self, pull: Pull) -> bool:
        answer = self._graphql(IS_ENQUEUED, id=self._get(pull)["node_id"])
        return bool(answer["node"]["isInMergeQueue"])

    def dequeue(self, pull: Pull) -> None:
        if self.is_enqueued(pull):
            self._graphql(DEQUEUE, id=self._get(pull)["node_id"])

    def _graphql(self, query: str, **variables: str) -> Any:
        url = f"{self._api.server.url.removesuffix('/v3')}/graphql"
        answer = self._api.send("POST", url, {"query": query, "variables": variables})
        for error in answer.get("errors", []):
            if error.get("type") == "RATE_LIMITED":
                raise RateLimited("GitHub's rate limit was reached.", DEFAULT_WAIT)
            raise PushRejected(f"GitHub answered: {error['message']}")
        return answer["data"]

    # Checks

    def checks(self, commit: str) -> list[Check]:
        statuses = (
            Check(
                status["context"],
                STATES.get(status["state"], "pending"),
                status.get("description") or "",
                status.get("target_url") or "",
            )
            for status in self._statuses(commit)
        )
        return [*statuses, *map(_as_check, self._check_runs(commit))]

    def _check_runs(self, commit: str) -> list[Json]:
        """Return a commit's check runs. If the token may not read check runs, use Actions jobs."""
        runs = self._unless_denied("checks", f"commits/{commit}/check-runs", "check_runs")
        if runs is not None:
            return self._newest(runs, commit)
        latest = {(run["workflow_id"], run["event"]): run for run in self._workflow_runs(commit)}
        return [
            job
            for run in latest.values()
            if run["conclusion"] != "success"
            for job in self._api.pages(f"actions/runs/{run['id']}/jobs", "jobs")
        ]

    def _workflow_runs(self, commit: str) -> list[Json]:
        runs = self._unless_denied("actions", "actions/runs", "workflow_runs", head_sha=commit)
        return sorted(runs or [], key=lambda run: run["id"])

    def _newest(self, runs: list[Json], commit: str) -> list[Json]:
        """Keep the newest run of each name, workflow and event. GitHub does so only in a suite."""
        if len({run["name"] for run in runs}) == len(runs):
            return runs
        workflows = {
            run.get("check_suite_id"): (run["workflow_id"], run["event"])
            for run in self._workflow_runs(commit)
        }

        def identity(run: Json) -> tuple[object, ...]:
            suite, app = ((run.get(part) or {}).get("id") for part in ("check_suite", "app"))
            return run["name"], app, suite and workflows.get(suite)

        return list({identity(run): run for run in sorted(runs, key=lambda r: r["id"])}.values())

    def _unless_denied(self, api: str, path: str, key: str, **query: str) -> list[Json] | None:
        """Fetch every page of a list. After a 403, return None for an hour without asking again."""
        if time.time() < (self._api.cached(f"{api} denied until") or 0):
            return None
        try:
            return list(self._api.pages(path, key, until_empty=False, **query))
        except ForgeForbidden as error:
            if error.status != 403:
                raise
            self._api.cache(f"{api} denied until", time.time() + 3600)
            return None

    def _job_of(self, check: Check, commit: str) -> int | None:
        return check.id

    # Issues, comments and reviews

    def blockers(self, issue: Issue) -> list[Blocker]:
        path = f"issues/{issue.number}/dependencies/blocked_by"
        found = list(self._api.pages(path)) if issue.blocker_count else []
        here = self._api.get("")["url"] if found else None
        return [
            Blocker(b["number"] if b["repository_url"] == here else None, b["state"] == "open")
            for b in found
        ]

    def _read_unless_unchanged(self, listed: Json, name: str, read: Callable[[], Any]) -> Any:
        """Use the cache while `updated_at` is the same. Unlike an ETag, that outlasts a token."""
        if not (updated := listed.get("updated_at")):
            return list(read())
        is_settled = time.time() - datetime.fromisoformat(updated).timestamp() > SETTLED_SECONDS
        version = (updated, listed.get("comments", 0))
        as_of, items = self._api.cached(name) or ((listed["created_at"], 0), [])
        if as_of != version or not is_settled:
            items = list(read())
            if is_settled:
                self._api.cache(name, (version, items))
        return items

    def _line_of(self, comment: Json) -> int | None:
        """Return a comment's line. If GitHub omits it, use the last line of the quoted hunk."""
        if line := comment.get("line") or comment.get("original_line"):
            return int(line)
        lines = [line for line in parse_patch(comment["diff_hunk"]) if line.new]
        return lines[-1].new - (lines[-1].kind == "removed") if lines else None


def _as_check(run: Json) -> Check:
    """Convert a check run or an Actions job to a Check. A job has the same id as its check run."""
    output = run.get("output") or {}
    failed_steps = [s["name"] for s in run.get("steps") or [] if s["conclusion"] == "failure"]
    parts = [output.get(part) for part in ("title", "summary", "text")]
    summary = "\n".join(filter(None, [*parts, *(f"Failed step: {s}" for s in failed_steps)]))
    state = STATES.get(run["conclusion"], "pending")
    return Check(run["name"], state, summary, run.get("html_url") or "", id=run.get("id"))
