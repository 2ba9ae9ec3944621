"""Each forge's address and credential. They come from the environment, never from a repository."""

import functools
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from django.conf import settings

from devorch.errors import BadInput
from devorch.models.project import FORGES, ForgeSettings
from gitops.errors import GitError
from gitops.providers import TryLater
from gitops.remote import Token

REPOSITORY_URL = re.compile(
    r"([\w+]+://)?([^/@]*@)?(?P<host>[^/:]+)[:/](.*/)?(?P<repo>[\w.-]+/[\w.-]+?)(\.git)?/?"
)
HOST_WORDS = {"github": "github", "gitea": "gitea", "forgejo": "gitea", "codeberg.org": "gitea"}


@dataclass(frozen=True)
class ForgeAccess:
    """A forge's API address, git origin and token. A token that expires is given as a function."""

    url: str
    git_origin: str
    token: str | Callable[[], str]

    def for_git(self, location: str) -> Token | None:
        """Return the token for git to use at `location`, or None unless that is on the forge."""
        if not location.startswith(f"{self.git_origin}/"):
            return None
        return Token(self.git_origin, self._current if callable(self.token) else self.token)

    def _current(self) -> str:
        assert callable(self.token)
        try:
            return self.token()
        except TryLater as limit:
            raise GitError(str(limit)) from None


def access_to(forge: ForgeSettings) -> ForgeAccess:
    """Read a forge's address and token from the environment. Raise BadInput if one is missing."""
    return {"github": _github_access, "gitea": _gitea_access}[forge.kind](forge.repo)


def forge_at(location: str) -> ForgeSettings | None:
    """Return the forge that hosts this URL, among those for which devorch has a token."""
    if not (url := REPOSITORY_URL.fullmatch(location)):
        return None
    for kind in FORGES:
        with suppress(BadInput):
            access = access_to(forge := ForgeSettings(kind, url["repo"]))
            is_same_host = url["host"].lower() == urlsplit(access.git_origin).hostname
            if access.for_git(location) if location.startswith("http") else is_same_host:
                return forge
    return None


def likely_forge(location: str) -> ForgeSettings | None:
    """Return the forge that hosts this URL, by its host's name if devorch has no token for it."""
    if not (url := REPOSITORY_URL.fullmatch(location)):
        return None
    env, host = settings.ENV, url["host"].lower()
    known = {
        urlsplit(str(env.github_url)).hostname: "github",
        urlsplit(str(env.gitea_url)).hostname: "gitea",
    }
    kind = known.get(host) or next((kind for word, kind in HOST_WORDS.items() if word in host), "")
    return forge_at(location) or (ForgeSettings(kind, url["repo"]) if kind else None)


def _gitea_access(repo: str) -> ForgeAccess:
    url, token = settings.ENV.gitea_url, settings.ENV.gitea_token.get_secret_value().strip()
    if not (url and token):
        raise BadInput(
            "The project uses Gitea. Set DEVORCH_GITEA_URL to its address, and "
            "DEVORCH_GITEA_TOKEN to a bot account's token."
        )
    root = str(url).rstrip("/").removesuffix("/api/v1")
    return ForgeAccess(root, _origin(root), _checked("DEVORCH_GITEA_TOKEN", token))


def _github_access(repo: str) -> ForgeAccess:
    url = str(settings.ENV.github_url)
    token = _app_token(repo) if settings.ENV.github_app_id else _github_token()
    return ForgeAccess(url, _origin(url).replace("://api.", "://"), token)


def _github_token() -> str:
    if token := settings.ENV.github_token.get_secret_value().strip():
        return _checked("DEVORCH_GITHUB_TOKEN", token)
    raise BadInput(
        "The project uses GitHub. Set DEVORCH_GITHUB_TOKEN, ideally to a bot account's token, or "
        "DEVORCH_GITHUB_APP_ID and DEVORCH_GITHUB_APP_KEY."
    )


@functools.cache  # so that a process reuses each token until it expires
def _app_token(repo: str) -> Callable[[], str]:
    from gitops.providers.github_app import AppToken  # slow to import

    env = settings.ENV
    key = env.github_app_key.get_secret_value()
    return AppToken(str(env.github_url), env.github_app_id, key, repo)


def _origin(url: str) -> str:
    return "/".join(url.split("/")[:3])


def _checked(variable: str, token: str) -> str:
    if not (token.isascii() and token.isprintable()):
        raise BadInput(f"{variable} contains a character that no token has. Copy it again.")
    return token


def token_for(location: str, forge: ForgeSettings | None) -> Token | None:
    """Return the forge's token for this location, or None if git must use the user's own login."""
    try:
        return access_to(forge).for_git(location) if forge else None
    except BadInput:
        return None
