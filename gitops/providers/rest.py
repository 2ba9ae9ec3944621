"""A repository's REST API, in the dialect that GitHub and Gitea share.

Every read is conditional, since GitHub does not count a 304 against its rate limit. Nothing is
retried here: a repeated POST could act twice.
"""

import hashlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, Protocol

import requests

from gitops.errors import GitError
from gitops.providers import AccessDenied, RateLimited

SECONDS = 30
PAGE_SIZE = 100
SHORTEST_REST = 60  # seconds, after a rate limit that names no time
LOG_TAIL = 256 * 1024  # bytes
LONGEST_LOG = 200 * 1024**2


class Cache(Protocol):
    def get(self, key: str) -> Any: ...

    def set(self, key: str, value: Any) -> None: ...


class MemoryCache(dict[str, Any]):
    def set(self, key: str, value: Any) -> None:
        self[key] = value


class Refusal(GitError):
    """The server answered with an error."""

    def __init__(self, message: str, status: int, said: str) -> None:
        super().__init__(message)
        self.status, self.said = status, said


class Forbidden(Refusal, AccessDenied):
    """A server says 404 of what a token may not see, so that counts too."""


@dataclass(frozen=True)
class Server:
    name: str
    url: str
    advice: str
    """For when it denies access."""


@dataclass(frozen=True)
class _Answer:
    etag: str
    data: Any
    has_next: bool
    total: int


def with_token(token: str | Callable[[], str]) -> Callable[[], str]:
    """The Authorization header, made for each request since an App's token changes."""
    return lambda: f"token {token() if callable(token) else token}"


class RestApi:
    def __init__(
        self,
        server: Server,
        repo: str,
        authorization: Callable[[], str],
        before_call: Callable[[], None] = lambda: None,
        cache: Cache | None = None,
    ) -> None:
        self.server, self._repo = server, repo
        self._authorization, self._before_call = authorization, before_call
        self._cache = MemoryCache() if cache is None else cache
        self._session = requests.Session()

    def send(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        """`path` is within the repository, unless it starts with a slash or is a whole URL."""
        return self._data(self._request(method, path, json=body))

    def get(self, path: str, **query: object) -> Any:
        return self._get(path, query).data

    def get_if_allowed(self, path: str) -> Any:
        """None where the server, its plan or the token does not offer it."""
        try:
            return self.get(path)
        except Refusal as refusal:
            if refusal.status in (403, 404, 405):
                return None
            raise

    def pages(self, path: str, key: str = "", **query: object) -> Iterator[Any]:
        """The items of a list, which is under `key` if the answer is an object."""
        seen = 0
        for page in count(1):
            answer = self._get(
                path, query | {"per_page": PAGE_SIZE, "limit": PAGE_SIZE, "page": page}
            )
            items = (answer.data[key] if key else answer.data) or []
            yield from items
            seen += len(items)
            # A full page can be unchanged, and so lack a link, though another now follows it.
            if not (items and (answer.has_next or seen < answer.total or len(items) == PAGE_SIZE)):
                return

    def tail(self, path: str) -> str:
        """The end of a text, which may be huge. The token does not follow to another host."""
        end, size = b"", 0
        with self._request("GET", path, stream=True) as response:
            try:
                for chunk in response.iter_content(LOG_TAIL):
                    end, size = (end + chunk)[-LOG_TAIL:], size + len(chunk)
                    if size > LONGEST_LOG:
                        return "(The log is too long to read.)"
            except requests.RequestException as error:
                raise self._unreachable(error) from None
        return end.decode(errors="replace")

    def recall(self, what: str) -> Any:
        return self._cache.get(self._key(what))

    def remember(self, what: str, value: Any) -> None:
        self._cache.set(self._key(what), value)

    def _key(self, what: str) -> str:
        return hashlib.sha256(f"{self.server.url} {self._repo} {what}".encode()).hexdigest()

    def _get(self, path: str, query: dict[str, object]) -> _Answer:
        what = f"{self._authorization()} {path} {query}"  # an ETag holds for one token
        known: _Answer | None = self.recall(what)
        condition = {"If-None-Match": known.etag} if known else {}
        response = self._request("GET", path, params=query, headers=condition)
        if known and response.status_code == 304:
            return known
        answer = _Answer(
            response.headers.get("ETag", ""),
            self._data(response),
            has_next="next" in response.links,
            total=int(response.headers.get("X-Total-Count", 0)),
        )
        if answer.etag:
            self.remember(what, answer)
        return answer

    def _request(self, method: str, path: str, **options: Any) -> requests.Response:
        def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers["Authorization"] = authorization  # as `auth`, or .netrc would win
            return request

        self._before_call()
        authorization = self._authorization()
        try:
            response = self._session.request(
                method, self._url(path), auth=sign, timeout=SECONDS, **options
            )
        except requests.RequestException as error:
            raise self._unreachable(error) from None
        if not response.ok:
            raise self._refusal(response)
        return response

    def _url(self, path: str) -> str:
        root = self.server.url.rstrip("/")
        if path.startswith(("http://", "https://")):
            return path
        return root + path if path[:1] == "/" else f"{root}/repos/{self._repo}/{path}".rstrip("/")

    def _data(self, response: requests.Response) -> Any:
        try:
            return response.json() if response.content else None
        except requests.JSONDecodeError:
            raise GitError(f"{self.server.url} does not answer as {self.server.name}.") from None

    def _unreachable(self, error: requests.RequestException) -> GitError:
        return GitError(f"{self.server.name} cannot be reached: {error}")

    def _refusal(self, response: requests.Response) -> Exception:
        status, headers, said = response.status_code, response.headers, _message(response)
        is_spent = headers.get("X-RateLimit-Remaining") == "0"
        names_a_limit = is_spent or "Retry-After" in headers or "rate limit" in said.lower()
        if status == 429 or (status == 403 and names_a_limit):
            wait: float = SHORTEST_REST
            if headers.get("Retry-After", "").isdecimal():
                wait = int(headers["Retry-After"])
            elif is_spent:
                wait = max(1, int(headers.get("X-RateLimit-Reset", 0)) - time.time())
            return RateLimited(f"{self.server.name}'s rate limit was reached.", wait)
        message = f"{self.server.name} answered {status}: {said}"
        if status in (401, 403, 404):
            return Forbidden(f"{message.rstrip('.')}. {self.server.advice}", status, said)
        return Refusal(message, status, said)


def _message(response: requests.Response) -> str:
    try:
        data = response.json()
        details = [e.get("message", "") for e in data.get("errors") or [] if isinstance(e, dict)]
        return " ".join([data.get("message", ""), *details])[:500].strip()
    except (requests.JSONDecodeError, AttributeError):  # a proxy's page
        return response.reason
