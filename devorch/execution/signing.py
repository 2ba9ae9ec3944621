"""Signs commits if the user signs theirs, and detects a server that would refuse them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from devorch.holds import Cause, Trouble
from devorch.lifecycle.events import emit
from devorch.models import Project, Task
from gitops.errors import BranchMoved, GitError, PushRejected
from gitops.names import free_branch
from gitops.signing import Signer
from gitops.workspace import DEVORCH, Identity, Workspace

ABOUT_SIGNATURES = re.compile(
    r"\b(unsigned|signed(?!-off)|signing|signatures?|gpg)\b", re.IGNORECASE
)
WAS_REFUSED = "refused-for-its-signature"  # a file in the workspace
PROBE_KEY = "devorch-trial"
PROBE_MESSAGE = "chore: see whether the server takes this commit [skip ci]\n"


def signer_of(project: Project) -> Signer | None:
    folders = (Path(name) for name in (project.checkout, project.source_dir, "/") if name)
    return Signer.of(next(folder for folder in folders if folder.is_dir()))


def commit(
    project: Project,
    workspace: Workspace,
    tree: str,
    parents: Sequence[str],
    message: str,
    author: Identity = DEVORCH,
    *,
    task: Task | None,
    check: bool = False,
) -> str:
    """Make a commit, signed if the user signs theirs. A failure to sign only adds an event.

    With `check`, raise Trouble if the server would refuse the commit over its signature.
    """
    made, failure = _sign_if_possible(project, workspace, tree, parents, message, author)
    is_in_doubt = failure or (workspace.root / WAS_REFUSED).exists()
    if check and is_in_doubt and (refusal := trouble(project, workspace)):
        raise refusal
    if failure:
        sentence = f"The commit {made[:12]} is unsigned, because signing failed. {failure}"
        emit(project, "execution.unsigned", sentence, task=task)
    return made


def _sign_if_possible(
    project: Project,
    workspace: Workspace,
    tree: str,
    parents: Sequence[str],
    message: str,
    author: Identity = DEVORCH,
) -> tuple[str, str]:
    """Make a commit. Return its id, and the signing error or ""."""
    try:
        return workspace.commit(tree, parents, message, author, signer_of(project)), ""
    except GitError as error:
        return workspace.commit(tree, parents, message, author), str(error)


def note_refusal(workspace: Workspace, refusal: PushRejected) -> None:
    if ABOUT_SIGNATURES.search(str(refusal)):
        (workspace.root / WAS_REFUSED).touch()


def trouble(project: Project, workspace: Workspace) -> Trouble | None:
    """Return a Trouble if the server would refuse devorch's commits over their signatures.

    It pushes an empty commit to find out, but only if signing fails or was refused before.
    """
    was_refused, signs = workspace.root / WAS_REFUSED, signer_of(project)
    if not (signs or was_refused.exists()):
        return None
    branches = workspace.remote.branches()
    branch = free_branch(PROBE_KEY, branches.heads.keys() & {"feature"})
    start = branch if branch in branches.heads else project.base
    parent = workspace.fetch(start, branches.tip(start))
    tree = workspace.tree_of(parent)
    probe, failure = _sign_if_possible(project, workspace, tree, [parent], PROBE_MESSAGE)
    if not (failure or was_refused.exists()):
        return None
    refusal = _try_push(workspace, probe, branch, branches.heads.get(branch, ""))
    if not (refusal and (failure or ABOUT_SIGNATURES.search(refusal))):
        was_refused.unlink(missing_ok=True)
        return None
    if failure:
        remedy = f"Make `git commit -S` work without a prompt where devorch runs. {failure}"
    elif signs:
        remedy = "Register your signing key with the server."
    else:
        remedy = "Set commit.gpgSign and user.signingKey in git's configuration."
    reason = f"The server would refuse devorch's commits. {remedy}\n{refusal}"
    return Trouble(Cause.DELIVERY, reason)


def _try_push(workspace: Workspace, probe: str, branch: str, expected: str) -> str:
    """Push the commit and delete its branch again. Return the server's refusal, or ""."""
    with workspace.locked():  # all agents probe with the same branch
        try:
            workspace.remote.push(probe, branch, expected)
        except BranchMoved:  # the server has accepted another agent's probe
            return ""
        except PushRejected as error:
            return str(error)
        with suppress(PushRejected):
            workspace.remote.push("", branch, probe)
    return ""
