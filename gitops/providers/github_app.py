"""Authenticate as a GitHub App that is installed on one repository."""

import threading
import time
from datetime import datetime

import jwt

from gitops.providers import AccessDenied
from gitops.providers.rest import ForgeServer, RestApi

# The next version, 2026-03-10, no longer gives a PR's `merge_commit_sha`.
HEADERS = {"X-GitHub-Api-Version": "2022-11-28", "Accept": "application/vnd.github+json"}
ADVICE = "Check the App's id and key, and that it is installed on the repository."
MARGIN = 300  # seconds, so that no push or page of a list outlives its token


class AppToken:
    """A callable that returns an installation token, and renews it shortly before it expires."""

    def __init__(self, api_url: str, app_id: str, private_key: str, repo: str) -> None:
        self._app_id, self._key, self._repo = app_id, private_key, repo
        self._api = RestApi(
            ForgeServer("GitHub", api_url, ADVICE, HEADERS), repo, self._authorization
        )
        self._token, self._expires, self._slug = "", 0.0, ""
        self._lock = threading.Lock()

    def __call__(self) -> str:
        with self._lock:
            if time.time() > self._expires - MARGIN:
                installation = self._api.send("GET", "installation")
                self._slug = installation["app_slug"]
                granted = self._api.send(
                    "POST",
                    f"/app/installations/{installation['id']}/access_tokens",
                    {"repositories": [self._repo.partition("/")[2]]},
                )
                self._token = granted["token"]
                self._expires = datetime.fromisoformat(granted["expires_at"]).timestamp()
            return self._token

    @property
    def account(self) -> str:
        """The name under which the App writes."""
        self()
        return f"{self._slug}[bot]"

    def _authorization(self) -> str:
        now = int(time.time())
        claims = {"iss": self._app_id, "iat": now - 60, "exp": now + 540}  # clocks may differ
        try:
            return f"Bearer {jwt.encode(claims, self._key, 'RS256')}"
        except (jwt.PyJWTError, ValueError, TypeError):
            raise AccessDenied("The GitHub App's key is not an RSA key in PEM form.") from None
