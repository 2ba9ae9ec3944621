"""A real Gitea on loopback, with a method for each thing a user does there."""

import hashlib
import os
import secrets
import shutil
import sqlite3
import subprocess
import uuid
from contextlib import closing, suppress
from urllib.parse import urlsplit

import pytest
import requests

from tests.support.servers import GITEA_TOKEN, PASSWORD, is_listening, wait_for

INSTALL = "micromamba create -y -p DIR -c conda-forge gitea, and add DIR/bin to PATH"
CONFIGURATION = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
; small, so that every list has several pages
MAX_RESPONSE_ITEMS = 2
[queue]
; so that a queue does not wait to fill a batch
BATCH_LENGTH = 1
; not `channel`, which is quicker but sometimes never runs a PR's conflict check
TYPE = level
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""
ACCESS = {"bot": "write", "writer": "write", "lead": "write", "reader": "read"}
VERDICTS = {"CHANGES_REQUESTED": "REQUEST_CHANGES", "COMMENTED": "COMMENT", "APPROVED": "APPROVED"}


class Gitea:
    """A Gitea server. `root` is its administrator, and devorch is `bot`, with only write access."""

    def __init__(self, url, folder):
        self.program = shutil.which("gitea") or pytest.skip(f"gitea is missing: {INSTALL}")
        self.url, self.port, self.folder = url.rstrip("/"), urlsplit(url).port, folder
        (folder / "app.ini").write_text(CONFIGURATION.format(port=self.port))
        self._run("migrate")
        account = f"--username root --password {PASSWORD} --email root@example.com --admin"
        created = self._run("admin", "user", "create", *account.split(), "--access-token")
        self.root_token = created.split()[-1]

    def _start(self, *arguments, **options):
        command = [self.program, "--work-path", self.folder, "--config", self.folder / "app.ini"]
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder)}
        return subprocess.Popen([*command, *arguments], env=env, text=True, **options)

    def _run(self, *arguments):
        process = self._start(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        output, errors = process.communicate()
        assert process.returncode == 0, output + errors
        return output

    def __enter__(self):
        with (self.folder / "web.log").open("w") as log:
            self.process = self._start("web", stdout=log, stderr=log)
        wait_for(lambda: self.process.poll() is not None or is_listening(self.port))
        for name in ("bot", "writer", "lead", "reader", "stranger"):
            self.add_user(name)
        self._give_bot_the_known_token()
        self.call("POST", "orgs", username="acme")
        return self

    def __exit__(self, *details):
        self.process.kill()
        self.process.wait()

    def add_user(self, name):
        account = {"username": name, "email": f"{name}@example.com", "password": PASSWORD}
        self.call("POST", "admin/users", **account, must_change_password=False)

    def token(self, user, *scopes):
        options = {"name": uuid.uuid4().hex, "scopes": scopes}
        url = f"{self.url}/api/v1/users/{user}/tokens"
        return requests.post(url, json=options, auth=(user, PASSWORD)).json()["sha1"]

    def _give_bot_the_known_token(self):
        """Make GITEA_TOKEN valid for `bot`, since running workers have already been given it."""
        made = self.token("bot", "write:repository", "write:issue", "read:organization")
        salt = secrets.token_hex(5)
        digest = hashlib.pbkdf2_hmac("sha256", GITEA_TOKEN.encode(), salt.encode(), 10_000, 50)
        self.sql(
            "UPDATE access_token SET token_hash = ?, token_salt = ?, token_last_eight = ? "
            "WHERE token_last_eight = ?",
            [digest.hex(), salt, GITEA_TOKEN[-8:], made[-8:]],
        )

    def sql(self, statement, values):
        """Query Gitea's database, for what its API cannot set or does not show."""
        with closing(sqlite3.connect(self.folder / "data/gitea.db")) as database, database:
            return database.execute(statement, values).fetchall()

    def call(self, method, path, by="root", **body):
        headers = {"Authorization": f"token {self.root_token}", "Sudo": by}
        url = f"{self.url}/api/v1/{path}"
        response = requests.request(method, url, json=body or None, headers=headers)
        assert response.ok, response.text
        return response.json() if response.content else None


class GiteaRepository:
    """A private copy of `repo` on Gitea, with the same methods as the GitHub stand-in."""

    def __init__(self, server, repo):
        self.server, self.repo, self.url = server, repo, server.url
        self.name = f"acme/shop-{uuid.uuid4().hex[:8]}"
        self.setting = {"gitea": {"repo": self.name, "label": "devorch"}}
        self.clone_url = f"{self.url}/{self.name}.git"
        options = {"name": self.name.partition("/")[2], "private": True}
        self._id = server.call("POST", "orgs/acme/repos", **options)["id"]
        for user, permission in ACCESS.items():
            self.give(user, permission)
        repo.git("remote", "add", "origin", self.clone_url)
        header = f"http.extraHeader=Authorization: token {server.root_token}"
        repo.git("-c", header, "push", "-q", "origin", "HEAD")
        # Gitea processes a push after it has answered, and refuses PRs in an empty repository.
        wait_for(lambda: not server.call("GET", f"repos/{self.name}")["empty"])
        self._labels = {}

    def call(self, method, path, **options):
        return self.server.call(method, f"repos/{self.name}/{path}", **options)

    def git(self, *arguments):
        """Run git in Gitea's copy. Only read with it, since Gitea would not notice a change."""
        folder = self.server.folder / f"data/gitea-repositories/{self.name}.git"
        return self.repo.git("-C", folder, *arguments)

    def commit(self, branch, path):
        """Commit a file, and wait until Gitea marks the open PRs into this branch as behind."""
        self.call("POST", f"contents/{path}", branch=branch, content="ZmluZQo=")
        up_to_date = (
            "SELECT 1 FROM pull_request JOIN issue ON issue.id = issue_id WHERE NOT is_closed "
            "AND base_repo_id = ? AND base_branch = ? AND commits_behind = 0"
        )
        wait_for(lambda: not self.server.sql(up_to_date, [self._id, branch]))
        return self.git("rev-parse", branch)

    def protect(self, checks=(), up_to_date=False):
        self.call(
            "POST",
            "branch_protections",
            rule_name="main",
            enable_push=True,
            enable_status_check=bool(checks),
            status_check_contexts=list(checks),
            block_on_outdated_branch=up_to_date,
        )

    def report(self, commit, name, state, summary=""):
        self.call("POST", f"statuses/{commit}", context=name, state=state, description=summary)

    def open_issue(self, author, title, *labels, body=""):
        number = self.call("POST", "issues", by=author, title=title, body=body)["number"]
        if labels:
            self.label(number, *labels)
        return number

    def label(self, number, *labels):
        for name in set(labels) - self._labels.keys():
            self._labels[name] = self.call("POST", "labels", name=name, color="#00aabb")["id"]
        self.call("PUT", f"issues/{number}/labels", labels=[self._labels[x] for x in labels])

    def delete_issue(self, number):
        self.call("DELETE", f"issues/{number}")

    def depend(self, number, on, is_so=True):
        owner, _, repo = self.name.partition("/")
        method = "POST" if is_so else "DELETE"
        self.call(method, f"issues/{number}/dependencies", index=on, owner=owner, repo=repo)

    def say(self, number, author, text):
        return self.call("POST", f"issues/{number}/comments", by=author, body=text)["id"]

    def edit_comment(self, comment, text):
        self.call("PATCH", f"issues/comments/{comment}", body=text)

    def give(self, user, permission):
        self.call("PUT", f"collaborators/{user}", permission=permission)

    def is_open(self, number):
        return self.call("GET", f"issues/{number}")["state"] == "open"

    def review(self, number, author, body, state="CHANGES_REQUESTED", comments=()):
        lines = [{"path": p, "new_position": line, "body": text} for p, line, text in comments]
        review = {"body": body, "event": VERDICTS[state], "comments": lines}
        return self.call("POST", f"pulls/{number}/reviews", by=author, **review)["id"]

    def dismiss(self, number, review):
        self.call("POST", f"pulls/{number}/reviews/{review}/dismissals", message="No.")

    def facts(self, number):
        """Return a PR's state, the branch that it goes into, and whether it is a draft."""
        pull = self.call("GET", f"pulls/{number}")
        return "merged" if pull["merged"] else pull["state"], pull["base"]["ref"], pull["draft"]

    def edit(self, number, **fields):
        kind = "pulls" if self.call("GET", f"issues/{number}")["pull_request"] else "issues"
        self.call("PATCH", f"{kind}/{number}", **fields)

    def text_of(self, number):
        pull = self.call("GET", f"pulls/{number}")
        return pull["title"].removeprefix("WIP: "), pull["body"]

    def set_draft(self, number, is_draft):
        title = self.call("GET", f"pulls/{number}")["title"].removeprefix("WIP: ")
        self.edit(number, title="WIP: " * is_draft + title)

    def press_merge(self, number, method="merge", delete_branch=False):
        """Merge as `writer`, once Gitea has checked the PR for conflicts."""

        def is_merged():
            with suppress(AssertionError):
                order = {"Do": method, "delete_branch_after_merge": delete_branch}
                self.call("POST", f"pulls/{number}/merge", by="writer", **order)
            return self.facts(number)[0] == "merged"

        wait_for(is_merged)

    def add_branch(self, branch):
        self.call("POST", "branches", new_branch_name=branch)

    def delete_branch(self, branch):
        self.call("DELETE", f"branches/{branch}")

    def comments_on(self, number):
        return [comment["body"] for comment in self.call("GET", f"issues/{number}/comments")]

    def run_job(self, conclusion, log):
        """Act as an Actions runner, and finish the one queued job with this conclusion and log."""
        token = self.call("POST", "actions/runners/registration-token")["token"]
        headers = {}

        def ask(verb, **message):
            url = f"{self.url}/api/actions/runner.v1.RunnerService/{verb}"
            response = requests.post(url, json=message, headers=headers)
            assert response.ok, response.text
            return response.json()

        runner = ask("Register", token=token, name="runner", labels=["linux"])["runner"]
        headers |= {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
        task = wait_for(lambda: ask("FetchTask").get("task"))["id"]
        now = "2026-01-01T00:00:00Z"
        rows = [{"time": now, "content": line} for line in log.splitlines()]
        ask("UpdateLog", taskId=task, index=0, rows=rows, noMore=True)
        result = f"RESULT_{conclusion.upper()}"
        ask("UpdateTask", state={"id": task, "result": result, "stoppedAt": now})
