"""From `repo:` as written to the place that devorch fetches from and pushes to."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from django.conf import settings

from devorch.errors import BadInput
from gitops.remote import Branches, Remote, Token
from gitops.runner import Git


@dataclass(frozen=True)
class Repository:
    location: str
    checkout: str
    branches: Branches


def find_repository(written: str, folder: Path, github_repo: str) -> Repository:
    location = _locate(written, folder)
    checkout = Remote(location, Git()).checkout
    if checkout and github_repo:
        location = _locate(_github_remote(checkout, github_repo), checkout)
    token = token_for(location) if github_repo else None
    branches = Remote(location, token.equip(Git()) if token else Git()).branches()
    return Repository(location, str(checkout or ""), branches)


def token_for(location: str) -> Token | None:
    """The GitHub token goes to GitHub's own host, and nowhere else."""
    api, token = settings.ENV.github_url, settings.ENV.github_token.get_secret_value().strip()
    origin = "/".join(str(api).split("/")[:3]).replace("://api.", "://")
    return Token(origin, token) if token and location.startswith(f"{origin}/") else None


def _locate(written: str, folder: Path) -> str:
    if written.startswith("file://"):
        written = unquote(written.removeprefix("file://"))
    if re.match(r"[\w+]+://|\w[\w.@-]*:(?!:)", written):
        if re.match(r"\w+://[^/]*:[^/]*@|https?://[^/]{20,}@", written):
            raise BadInput(
                "a URL must not hold a password or token. Use a credential helper or SSH."
            )
        return written
    path = (folder / Path(written).expanduser()).resolve()
    if not ((path / ".git").exists() or (path / "objects").is_dir()):
        problem = "is not the root of a git repository" if path.exists() else "does not exist"
        raise BadInput(f"{path} {problem}.")
    return str(path.parent if path.name == ".git" else path)


def _github_remote(checkout: Path, github_repo: str) -> str:
    """With GitHub, branches go there and the user's checkout is left alone."""
    listing = Git(checkout / ".git")("config", "--get-regexp", r"^remote\..*\.url$", allow=(0, 1))
    for line in listing.text.splitlines():
        url = line.partition(" ")[2]
        if re.search(rf"[/:]{re.escape(github_repo)}(\.git)?/?$", url, re.IGNORECASE):
            return url
    raise BadInput(f"{checkout} has no remote for {github_repo}. Add one, or give `repo` as a URL.")
