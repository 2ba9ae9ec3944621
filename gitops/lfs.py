"""Fetch and push Git LFS objects. Checkouts never download: they use the workspace's store."""

import shutil
from pathlib import Path

from gitops.errors import ContentUnavailable, GitError
from gitops.workspace import Workspace

# The dead URL overrides any `.lfsconfig`, so an agent cannot make a checkout contact a server.
FILTER = (
    "filter.lfs.process=git-lfs filter-process",
    "filter.lfs.required=true",
    "lfs.url=file:///dev/null",
    "lfs.skipdownloaderrors=true",
)


def filter_settings(workspace: Workspace) -> tuple[str, ...]:
    return FILTER if (workspace.git_dir / "lfs").exists() else ()


def fetch(workspace: Workspace, commit: str) -> None:
    attributes = ("--", ".gitattributes", "*/.gitattributes")
    if workspace.git("grep", "-q", "^[^#]*filter=lfs", commit, *attributes, allow=(0, 1)).status:
        return
    if not shutil.which("git-lfs"):
        raise ContentUnavailable(
            "The repository uses Git LFS. Install it: sudo apt-get install git-lfs"
        )
    (workspace.git_dir / "lfs").mkdir(exist_ok=True)
    try:
        _transfer(workspace, "fetch", commit)
    except GitError as error:
        raise ContentUnavailable(
            f"The repository's LFS files cannot be fetched. {error}"
        ) from error


def push(workspace: Workspace, base: str, commit: str) -> None:
    """Upload LFS objects. Git's pre-push hook usually does this, but devorch runs no hooks."""
    if filter_settings(workspace):
        listed = workspace.git("lfs", "ls-files", "--long", base, commit).text.splitlines()
        if objects := [line.split()[0] for line in listed]:
            _transfer(workspace, "push", *objects, options=("--object-id",))


def _transfer(workspace: Workspace, verb: str, *what: str, options: tuple[str, ...] = ()) -> None:
    remote = workspace.remote
    url = Path(remote.location).as_uri() if remote.location.startswith("/") else remote.location
    remote.git(
        "-c", f"remote.origin.url={url}", "lfs", verb, *options, "origin", *what, as_user=True
    )
