"""The HTTP layer of GitHub's stand-in: tokens, permissions, the rate limit, pages and ETags."""

import base64
import hashlib
import json
import math
import re
import time
import uuid
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlencode

import jwt

from tests.support.git_http import serve_git
from tests.support.github_description import VERSION, Operation
from tests.support.http import StandIn
from tests.support.servers import GITHUB_TOKEN

ROOT = "/api/v3"
API = f"{ROOT}/repos/acme/shop"
BY_ID = f"{ROOT}/repositories/7"  # GitHub's links name a repository by its id
IDS = re.compile(r"[0-9a-f]{40}|(?<=/)[0-9]+|(?<=collaborators/)[^/]+|(?<=branches/).+|(?<=/)main")
APP_ID = "1234"


class Refusal(Exception):
    def __init__(self, status, message, headers=()):
        self.answer = (status, {"message": message}, headers)


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class GitHubAccess(StandIn):
    routes = {}  # by route: the permission that it needs, and its handler

    def __init__(self, port, root):
        super().__init__(port)
        self.root = root
        self.page_size = 2  # small, so that every list pages
        self.url_in_links = self.url
        self.links_keep_query = True
        self.denied = set()  # permissions that the token lacks
        self.counted = 0  # requests, against the rate limit
        self.etag_salt = ""
        self.limited_until = 0
        self.is_down = False
        self.app_key, self.app_token_seconds, self.app_tokens = None, 3600, {}
        self.before = {}  # by route: functions that each run once, and may raise a Refusal
        self.after = {}
        self.requests, self.logs = [], {}
        self.faults = []  # where a request or a reply differs from GitHub's description

    def answer(self, http):
        self.requests.append(f"{http.command} {http.path}")
        scheme, _, credential = http.headers.get("authorization", "").partition(" ")
        if self.is_down:
            http.close_connection = True
        elif http.path.startswith("/storage/"):  # another host, which must not get the token
            log = self.logs[int(http.path.rpartition("/")[2])].encode()
            http.send(400 if credential else 200, log, content_type="text/plain")
        elif http.path.startswith("/api/"):
            try:
                with self.lock:
                    answer = self._call(http, scheme, credential)
            except Refusal as refusal:
                answer = refusal.answer
            self.counted += answer[0] != 304
            http.send(*answer)
        elif self._is_valid(base64.b64decode(credential).decode().removeprefix("x-access-token:")):
            serve_git(http, self.root)
        else:
            http.send(401, b"", {"WWW-Authenticate": 'Basic realm="GitHub"'})

    def _is_valid(self, token):
        return token == GITHUB_TOKEN or time.time() < self.app_tokens.get(token, 0)

    def _call(self, http, scheme, credential):
        path, _, query = http.path.replace(BY_ID, API).partition("?")
        if http.headers.get("x-github-api-version") != VERSION:
            self.faults.append(f"{http.command} {path} does not ask for version {VERSION}")
        query, body = dict(parse_qsl(query)), json.loads(http.content or "{}")
        route = f"{http.command} {IDS.sub('*', path.removeprefix(API).removeprefix(ROOT))}"
        if scheme != "Bearer":
            self._check_access(route, credential)
        operation = Operation(http.command, path.removeprefix(ROOT), self.faults)
        operation.check_request(query, body)
        if scheme == "Bearer":
            return operation.reply(self._serve_app(f"{http.command} {path}", credential))
        self.is_app = credential != GITHUB_TOKEN
        self.before.pop(route, lambda: None)()
        result = self.routes[route][1](self, query | body, *IDS.findall(path.removeprefix(API)))
        self.after.pop(route, lambda: None)()
        if http.command != "GET":
            return operation.reply(result)
        result, headers = self._page(result, path, query)
        headers["ETag"] = (
            f'"{hashlib.sha1(f"{credential}{self.etag_salt}{result}".encode()).hexdigest()}"'
        )
        if http.headers.get("if-none-match") == headers["ETag"]:
            return 304, b"", {"ETag": headers["ETag"]}
        return *operation.reply(result), headers

    def _check_access(self, route, credential):
        if not self._is_valid(credential):
            raise Refusal(401, "Bad credentials")
        if time.time() < self.limited_until:
            reset = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": int(self.limited_until) + 1}
            raise Refusal(403, "API rate limit exceeded", reset)
        if route not in self.routes:
            raise Refusal(404, "Not Found")
        self.need(self.routes[route][0])

    def need(self, permission):
        if permission in self.denied:
            raise Refusal(403, "Resource not accessible by personal access token")

    def _page(self, result, path, given):
        """Return one page and its headers. A tuple is a key and a list, for a list in an object."""
        key, items = result if isinstance(result, tuple) else ("", result)
        if not isinstance(items, list):
            return result, {}
        page, size = int(given.get("page", 1)), min(int(given.get("per_page", 30)), self.page_size)
        last = max(math.ceil(len(items) / size), 1)
        pages = {"prev": page - 1} if page > 1 else {}
        pages |= {"next": page + 1, "last": last} if page < last else {}
        pages |= {"first": 1} if page > 1 else {}
        url = self.url_in_links + path.replace(API, BY_ID)
        kept = given if self.links_keep_query else {}
        links = (f'<{url}?{urlencode(kept | {"page": n})}>; rel="{r}"' for r, n in pages.items())
        shown = items[(page - 1) * size : page * size]
        headers = {"Link": ", ".join(links)} if pages else {}
        return {"total_count": len(items), key: shown} if key else shown, headers

    def _serve_app(self, route, signed):
        try:
            claims = jwt.decode(signed, self.app_key, ["RS256"], issuer=APP_ID)
        except jwt.PyJWTError as error:
            raise Refusal(401, str(error)) from None
        if claims["exp"] > time.time() + 600:
            raise Refusal(401, "'Expiration time' claim ('exp') is too far in the future")
        if route == f"GET {API}/installation":
            return {"id": 7, "app_slug": "orchestra"}
        if route != f"POST {ROOT}/app/installations/7/access_tokens":
            raise Refusal(404, "Not Found")
        token, expires = f"ghs_{uuid.uuid4().hex}", time.time() + self.app_token_seconds
        self.app_tokens[token] = expires
        return {"token": token, "expires_at": timestamp(expires)}
