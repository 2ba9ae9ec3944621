"""Resolving the `repo:` setting to the location that devorch fetches from and pushes to."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from devorch.errors import BadInput
from devorch.models.project import ForgeSettings
from devorch.runtime.forges import access_to, token_for
from gitops.errors import GitError
from gitops.remote import Branches, Remote
from gitops.runner import Git

IS_URL = re.compile(r"[\w+]+://|\w[\w.@-]*:(?!:)")
IS_SSH = re.compile(r"(git\+)?ssh://|\w[\w.@-]*:(?![:/]/|:)")
SSH_ADVICE = (
    "Over SSH, devorch uses the key of the user that it runs as. The key must need no passphrase, "
    "and the host must be in that user's known_hosts. Under Compose, DEVORCH_SSH gives it both."
)


@dataclass(frozen=True)
class Repository:
    location: str
    checkout: str
    branches: Branches


def find_repository(written: str, folder: Path, forge: ForgeSettings | None = None) -> Repository:
    location, checkout = address_of(written, folder, forge)
    token = token_for(location, forge)
    try:
        branches = Remote(location, token.authenticate(Git()) if token else Git()).branches()
    except GitError as error:
        if IS_SSH.match(location):
            raise GitError(f"{error}\n{SSH_ADVICE}") from None
        if forge:
            access_to(forge)  # a missing token is the likelier cause, and this names it
            raise GitError(f"{error}\nCheck the address and the token for {forge}.") from None
        raise
    return Repository(location, str(checkout or ""), branches)


def address_of(written: str, folder: Path, forge: ForgeSettings | None) -> tuple[str, Path | None]:
    """Return the location to fetch from and push to, and the user's checkout, if any."""
    location = _locate(written, folder)
    checkout = Remote(location, Git()).checkout
    if checkout and forge:
        location = _locate(_remote_for(checkout, forge.repo), checkout)
    return location, checkout


def _locate(written: str, folder: Path) -> str:
    if written.startswith("file://"):
        written = unquote(written.removeprefix("file://"))
    if IS_URL.match(written):
        if re.match(r"\w+://[^/]*:[^/]*@|https?://[^/]{20,}@", written):
            raise BadInput(
                "a URL must not contain a password or token. Use a credential helper or SSH."
            )
        return written
    path = (folder / Path(written).expanduser()).resolve()
    if not ((path / ".git").exists() or (path / "objects").is_dir()):
        problem = "is not the root of a git repository" if path.exists() else "does not exist"
        raise BadInput(f"{path} {problem}.")
    return str(path.parent if path.name == ".git" else path)


def _remote_for(checkout: Path, repo: str) -> str:
    """Return the URL of the checkout's remote for the forge repository `repo` (owner/name)."""
    listing = Git(checkout / ".git")("config", "--get-regexp", r"^remote\..*\.url$", allow=(0, 1))
    for line in listing.text.splitlines():
        url = line.partition(" ")[2]
        if re.search(rf"[/:]{re.escape(repo)}(\.git)?/?$", url, re.IGNORECASE):
            return url
    raise BadInput(f"{checkout} has no remote for {repo}. Add one, or give `repo` as a URL.")
