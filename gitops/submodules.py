"""Check out submodules as plain files. Their objects are stored in the workspace's clone."""

import hashlib
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from gitops.errors import ContentUnavailable, GitError
from gitops.remote import Remote
from gitops.runner import Git
from gitops.workspace import Workspace


@dataclass(frozen=True)
class Submodule:
    path: str
    """The path from the root of the outermost checkout."""
    place: Path
    git: Git

    @property
    def is_in_place(self) -> bool:
        """Return whether the submodule's folder exists, with no symlink in its path."""
        root = self.place.parents[len(Path(self.path).parts) - 1]
        return self.place.is_dir() and self.place.resolve() == root.resolve() / self.path


def populate(workspace: Workspace, tree: str, folder: Path, indexes: Path, origin: str) -> None:
    """Fill in the submodules of `tree`, which is checked out in `folder` and came from `origin`."""
    if not (folder / ".gitmodules").exists():
        return
    urls = _urls(workspace, tree)
    for path, commit in workspace.gitlinks(tree).items():
        url, place = _absolute(urls.get(path, ""), origin), folder / path
        if not workspace.resolve(f"refs/devorch/modules/{commit}"):
            users_copy = f"{origin}/{path}" if Path(origin, path, ".git").exists() else ""
            _fetch(workspace, path, commit, [users_copy, url])
        if place.resolve() != folder.resolve() / path:
            raise GitError(f"The submodule {path} has been replaced by a link.")
        _git_in(workspace, place, indexes)("read-tree", "--reset", "-u", commit)
        populate(workspace, commit, place, indexes, url)


def find_all(
    workspace: Workspace, tree: str, root: Path, indexes: Path, prefix: str = ""
) -> list[Submodule]:
    """Return the submodules of `tree`, which is checked out in `root`, including nested ones."""
    found = []
    for name, commit in workspace.gitlinks(tree).items():
        path = prefix + name
        found.append(Submodule(path, root / path, _git_in(workspace, root / path, indexes)))
        if workspace.has_commit(commit):
            found += find_all(workspace, commit, root, indexes, f"{path}/")
    return found


def _git_in(workspace: Workspace, place: Path, indexes: Path) -> Git:
    index = indexes / f"module-{hashlib.sha256(bytes(place)).hexdigest()[:16]}"
    return Git(workspace.git_dir, place, workspace.git.before_call, {"GIT_INDEX_FILE": str(index)})


def _urls(workspace: Workspace, tree: str) -> dict[str, str]:
    listing = workspace.git(
        "config", "-z", "--blob", f"{tree}:.gitmodules", "--list", allow=(0, 128)
    )
    values = dict(entry.partition("\n")[::2] for entry in listing.fields)
    return {
        path: values.get(f"{name.removesuffix('.path')}.url", "")
        for name, path in values.items()
        if name.endswith(".path")
    }


def _absolute(url: str, origin: str) -> str:
    if not url.startswith(("./", "../")):
        return url
    host = re.match(r"\w+://[^/]*|[^/]*:|", origin)
    assert host
    return host[0] + posixpath.normpath(f"{origin[host.end() :]}/{url}")


def _fetch(workspace: Workspace, path: str, commit: str, sources: list[str]) -> None:
    """Fetch a submodule's commit, trying the user's own checkout of it first."""
    problem = "it has no URL in .gitmodules."
    for source in filter(None, sources):
        try:
            with workspace.locked():
                Remote(source, workspace.remote.git).fetch(
                    f"+{commit}:refs/devorch/modules/{commit}"
                )
        except GitError as error:
            problem = f"{source}: {error}"
        else:
            return
    raise ContentUnavailable(f"The submodule {path} cannot be fetched at {commit[:12]}: {problem}")
