"""A stateful stand-in for GitHub, on a real bare repository.

The token is an administrator's, so a merge goes past failing checks.
"""

import re
import subprocess
import time
import zlib
from collections import defaultdict

from tests.support.github_access import Refusal, timestamp
from tests.support.github_issues import ISSUE_ROUTES, GitHubIssues

UNLISTED = ("reviews", "mergeable", "merged_by", "sha")
MERGE_METHODS = {
    "merge": "allow_merge_commit",
    "squash": "allow_squash_merge",
    "rebase": "allow_rebase_merge",
}


class GitHubServer(GitHubIssues):
    name = "acme/shop"
    setting = {"github": {"repo": name, "label": "devorch"}}

    def __init__(self, port, root, repo):
        super().__init__(port, root)
        self.routes, self.repo, self.clone_url = ROUTES, repo, f"{self.url}/acme/shop.git"
        repo.git("clone", "-q", "--bare", ".", root / "acme/shop.git")
        repo.git("remote", "add", "origin", self.clone_url)
        self.statuses, self.check_runs = defaultdict(dict), defaultdict(list)  # by commit
        self.settings = dict.fromkeys(MERGE_METHODS.values(), True)
        self.settings["delete_branch_on_merge"] = False
        self.extra_rules = []
        self.merge_queue = []
        self.protect()

    # What people do

    def git(self, *arguments):
        identity = ("-c", "user.name=GitHub", "-c", "user.email=github@example.com")
        return self.repo.git("-C", self.root / "acme/shop.git", *identity, *arguments)

    def commit(self, branch, path):
        folder = self.root / "editor"
        self.git("worktree", "add", "-q", folder, branch)
        (folder / path).write_text("fine\n")
        self.git("-C", folder, "add", path)
        self.git("-C", folder, "commit", "-qm", "Theirs")
        self.git("worktree", "remove", folder)
        return self.git("rev-parse", branch)

    def protect(
        self, checks=(), up_to_date=False, merge_queue=False, by_ruleset=False, review=False
    ):
        self.needs_review = review
        self.required, self.is_strict = list(checks), up_to_date
        self.has_merge_queue, self.by_ruleset = merge_queue, by_ruleset

    def report(self, commit, name, state, summary="", log="", workflow=None):
        """As a job of Actions, in a new run of its workflow. Earlier runs stay."""
        job = 500 + len(self.logs)
        self.logs[job] = log
        run = {
            "id": job,
            "name": name,
            "conclusion": None if state == "pending" else state,
            "output": {"title": None, "summary": summary, "text": None},
            "check_suite": {"id": job + 9000},
        }
        self.check_runs[commit].append((zlib.crc32((workflow or name).encode()), run))

    def facts(self, number):
        """Return a PR's state, the branch that it goes into, and whether it is a draft."""
        pull = self.shown({}, number)
        return "merged" if pull["merged"] else pull["state"], pull["base"]["ref"], pull["draft"]

    def edit(self, number, by="writer", **fields):
        if number in self.issues:
            self.touch(number).update(fields)
        else:
            self.edit_pull(fields, number)

    def text_of(self, number):
        return self.pulls[number]["title"], self.pulls[number]["body"]

    def set_draft(self, number, is_draft):
        self.pulls[number]["draft"] = is_draft

    def press_merge(self, number, method="merge", delete_branch=False):
        """Merge as `writer`. GitHub retargets the children if it deletes the branch itself."""
        self.land(number, method, by="writer")
        if delete_branch:
            self._delete_head(self.pulls[number])

    def _delete_head(self, pull):
        for child in self.pulls.values():
            if (child["state"], child["base"]) == ("open", pull["head"]):
                child["base"] = pull["base"]
        self.delete_branch(pull["head"])

    def add_branch(self, branch):
        self.git("branch", branch, "main")

    def delete_branch(self, branch):
        self._listed(self.pulls.values())
        self.git("branch", "-D", branch)

    def land(self, number, method="merge", by="bot", message=""):
        pull = self.pulls[number]
        if method == "rebase":
            merged = self._rebase_onto(pull["base"], pull["head"])
        else:
            merged = self._merge_into(pull["base"], pull["head"], method == "merge", message)
        self.git("update-ref", f"refs/pull/{number}/head", self._listed([pull])[0]["head"]["sha"])
        pull.update(state="closed", merge_commit_sha=merged, merged_by={"login": by})
        pull["closed_at"] = timestamp(time.time())
        self.merge_queue = [other for other in self.merge_queue if other != number]
        for issue in re.findall(r"Closes #(\d+)", pull["body"]):
            if pull["base"] == "main":
                self.edit(int(issue), state="closed")
        if self.settings["delete_branch_on_merge"]:
            self._delete_head(pull)

    def _merge_into(self, branch, other, keep_commits=True, message=""):
        tree = self.git("merge-tree", "--write-tree", branch, other)
        parents = ["-p", branch, *(["-p", other] if keep_commits else [])]
        commit = self.git("commit-tree", tree, *parents, "-m", f"Merge\n\n{message}")
        self.git("update-ref", f"refs/heads/{branch}", commit)
        return commit

    def _rebase_onto(self, branch, other):
        """GitHub always makes new commits, even where a fast-forward would do."""
        folder = self.root / "editor"
        self.git("worktree", "add", "-q", "--detach", folder, other)
        self.git("-C", folder, "rebase", "--force-rebase", branch)
        commit = self.git("-C", folder, "rev-parse", "HEAD")
        self.git("worktree", "remove", folder)
        self.git("update-ref", f"refs/heads/{branch}", commit)
        return commit

    # Pull requests

    def _listed(self, pulls):
        listing = self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)")
        tips = dict(line.split() for line in listing.splitlines())
        for pull in pulls:
            if pull["state"] == "open" or "sha" not in pull:  # it outlasts its branch
                pull["sha"] = tips.get(pull["head"], pull.get("sha"))
            if pull["base"] not in tips:
                pull["state"] = "closed"
            if pull["state"] == "closed":
                pull.setdefault("closed_at", timestamp(time.time()))
        return [
            {name: value for name, value in pull.items() if name not in UNLISTED}
            | {
                "node_id": f"PR_{pull['number']}",
                "html_url": f"{self.url}/acme/shop/pull/{pull['number']}",
                "head": {"ref": pull["head"], "sha": pull["sha"]},
                "base": {"ref": pull["base"]},
            }
            for pull in pulls
        ]

    def shown(self, given, number):
        if not (pull := self.pulls.get(int(number))):
            raise Refusal(404, "Not Found")
        return self._listed([pull])[0] | {
            "merged": bool(pull["merge_commit_sha"]),
            "merged_by": pull.get("merged_by"),
            "mergeable": pull["mergeable"],
            "mergeable_state": self._merge_state(pull),
        }

    def _merge_state(self, pull):
        """Being behind hides a failing check."""
        if pull["draft"]:
            return "draft"
        is_ancestor = ["git", "merge-base", "--is-ancestor", pull["base"], pull["sha"]]
        if self.is_strict and subprocess.call(is_ancestor, cwd=self.root / "acme/shop.git"):
            return "behind"
        results = {run["name"]: run["conclusion"] for _, run in self.check_runs[pull["sha"]]}
        results |= {name: status["state"] for name, status in self.statuses[pull["sha"]].items()}
        lacks_review = self.needs_review and all(r["state"] != "APPROVED" for r in pull["reviews"])
        if lacks_review or any(results.get(name) != "success" for name in self.required):
            return "blocked"
        return "unstable" if set(results.values()) - {"success"} else "clean"

    def list_pulls(self, given):
        pulls = [p for p in self.pulls.values() if given.get("head") in (None, f"acme:{p['head']}")]
        return [pull for pull in self._listed(pulls) if pull["state"] == given["state"]]

    def add_pull(self, **fields):
        number, earlier = 11 + len(self.pulls), timestamp(time.time() - 600)
        blank = {"state": "open", "merge_commit_sha": None, "mergeable": True, "reviews": []}
        times = {"created_at": earlier, "updated_at": earlier}
        self.pulls[number] = (
            {"draft": False, "user": {"login": "bot"}} | blank | times | fields | {"number": number}
        )
        return number

    def create_pull(self, given):
        if self.list_pulls({"state": "open", "head": f"acme:{given['head']}"}):
            raise Refusal(422, "A pull request already exists")
        if not (0 < len(given["title"]) <= 256 and self.git("branch", "--list", given["head"])):
            raise Refusal(422, "Validation Failed")
        if not self.git("branch", "--list", given["base"]):
            raise Refusal(422, "Validation Failed")
        return self.shown({}, self.add_pull(**given))

    def edit_pull(self, given, number):
        if "base" in given and self.shown({}, number)["state"] != "open":
            raise Refusal(422, "Cannot change the base branch of a closed pull request.")
        if "draft" in given:  # only GraphQL can change that
            raise Refusal(422, "Validation Failed")
        self.pulls[int(number)] |= given | {"updated_at": timestamp(time.time())}
        return self.shown({}, number)

    def merge_pull(self, given, number):
        pull = self.shown({}, number)
        if given["sha"] != pull["head"]["sha"]:
            raise Refusal(409, "Head branch was modified.")
        if pull["state"] != "open" or not pull["mergeable"]:
            raise Refusal(405, "Pull Request is not mergeable")
        if pull["draft"]:
            raise Refusal(405, "Pull Request is still a draft")
        if self.has_merge_queue:
            raise Refusal(405, "Changes must be made through the merge queue")
        if pull["mergeable_state"] == "behind":
            raise Refusal(405, "Head branch is not up to date with the base branch.")
        if not self.settings[MERGE_METHODS[given["merge_method"]]]:
            raise Refusal(405, "This merge method is not allowed on this repository.")
        self.land(int(number), given["merge_method"], message=given.get("commit_message", ""))
        return {"merged": True, "sha": self.pulls[int(number)]["merge_commit_sha"]}

    def update_branch(self, given, number):
        pull = self.shown({}, number)
        if given["expected_head_sha"] != pull["head"]["sha"]:
            raise Refusal(422, "expected head sha didn't match current head ref.")
        self._merge_into(pull["head"]["ref"], pull["base"]["ref"])
        return {"message": "Updating pull request branch."}

    def graphql(self, given):
        query, variables = given["query"], given["variables"]
        number = int(variables["id"].removeprefix("PR_"))
        if "enqueuePullRequest" in query:
            pull = self.shown({}, number)
            is_ready = (
                pull["mergeable_state"] != "blocked" and variables["head"] == pull["head"]["sha"]
            )
            if not (self.has_merge_queue and is_ready) or number in self.merge_queue:
                return {"errors": [{"type": "UNPROCESSABLE", "message": "It cannot be queued"}]}
            self.merge_queue.append(number)
        elif "convertPullRequestToDraft" in query or "markPullRequestReadyForReview" in query:
            self.set_draft(number, "ToDraft" in query)
        elif "dequeuePullRequest" in query:
            self.merge_queue.remove(number)
        return {"data": {"node": {"isInMergeQueue": number in self.merge_queue}}}

    # The repository

    def repository(self, given):
        facts = {"default_branch": "main", "permissions": {"push": not self.is_app}}
        return facts | self.settings | {"url": self.repository_url}

    def branch(self, given, name):
        contexts = [] if self.by_ruleset else self.required
        return {"protection": {"required_status_checks": {"contexts": contexts}}}

    def rules(self, given, name):
        checks = {"required_status_checks": [{"context": name} for name in self.required]}
        rules = [{"type": "required_status_checks", "parameters": checks}]
        rules += [{"type": "merge_queue"}] * self.has_merge_queue
        return rules * self.by_ruleset + self.extra_rules

    def create_ref(self, given):
        raise Refusal(422, "Reference already exists")

    def post_status(self, given, commit):
        if not commit.strip("0"):
            raise Refusal(422, "No commit found for SHA")
        self.statuses[commit][given["context"]] = given
        return given

    def workflow_runs(self, given):
        """One for each job, under the job's id."""
        return "workflow_runs", [
            {"id": job["id"], "conclusion": job["conclusion"], "event": "pull_request"}
            | {"workflow_id": workflow, "check_suite_id": job["check_suite"]["id"]}
            for workflow, job in self.check_runs[given.get("head_sha")]
        ]

    def jobs(self, given, run):
        every = [job for jobs in self.check_runs.values() for _, job in jobs]
        found = (job for job in every if job["id"] == int(run))
        return "jobs", [{name: job[name] for name in ("id", "name", "conclusion")} for job in found]

    def job_log(self, given, job):
        elsewhere = self.url.replace("127.0.0.1", "localhost")
        raise Refusal(302, "Found", {"Location": f"{elsewhere}/storage/{job}"})


