"""Fetch from and push to the user's repository: a URL, a bare repository or their checkout."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from gitops.checkout_update import update_checkout
from gitops.errors import BranchMoved, GitError, PushRejected
from gitops.runner import NO_CODE_RUNS, WRITTEN_THROUGH, Git

UPSTREAM_REFS = "refs/devorch/upstream"


@dataclass(frozen=True)
class Branches:
    heads: dict[str, str]
    default: str
    default_is_a_guess: bool = False

    def default_after(self, known: str) -> str:
        """Return the default branch. If it is only a guess, keep the previously `known` one.

        Otherwise a user's `git checkout` could change the default branch, and so unprotect it.
        """
        return known if self.default_is_a_guess and known in self.heads else self.default

    def tip(self, branch: str) -> str:
        if not self.heads:
            raise GitError(
                "The repository has no commit yet. Make one, then try again: "
                "git commit --allow-empty -m 'Start'"
            )
        if branch not in self.heads:
            raise GitError(f"The repository has no branch {branch}. Create it, or change `base`.")
        return self.heads[branch]


@dataclass(frozen=True, repr=False)
class _Password(Mapping[str, str]):
    """Environment variables for git: only GIT_PASSWORD, which is the current token at each read."""

    token: str | Callable[[], str]

    def __getitem__(self, name: str) -> str:
        return {"GIT_PASSWORD": self.token() if callable(self.token) else self.token}[name]

    def __iter__(self) -> Iterator[str]:
        yield "GIT_PASSWORD"

    def __len__(self) -> int:
        return 1


@dataclass(frozen=True)
class Token:
    """A token for one HTTPS origin. git reads it from the environment, never a URL or a file."""

    origin: str
    value: str | Callable[[], str] = field(repr=False)
    """The token, or a function that is called for each git call, since a token can expire."""

    def authenticate(self, git: Git) -> Git:
        answer = '!f() { echo username=x-access-token; echo "password=$GIT_PASSWORD"; }; f'
        # The empty value drops the user's own helpers, which would store the token.
        helpers = tuple(f"credential.{self.origin}.helper={helper}" for helper in ("", answer))
        return replace(git, env=_Password(self.value), settings=helpers)


@dataclass(frozen=True)
class Remote:
    """The user's repository. Its location is kept out of git's config, which agents can read."""

    location: str
    git: Git

    @property
    def checkout(self) -> Path | None:
        """Return the repository's folder if it is a working copy, and not bare or a URL."""
        path = Path(self.location)
        return path if path.is_absolute() and (path / ".git").exists() else None

    @property
    def local(self) -> Git | None:
        """Return a Git for reading the repository directly, or None if it is a URL."""
        if self.checkout:
            return Git(self.checkout / ".git", self.checkout, self.git.before_call)
        path = Path(self.location)
        return Git(path, None, self.git.before_call) if path.is_absolute() else None

    def worktrees(self) -> dict[str, str]:
        """Map each worktree's folder to its checked-out branch. The main worktree comes first."""
        lines = self.local("worktree", "list", "--porcelain", "-z").fields if self.local else []
        branches: dict[str, str] = {}
        for line in lines:
            if line.startswith("worktree "):
                branches[folder := line.removeprefix("worktree ")] = ""
            elif line.startswith("branch "):
                branches[folder] = line.removeprefix("branch refs/heads/")
        return branches

    def checked_out_in(self, branch: str) -> str:
        """Return the folder in which a user has this branch checked out, or ""."""
        folder = next((f for f, name in self.worktrees().items() if name == branch), "")
        # With `--separate-git-dir`, git lists the git directory in place of the main worktree.
        return self.location if folder and self._is_own_git_dir(folder) else folder

    def _is_own_git_dir(self, folder: str) -> bool:
        assert self.local
        return folder == self.local("rev-parse", "--absolute-git-dir").text

    def branches(self) -> Branches:
        listed = self.listing()
        if self.checkout or listed.default not in listed.heads:
            return Branches(listed.heads, self._likely_default(listed.heads, listed.default), True)
        return listed

    def listing(self) -> Branches:
        """List the branches. Unlike `branches`, take the default from HEAD without guessing."""
        listing = self.git(
            "ls-remote", "--symref", "--", self.location, "HEAD", "refs/heads/*", as_user=True
        )
        heads, default = {}, ""
        for line in listing.text.splitlines():
            value, ref = line.split("\t")
            if ref == "HEAD" and value.startswith("ref: "):
                default = value.removeprefix("ref: refs/heads/")
            elif ref.startswith("refs/heads/") and not value.startswith("ref: "):
                heads[ref.removeprefix("refs/heads/")] = value
        return Branches(heads, default)

    def _likely_default(self, heads: dict[str, str], checked_out: str) -> str:
        """Guess the default branch, for a repository whose HEAD does not reliably name it."""
        upstream = ""
        if self.checkout:
            upstream = self.git(
                f"--git-dir={self.checkout / '.git'}",
                "symbolic-ref",
                "-q",
                "refs/remotes/origin/HEAD",
                allow=(0, 1),
            ).text.removeprefix("refs/remotes/origin/")
        candidates = (upstream, "main", "master", "trunk", "develop", checked_out, *sorted(heads))
        return next((name for name in candidates if name in heads), "")

    def fetch(self, *refspecs: str, options: tuple[str, ...] = ()) -> None:
        self.git(
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-prune",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--update-shallow",
            *options,
            "--",
            self.location,
            *refspecs,
            env={"GIT_NO_LAZY_FETCH": "1"},  # a partial clone would fetch file by file, into itself
            as_user=True,
        )

    def fetch_from_promisors(self) -> bool:
        """Fetch from a partial clone's own remotes. Return False if it is not a partial clone."""
        if not (self.local and Path(self.location).exists()):
            return False
        promisors = self.local("config", "--get-regexp", r"^remote\..*\.promisor$", allow=(0, 1))
        names = [
            row.removeprefix("remote.").rpartition(".")[0] for row in promisors.text.splitlines()
        ]
        for name in names:
            url = self.local("remote", "get-url", "--", name, as_user=True).text
            try:
                Remote(url, self.git).fetch(
                    *(f"+refs/{kind}/*:{UPSTREAM_REFS}/{kind}/*" for kind in ("heads", "tags")),
                    options=("--prune",),
                )
            except GitError as error:
                raise GitError(
                    f"{self.location} is a partial clone, and what it lacks cannot be fetched "
                    f"from its remote {name}. {error}"
                ) from error
        return bool(names)

    def check_push(self) -> None:
        """Raise GitError if this user could push nothing here. It changes nothing."""
        if not self.local:
            nothing = ("--dry-run", "--", self.location, ":refs/heads/devorch-probe")
            self.git("push", *nothing, as_user=True)
        elif not os.access(self.local("rev-parse", "--absolute-git-dir").text, os.W_OK):
            raise GitError(f"The user with the id {os.getuid()} cannot write to {self.location}.")

    def push(self, commit: str, branch: str, expected: str) -> None:
        """Move a branch from `expected` ("" for a new one) to `commit` ("" to delete it).

        Raise BranchMoved if the branch is not at `expected`, which `--force-with-lease` checks.
        """
        self._push(commit, branch, expected)

    def land(self, commit: str, branch: str, expected: str) -> None:
        """Move the target branch from `expected` to `commit`, and update any checkout of it."""
        folder = self.checked_out_in(branch)
        if not (folder and Path(folder, ".git").exists()):
            self.push(commit, branch, expected)
            return
        if self.listing().heads.get(branch) != expected:
            raise BranchMoved(f"Someone else moved {branch}.")
        move = partial(self._push, commit, branch, expected, "receive.denyCurrentBranch=ignore")
        update_checkout(self.git, Path(folder).resolve(), branch, expected, commit, move)

    def _push(self, commit: str, branch: str, expected: str, *receiver_settings: str) -> None:
        options = [
            f"--force-with-lease=refs/heads/{branch}:{expected}",
            "--porcelain",
            "--no-follow-tags",
            "--no-signed",
            "--recurse-submodules=no",
        ]
        if self.checkout:
            # A checkout's hooks can be tracked files, which an agent may have written.
            receiver_settings += NO_CODE_RUNS
        if self.local:
            receiver_settings += WRITTEN_THROUGH
        if receiver_settings:
            settings = " ".join(f"-c {shlex.quote(s)}" for s in receiver_settings)
            options.append(f"--receive-pack=git {settings} receive-pack")
        result = self.git(
            "-c",
            "push.pushOption=",
            "push",
            *options,
            "--",
            self.location,
            f"{commit}:refs/heads/{branch}",
            as_user=True,
            allow=(0, 1),
        )
        if result.status == 0:
            return
        refusal = next((line for line in result.text.splitlines() if line[:1] == "!"), "")
        reason = refusal.split("\t")[-1]
        if not refusal:
            raise GitError(f"git push failed: {result.stderr[-2000:]}")
        if reason.startswith("[rejected]") or "failed to update ref" in reason:
            raise BranchMoved(f"Someone else moved or created {branch}: {reason}")
        raise PushRejected(f"The repository refused {branch}: {reason}\n{result.stderr[-2000:]}")
