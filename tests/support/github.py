"""A stateful stand-in for GitHub: the REST API and git over HTTP, on a real bare repository."""

import base64
import email
import json
import os
import re
import subprocess
from urllib.parse import parse_qsl, urlencode

from tests.support.http import StandIn
from tests.support.servers import GITHUB_TOKEN

PAGE = 2  # small, so that every list pages
API = "/api/v3/repos/acme/shop"
IDS = re.compile(r"[0-9a-f]{40}|[0-9]+|(?<=collaborators/)[^/]+")


class Refusal(Exception):
    def __init__(self, status, message, headers=()):
        self.answer = (status, {"message": message}, headers)


class GitHubServer(StandIn):
    def __init__(self, port, root, repo):
        super().__init__(port)
        self.root, self.repo, self.clone_url = root, repo, f"{self.url}/acme/shop.git"
        repo.git("clone", "-q", "--bare", ".", root / "acme/shop.git")
        repo.git("remote", "add", "origin", self.clone_url)
        self.pulls, self.issues, self.statuses, self.checks = {}, [], {}, []
        self.permissions = {"writer": "write", "reader": "read"}
        self.before = {}  # by route: functions that each run once, and may raise a Refusal
        self.after = {}
        self.requests = []

    def git(self, *arguments):
        identity = ("-c", "user.name=GitHub", "-c", "user.email=github@example.com")
        return self.repo.git("-C", self.root / "acme/shop.git", *identity, *arguments)

    def open_issue(self, author, title, *labels, kind="issues"):
        number = 100 + len(self.issues)
        issue = {"number": number, "title": title, "body": None, "user": {"login": author}}
        issue |= {
            "labels": [{"name": x} for x in labels],
            "html_url": f"{self.url}/{kind}/{number}",
        }
        self.issues.append(issue)

    def review(self, number, author, body, state="CHANGES_REQUESTED"):
        reviews = self.pulls[number]["reviews"]
        reviews.append(
            {
                "id": number * 100 + len(reviews),
                "user": {"login": author},
                "body": body,
                "state": state,
            }
        )

    def land(self, number, method="merge"):
        pull = self.pulls[number]
        base, head = (self.git("rev-parse", pull[side]) for side in ("base", "head"))
        tree = self.git("merge-tree", "--write-tree", base, head)
        parents = ["-p", base, *(["-p", head] if method == "merge" else [])]
        pull.update(
            state="closed", merge_commit_sha=self.git("commit-tree", tree, *parents, "-m", "Merge")
        )
        self.git("update-ref", f"refs/heads/{pull['base']}", pull["merge_commit_sha"])

    def answer(self, http):
        path, _, query = http.path.partition("?")
        self.requests.append(f"{http.command} {http.path}")
        if not path.startswith("/api/"):
            return self._serve_git(http, path, query)
        route = f"{http.command} {IDS.sub('*', path.removeprefix(API))}"
        ids = IDS.findall(path.removeprefix(API))
        given = dict(parse_qsl(query)) | json.loads(http.content or "{}")
        try:
            with self.lock:
                if http.headers.get("authorization") != f"token {GITHUB_TOKEN}":
                    raise Refusal(401, "Bad credentials")
                if route not in ROUTES or not path.startswith(API):
                    raise Refusal(404, "Not Found")
                self.before.pop(route, lambda: None)()
                result = ROUTES[route](self, given, *ids)
                self.after.pop(route, lambda: None)()
        except Refusal as refusal:
            return http.send(*refusal.answer)
        if not isinstance(result, list):
            return http.send(201 if http.command == "POST" else 200, result)
        page, links = int(given.get("page", 1)), {}
        if result[page * PAGE :]:
            links["Link"] = (
                f'<{self.url}{path}?{urlencode(given | {"page": page + 1})}>; rel="next"'
            )
        return http.send(200, result[(page - 1) * PAGE : page * PAGE], links)

    def _serve_git(self, http, path, query):
        expected = base64.b64encode(f"x-access-token:{GITHUB_TOKEN}".encode()).decode()
        if http.headers.get("authorization") != f"Basic {expected}":
            return http.send(401, b"", {"WWW-Authenticate": 'Basic realm="GitHub"'})
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.root),
            "GIT_HTTP_EXPORT_ALL": "1",
        }
        env |= {
            "REQUEST_METHOD": http.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REMOTE_USER": "bot",
        }
        env |= {
            "CONTENT_TYPE": http.headers.get("content-type", ""),
            "GIT_PROTOCOL": http.headers.get("git-protocol", ""),
        }
        env |= {"HTTP_CONTENT_ENCODING": http.headers.get("content-encoding", "")}
        ran = subprocess.run(
            ["git", "http-backend"], input=http.content, env=env, capture_output=True
        )
        head, _, body = ran.stdout.partition(b"\r\n\r\n")
        headers = email.message_from_bytes(head)
        return http.send(
            int(headers.get("Status", "200")[:3]),
            body,
            content_type=headers.get("Content-Type", ""),
        )

    def shown(self, given, number):
        pull = self.pulls[int(number)]
        is_held = any(check["conclusion"] != "success" for check in self.checks)
        return pull | {
            "url": f"{self.url}{API}/pulls/{number}",
            "html_url": f"{self.url}/acme/shop/pull/{number}",
            "head": {"ref": pull["head"], "sha": self.git("rev-parse", pull["head"])},
            "base": {"ref": pull["base"]},
            "merged": bool(pull["merge_commit_sha"]),
            "mergeable_state": "blocked" if is_held else "clean",
        }

    def list_pulls(self, given):
        pulls = [p for p in self.pulls.values() if p["state"] == given["state"]]
        return [
            self.shown({}, p["number"])
            for p in pulls
            if given.get("head") in (None, f"acme:{p['head']}")
        ]

    def create_pull(self, given):
        if self.list_pulls({"state": "open", "head": f"acme:{given['head']}"}):
            raise Refusal(422, "A pull request already exists")
        if len(given["title"]) > 256 or not self.git("branch", "--list", given["head"]):
            raise Refusal(422, "Validation Failed")
        number = 11 + len(self.pulls)
        blank = {"state": "open", "merge_commit_sha": None, "mergeable": True, "reviews": []}
        self.pulls[number] = given | blank | {"number": number}
        return self.shown({}, number)

    def edit_pull(self, given, number):
        self.pulls[int(number)] |= given
        return self.shown({}, number)

    def merge_pull(self, given, number):
        pull = self.shown({}, number)
        if given["sha"] != pull["head"]["sha"]:
            raise Refusal(409, "Head branch was modified.")
        if pull["state"] != "open" or not pull["mergeable"]:
            raise Refusal(405, "Pull Request is not mergeable")
        self.land(int(number), given["merge_method"])  # past any checks, as for an administrator
        return {"merged": True, "sha": self.pulls[int(number)]["merge_commit_sha"]}

    def permission(self, given, login):
        if login not in self.permissions:
            raise Refusal(404, "Not Found")
        return {"permission": self.permissions[login]}


ROUTES = {
    "GET ": lambda hub, given: {"permissions": {"push": True}},
    "GET /pulls": GitHubServer.list_pulls,
    "POST /pulls": GitHubServer.create_pull,
    "GET /pulls/*": GitHubServer.shown,
    "PATCH /pulls/*": GitHubServer.edit_pull,
    "PUT /pulls/*/merge": GitHubServer.merge_pull,
    "GET /pulls/*/reviews": lambda hub, given, number: hub.pulls[int(number)]["reviews"],
    "GET /pulls/*/reviews/*/comments": lambda *_: [
        {"path": "a.txt", "diff_hunk": "+fine", "body": "This line."}
    ],
    "POST /statuses/*": lambda hub, given, sha: hub.statuses.setdefault(sha, given),
    "GET /commits/*/status": lambda hub, given, sha: {"statuses": []},
    "GET /commits/*/check-runs": lambda hub, given, sha: {
        "total_count": len(hub.checks),
        "check_runs": hub.checks,
    },
    "GET /issues": lambda hub, given: [
        i for i in hub.issues if {"name": given["labels"]} in i["labels"]
    ],
    "GET /collaborators/*/permission": GitHubServer.permission,
}
