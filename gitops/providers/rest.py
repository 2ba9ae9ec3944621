"""A client for one repository's REST API, in the style that GitHub and Gitea share.

Reads are conditional, since GitHub does not count a 304 against its rate limit. Nothing is retried
here, because a repeated POST could act twice.
"""

import hashlib
import json
import os
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from urllib.parse import parse_qsl, urlsplit
from urllib.request import proxy_bypass

import httpx2
from propcache import cached_property

from gitops.errors import GitError
from gitops.providers import AccessDenied, RateLimited

SECONDS = 30
PAGE_SIZE = 100
DEFAULT_WAIT = 60  # seconds, after a rate limit that does not say how long to wait
LOG_TAIL = 256 * 1024  # bytes
LONGEST_LOG = 200 * 1024**2


class Cache(Protocol):
    """A cache for API responses. Store only plain data, since an upgrade may rename a class."""

    def get(self, key: str) -> Any: ...

    def set(self, key: str, value: Any) -> None: ...


class MemoryCache(dict[str, Any]):
    def set(self, key: str, value: Any) -> None:
        self[key] = value


class ForgeError(GitError):
    """The forge answered with an HTTP error. `detail` is the forge's own message."""

    def __init__(self, message: str, status: int, detail: str) -> None:
        super().__init__(message)
        self.status, self.detail = status, detail


class ForgeForbidden(ForgeError, AccessDenied):
    """The forge answered 401 or 403, or 404, which is how it hides what a token may not see."""


@dataclass(frozen=True)
class ForgeServer:
    name: str
    url: str
    advice: str
    """What to tell the user when the server denies access."""
    headers: Mapping[str, str] = field(default_factory=dict)
    page_size: str = "per_page"
    """The name of the query's field for the size of a page."""


class _Page(NamedTuple):
    etag: str
    data: Any
    next_link: str
    total: int
    is_cached: bool = False


def with_token(token: str | Callable[[], str]) -> Callable[[], str]:
    """Return a function that builds the Authorization header from the current token."""
    return lambda: f"token {token() if callable(token) else token}"


