"""The issues, comments and reviews of GitHub's stand-in."""

import itertools
import time
from collections import defaultdict

from tests.support.github_access import API, GitHubAccess, Refusal, timestamp


class GitHubIssues(GitHubAccess):
    def __init__(self, port, root):
        super().__init__(port, root)
        self.repository_url = self.url + API
        self.pulls, self.issues = {}, {}
        self.comments, self.blocked_by = defaultdict(list), defaultdict(list)
        self.permissions = dict.fromkeys(("bot", "writer", "lead", "helper[bot]"), "write")
        self.permissions["reader"] = "read"
        self._ids = itertools.count(3_000_000_001)  # past 32 bits, as GitHub's are

    # What people do

    def open_issue(self, author, title, *labels, body=None, kind="issues"):
        number, now = 200 + len(self.issues), timestamp(time.time())
        self.issues[number] = {
            "id": next(self._ids),
            "number": number,
            "state": "open",
            "title": title,
            "body": body,
            "user": {"login": author},
            "labels": [{"name": x} for x in labels],
            "repository_url": self.repository_url,
            "created_at": now,
            "updated_at": now,
        } | ({"pull_request": {}} if kind == "pull" else {})
        return number

    def touch(self, number):
        found = self.issues.get(number) or self.pulls[number]
        found["updated_at"] = timestamp(time.time())
        return found

    def let_time_pass(self):
        """Make every recent change look five minutes old."""
        for found in (self.issues | self.pulls).values():
            if found["updated_at"] > timestamp(time.time() - 200):
                found["updated_at"] = timestamp(time.time() - 300)

    def is_open(self, number):
        return (self.issues | self.pulls)[number]["state"] == "open"

    def label(self, number, *labels):
        self.touch(number)["labels"] = [{"name": x} for x in labels]

    def delete_issue(self, number):
        self.issues[number]["state"] = "deleted"

    def depend(self, number, on, is_so=True):
        (self.blocked_by[number].append if is_so else self.blocked_by[number].remove)(on)

    def give(self, user, permission):
        self.permissions[user] = permission

    def _written(self, author, text):
        now = timestamp(time.time())
        times = {"created_at": now, "updated_at": now}
        return {"id": next(self._ids), "user": {"login": author}, "body": text} | times

    def say(self, number, author, text):
        with self.lock:
            self.comments[number].append(comment := self._written(author, text))
            self.touch(number)
        return comment["id"]

    def edit_comment(self, comment, text):
        for number, comments in self.comments.items():
            for found in (each for each in comments if each["id"] == comment):
                found.update(body=text, updated_at=self.touch(number)["updated_at"])
                return found
        raise Refusal(404, "Not Found")

    def comments_on(self, number):
        return [comment["body"] for comment in self.comments[number]]

    def review(self, number, author, body, state="CHANGES_REQUESTED", comments=()):
        lines = [  # with no `line`, as in GitHub's list of one review's comments
            self._written(author, text)
            | {"path": p, "diff_hunk": "@@ -0,0 +1,9 @@" + "\n+fine" * n}
            for p, n, text in comments
        ]
        review = {"id": next(self._ids), "user": {"login": author}, "body": body, "state": state}
        head = self.shown({}, number)["head"]["sha"]
        review |= {"commit_id": head, "submitted_at": timestamp(time.time()), "lines": lines}
        self.touch(number)["reviews"].append(review)
        return review["id"]

    def dismiss(self, number, review):
        next(r for r in self.touch(number)["reviews"] if r["id"] == review)["state"] = "DISMISSED"

    # The API

    def shown_issue(self, given, number):
        if not (issue := self.issues.get(number := int(number))):
            raise Refusal(404, "Not Found")
        if issue["state"] == "deleted":
            raise Refusal(410, "This issue was deleted")
        summary = {"total_blocked_by": len(self.blocked_by[number])}
        return issue | {
            "comments": len(self.comments[number]),
            "issue_dependencies_summary": summary,
        }

    def list_issues(self, given):
        return [
            self.shown_issue({}, number)
            for number, issue in self.issues.items()
            if issue["state"] == "open" and {"name": given.get("labels")} in issue["labels"]
        ]

    def create_issue(self, given):
        raise Refusal(422, "Validation Failed")  # devorch only probes with an empty title

    def blockers(self, given, number):
        return [self.shown_issue({}, other) for other in self.blocked_by[int(number)]]

    def list_comments(self, given, number):
        if int(number) not in self.pulls:
            self.need("issues")
            self.shown_issue({}, number)
        return self.comments[int(number)]

    def add_comment(self, given, number):
        self.need("pulls:write" if int(number) in self.pulls else "issues:write")
        self.say(int(number), "orchestra[bot]" if self.is_app else "bot", given["body"])
        return self.comments[int(number)][-1]

    def reviews(self, given, number):
        reviews = self.pulls[int(number)]["reviews"]
        return [{name: value for name, value in r.items() if name != "lines"} for r in reviews]

    def review_comments(self, given, number, review):
        return next(
            r["lines"] for r in self.pulls[int(number)]["reviews"] if r["id"] == int(review)
        )

    def user(self, given):
        if self.is_app:
            raise Refusal(403, "Resource not accessible by integration")
        return {"login": "bot"}

    def permission(self, given, login):
        known = {name.lower(): access for name, access in self.permissions.items()}
        if login.lower() not in known:
            raise Refusal(404, "Not Found")
        return {"permission": known[login.lower()]}


Hub = GitHubIssues
ISSUE_ROUTES = {
    "GET /user": ("", Hub.user),
    "GET /collaborators/*/permission": ("metadata", Hub.permission),
    "GET /issues": ("issues", Hub.list_issues),
    "POST /issues": ("issues:write", Hub.create_issue),
    "GET /issues/*": ("issues", Hub.shown_issue),
    "GET /issues/*/dependencies/blocked_by": ("issues", Hub.blockers),
    "GET /issues/*/comments": ("", Hub.list_comments),
    "POST /issues/*/comments": ("", Hub.add_comment),
    "PATCH /issues/comments/*": (
        "issues:write",
        lambda hub, it, n: hub.edit_comment(int(n), it["body"]),
    ),
    "GET /pulls/*/reviews": ("pulls:read", Hub.reviews),
    "GET /pulls/*/reviews/*/comments": ("pulls:read", Hub.review_comments),
}
