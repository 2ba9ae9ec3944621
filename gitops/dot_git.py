"""Build the `.git` folder that a project's commands see. devorch's own git never reads it.

It is a separate repository that shares the workspace's objects, so a `setup` that installs hooks or
sets options succeeds, but has no lasting effect.
"""

import shutil
from pathlib import Path

from gitops.files import remove_tree
from gitops.workspace import Workspace


def rebuild(folder: Path, workspace: Workspace, git_dir: Path, attributes: bytes) -> None:
    """Rebuild `folder` as a `.git` with the HEAD and index of `git_dir`, and the clone's tags."""
    head = (git_dir / "HEAD").read_bytes()
    branch = [head.removeprefix(b"ref:").decode().strip()] if head.startswith(b"ref:") else []
    refs = workspace.git(
        "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags", "refs/remotes", *branch
    )
    config = (workspace.git_dir / "config").read_bytes()
    _empty(folder)
    for name in ("hooks", "info", "objects/info", "refs"):
        (folder / name).mkdir(parents=True)
    for name, content in {
        "HEAD": head,
        "config": config.replace(b"bare = true", b"bare = false"),
        "packed-refs": refs.stdout,
        "info/attributes": attributes,
        "objects/info/alternates": bytes(workspace.git_dir / "objects") + b"\n",
    }.items():
        (folder / name).write_bytes(content)
    for file in (git_dir / "index", workspace.git_dir / "shallow"):
        if file.exists():
            shutil.copy2(file, folder)


def _empty(folder: Path) -> None:
    """Empty a folder without removing it, since a waiting sandbox may have it mounted."""
    if folder.is_symlink() or not folder.is_dir():
        folder.unlink(missing_ok=True)
        folder.mkdir()
    folder.chmod(0o755)
    if entries := list(folder.iterdir()):
        remove_tree(*entries)
