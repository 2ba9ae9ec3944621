"""The user's repository: bare, a URL, or their own checkout."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from gitops.errors import BranchMoved, GitError, PushRejected
from gitops.runner import NO_CODE_RUNS, Git


@dataclass(frozen=True)
class Branches:
    heads: dict[str, str]
    default: str
    default_is_a_guess: bool = False

    def default_after(self, known: str) -> str:
        """The default branch, given the one known so far.

        A guess never replaces a known default, or the user's `git checkout` could unprotect it.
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


@dataclass(frozen=True)
class Token:
    """For one HTTPS origin. git gets it from its environment, never from a URL or a file."""

    origin: str
    value: str = field(repr=False)

    def equip(self, git: Git) -> Git:
        answer = '!f() { echo username=x-access-token; echo "password=$GIT_PASSWORD"; }; f'
        # The empty value drops the user's own helpers, which would store the token.
        helpers = tuple(f"credential.{self.origin}.helper={helper}" for helper in ("", answer))
        return replace(git, env={"GIT_PASSWORD": self.value}, settings=helpers)


@dataclass(frozen=True)
class Remote:
    """The user's repository. Its location is kept out of git's config, which agents can read."""

    location: str
    git: Git

    @property
    def checkout(self) -> Path | None:
        """The repository's folder if it is a working copy, rather than bare or a URL."""
        path = Path(self.location)
        return path if path.is_absolute() and (path / ".git").exists() else None

    def branches(self) -> Branches:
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
        if self.checkout or default not in heads:
            return Branches(heads, self._likely_default(heads, checked_out=default), True)
        return Branches(heads, default)

    def _likely_default(self, heads: dict[str, str], checked_out: str) -> str:
        """Guess a checkout's default branch. Its HEAD only shows where its owner is working."""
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

    def fetch(self, *refspecs: str) -> None:
        self.git(
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-prune",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--update-shallow",
            "--",
            self.location,
            *refspecs,
            as_user=True,
        )

    def push(self, commit: str, branch: str, expected: str) -> None:
        """Move a branch from `expected` ("" for a new one) to `commit`.

        The lease makes this a compare-and-swap: a branch that someone else made or moved stays.
        """
        self._push(commit, branch, f"--force-with-lease=refs/heads/{branch}:{expected}")

    def land(self, commit: str, branch: str, expected: str = "") -> None:
        """Fast-forward a merge target. A clean checkout of it follows; a dirty one refuses.

        Without `expected`, a branch that was just reset would get its dropped commits back.
        """
        mode = f"--force-with-lease=refs/heads/{branch}:{expected}" if expected else "--no-force"
        self._push(commit, branch, mode, "receive.denyCurrentBranch=updateInstead")

    def _push(self, commit: str, branch: str, mode: str, *receiver_settings: str) -> None:
        options = [
            mode,
            "--porcelain",
            "--no-follow-tags",
            "--no-signed",
            "--recurse-submodules=no",
        ]
        if self.checkout:
            # A checkout's hooks can be tracked files, which an agent may have written.
            settings = " ".join(f"-c {item}" for item in (*NO_CODE_RUNS, *receiver_settings))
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
        if "Working directory has" in reason or "Could not update working tree" in reason:
            raise PushRejected(
                f"The checkout of {branch} in {self.location} has uncommitted changes, or "
                f"untracked files in the way. Commit or stash them. git said: {reason}"
            )
        raise PushRejected(f"The repository refused {branch}: {reason}\n{result.stderr[-2000:]}")