Hub = GitHubServer
ROUTES = ISSUE_ROUTES | {
    "GET ": ("metadata", Hub.repository),
    "GET /rules/branches/*": ("metadata", Hub.rules),
    "GET /branches/*": ("contents:read", Hub.branch),
    "POST /git/refs": ("contents:write", Hub.create_ref),
    "PUT /pulls/*/merge": ("contents:write", Hub.merge_pull),
    "POST /api/graphql": ("contents:write", Hub.graphql),
    "GET /pulls": ("pulls:read", Hub.list_pulls),
    "GET /pulls/*": ("pulls:read", Hub.shown),
    "POST /pulls": ("pulls:write", Hub.create_pull),
    "PATCH /pulls/*": ("pulls:write", Hub.edit_pull),
    "PUT /pulls/*/update-branch": ("pulls:write", Hub.update_branch),
    "POST /statuses/*": ("statuses:write", Hub.post_status),
    "GET /commits/*/status": (
        "statuses:read",
        lambda hub, _, commit: ("statuses", [*hub.statuses[commit].values()]),
    ),
    "GET /commits/*/check-runs": (
        "checks",
        lambda hub, _, commit: ("check_runs", [run for _, run in reversed(hub.check_runs[commit])]),
    ),
    "GET /actions/runs": ("actions", Hub.workflow_runs),
    "GET /actions/runs/*/jobs": ("actions", Hub.jobs),
    "GET /actions/jobs/*/logs": ("actions", Hub.job_log),
}