class RestApi:
    def __init__(
        self,
        server: ForgeServer,
        repo: str,
        authorization: Callable[[], str],
        before_call: Callable[[], None] = lambda: None,
        cache: Cache | None = None,
    ) -> None:
        self.server, self._repo = server, repo
        self._authorization, self._before_call = authorization, before_call
        self._cache = MemoryCache() if cache is None else cache

    def send(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        """Send a request, and return its JSON. A relative `path` is under the repository's URL."""
        options: dict[str, Any] = {}
        if body is not None:  # not `json=`, which fails on a lone surrogate
            options = {"content": json.dumps(body), "headers": {"Content-Type": "application/json"}}
        with self._request(method, path, **options) as response:
            return self._data(response)

    def get(self, path: str) -> Any:
        return self._get(path, {}).data

    def get_if_allowed(self, path: str) -> Any:
        """GET a resource. Return None if the forge answers 403, 404 or 405."""
        try:
            return self.get(path)
        except ForgeError as error:
            if error.status in (403, 404, 405):
                return None
            raise

    def pages(
        self, path: str, key: str = "", *, until_empty: bool = False, **filters: str
    ) -> Iterator[Any]:
        """Yield the items on every page of a list. `key` names the list inside a JSON object.

        `until_empty` is for a list that has pages, and gives no sign of them.
        """
        query = filters | {self.server.page_size: str(PAGE_SIZE), "page": "1"}
        seen, items = 0, None
        for next_number in count(2):
            page = self._get(path, query)
            previous, items = items, page.data[key] if key else page.data
            if not items or items == previous:  # a list with no pages is the same on each
                return
            yield from items
            seen += len(items)
            # Gitea links only PRs and issues. Its other lists give a total, or are not paged.
            total = page.total or (page.data.get("total_count", 0) if key else 0)
            # A full page keeps its ETag when another comes after it, so a cached link may be stale.
            may_be_stale = page.is_cached and not total
            if page.next_link:  # take only its query, so that the token never goes to another host
                query |= dict(parse_qsl(urlsplit(page.next_link).query))
            elif seen < total or may_be_stale or until_empty:
                query["page"] = str(next_number)
            else:
                return

    def tail(self, path: str) -> str:
        """Download a long text, such as a log, and return its end."""
        end, size = b"", 0
        with self._request("GET", path) as response:  # a redirect to another host gets no token
            for chunk in response.iter_bytes(LOG_TAIL):
                end, size = (end + chunk)[-LOG_TAIL:], size + len(chunk)
                if size > LONGEST_LOG:
                    return "(The log is too long to read.)"
        return end.decode(errors="replace")

    def cached(self, name: str) -> Any:
        return self._cache.get(self._key(name))

    def cache(self, name: str, value: Any) -> None:
        self._cache.set(self._key(name), value)

    def _key(self, name: str) -> str:
        return hashlib.sha256(f"{self.server.url} {self._repo} {name}".encode()).hexdigest()

    def _get(self, path: str, query: Mapping[str, str]) -> _Page:
        name = f"GET {path} {query} {self._authorization()}"  # an ETag is valid for one token only
        known = _Page(*stored) if (stored := self.cached(name)) else None
        condition = {"If-None-Match": known.etag} if known else {}
        with self._request("GET", path, params=query or None, headers=condition) as response:
            data = self._data(response)
        if known and response.status_code == 304:
            return known._replace(is_cached=True)
        page = _Page(
            response.headers.get("ETag", ""),
            data,
            next_link=response.links.get("next", {}).get("url", ""),
            total=int(response.headers.get("X-Total-Count", 0)),
        )
        if page.etag:
            self.cache(name, tuple(page))
        return page

    @cached_property
    def _client(self) -> httpx2.Client:
        verify: ssl.SSLContext | bool = True  # which means SSL_CERT_FILE, or the system's store
        host = urlsplit(self.server.url).hostname or ""
        # httpx2 alone would not take NO_PROXY=.example.com to cover example.com, as git does.
        direct = {f"all://{host}": None} if ":" not in host and proxy_bypass(host) else {}
        try:
            if bundle := os.getenv("REQUESTS_CA_BUNDLE") or os.getenv("CURL_CA_BUNDLE"):
                cafile, capath = (None, bundle) if Path(bundle).is_dir() else (bundle, None)
                verify = ssl.create_default_context(cafile=cafile, capath=capath)
            return httpx2.Client(
                verify=verify,
                mounts=direct,
                headers=self.server.headers,
                timeout=SECONDS,
                follow_redirects=True,
            )
        except (OSError, ValueError) as error:
            raise GitError(f"A proxy or certificate variable is not usable: {error}") from None

    @contextmanager
    def _request(self, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
        def sign(request: httpx2.Request) -> httpx2.Request:
            request.headers["Authorization"] = authorization  # as `auth`, or a URL's user would win
            return request

        self._before_call()
        authorization = self._authorization()
        try:
            with self._client.stream(method, self._url(path), auth=sign, **options) as response:
                if response.is_error:
                    raise self._error(response)
                yield response
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise GitError(f"{self.server.name} cannot be reached: {error}") from None

    def _url(self, path: str) -> str:
        root = self.server.url.rstrip("/")
        if path.startswith(("http://", "https://")):
            return path
        return root + path if path[:1] == "/" else f"{root}/repos/{self._repo}/{path}".rstrip("/")

    def _data(self, response: httpx2.Response) -> Any:
        try:
            return json.loads(response.text) if response.read() else None
        except ValueError:
            raise GitError(f"{self.server.url} does not answer as {self.server.name}.") from None

    def _error(self, response: httpx2.Response) -> Exception:
        status, headers, detail = response.status_code, response.headers, _message(response)
        is_spent = headers.get("X-RateLimit-Remaining") == "0"
        names_a_limit = is_spent or "Retry-After" in headers or "rate limit" in detail.lower()
        if status == 429 or (status == 403 and names_a_limit):
            wait: float = DEFAULT_WAIT
            if headers.get("Retry-After", "").isdecimal():
                wait = int(headers["Retry-After"])
            elif is_spent:
                wait = max(1, int(headers.get("X-RateLimit-Reset", 0)) - time.time())
            return RateLimited(f"{self.server.name}'s rate limit was reached.", wait)
        message = f"{self.server.name} answered {status}: {detail}"
        if status in (401, 403, 404):
            return ForgeForbidden(f"{message.rstrip('.')}. {self.server.advice}", status, detail)
        return ForgeError(message, status, detail)


def _message(response: httpx2.Response) -> str:
    try:
        data = json.loads(response.read())
        details = [e.get("message", "") for e in data.get("errors") or [] if isinstance(e, dict)]
        return " ".join([data.get("message", ""), *details])[:500].strip()
    except (ValueError, AttributeError):  # not JSON, such as a proxy's error page
        return response.reason_phrase
