"""A project's private bare clone, and the git operations that need no checkout."""

import re
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gitops import attributes, signing
from gitops.errors import GitError
from gitops.files import breakable_lock, remove_tree
from gitops.remote import Remote, Token
from gitops.runner import TIMEOUT_SECONDS, Git, nul_joined

# merge-tree labels each side with its commit id, which sets its markers apart from other text.
CONFLICT_MARKER = r"^(<+|>+) [0-9a-f]{40}"
CLONE = "repo.git"  # in a workspace
TAGS = "+refs/tags/*:refs/tags/*"
TRACKING = "refs/remotes/origin"
SHA_256_DIGITS = 64
TEMPORARY = re.compile(r".*\.lock|snapshot-[0-9a-f]{32}|tmp_obj_\w{6}")
BOTS = "@bots.devorch.invalid"  # how the address of devorch and of each agent ends


@dataclass(frozen=True)
class Identity:
    name: str
    email: str

    @classmethod
    def bot(cls, name: str) -> "Identity":
        return cls(f"{name}[bot]", name + BOTS)


DEVORCH = Identity.bot("devorch")


@dataclass(frozen=True)
class Merged:
    tree: str
    conflicts: list[str]


@dataclass(frozen=True)
class Change:
    status: str  # A, M, D or T
    path: str


class Workspace:
    def __init__(
        self,
        root: Path,
        location: str,
        *,
        before_call: Callable[[], None] = lambda: None,
        token: Token | None = None,
        lock_patience: float = 120,
        change_mb: int = 50,
    ) -> None:
        self.root = root
        self.change_mb = change_mb
        self.git_dir = root / CLONE
        self.git = Git(self.git_dir, before_call=before_call)
        self.remote = Remote(location, token.authenticate(self.git) if token else self.git)
        self._lock_patience = lock_patience
        if not self.git_dir.exists():
            self._create()

    def _create(self) -> None:
        with self.locked():
            if self.git_dir.exists():
                return
            draft = self.root / "repo.new"
            remove_tree(draft)
            Git()("init", "--quiet", "--bare", "--template=", str(draft))
            draft.rename(self.git_dir)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock the clone for a fetch, gc, or worktree add or remove, which fail if they overlap."""
        self.git.before_call()
        with breakable_lock(self.root / "workspace.lock", self._lock_patience):
            yield

    def fetch(self, branch: str, tip: str) -> str:
        """Fetch a branch, unless the clone already has it at `tip`. Return the fetched tip."""
        tracking = f"{TRACKING}/{branch}"
        if self.resolve(tracking) == tip:
            return tip
        with self.locked():
            if len(tip) == SHA_256_DIGITS:
                self._use_sha_256()
            self._fetch(f"+refs/heads/{branch}:{tracking}", TAGS)
            return self.resolve(tracking)

    def fetch_tags(self) -> None:
        """Fetch and prune the tags, which can change even when no branch moves."""
        with self.locked():
            self._fetch(TAGS)

    def _fetch(self, *refspecs: str) -> None:
        # A shallow repository may have been deepened since.
        deepen = ["--unshallow"] if (self.git_dir / "shallow").exists() else []
        try:
            self.remote.fetch(*refspecs, options=("--prune", *deepen))
        except GitError:
            if not self.remote.fetch_from_promisors():
                raise
            self.remote.fetch(*refspecs, options=("--prune",))

    def _use_sha_256(self) -> None:
        """Switch the clone to SHA-256 object ids, if it is still empty."""
        if not self.git("for-each-ref", "--count=1").text:
            self.git("config", "core.repositoryFormatVersion", "1")
            self.git("config", "extensions.objectFormat", "sha256")

    def resolve(self, revision: str) -> str:
        """Return the object id of a revision, or "" if there is no such object."""
        return self.git(
            "rev-parse", "-q", "--verify", "--end-of-options", revision, allow=(0, 1)
        ).text

    def has_commit(self, commit: str) -> bool:
        return bool(self.resolve(f"{commit}^{{commit}}"))

    def tree_of(self, commit: str) -> str:
        return self.git("rev-parse", "--verify", f"{commit}^{{tree}}").text

    def contains(self, commit: str, ancestor: str) -> bool:
        if commit == ancestor:
            return True
        return self.git("merge-base", "--is-ancestor", ancestor, commit, allow=(0, 1)).status == 0

    def commit(
        self,
        tree: str,
        parents: Sequence[str],
        message: str,
        author: Identity = DEVORCH,
        signer: signing.Signer | None = None,
    ) -> str:
        """Create a commit. With a `signer`, sign it and make the user its committer."""
        # A forge verifies a signature against the committer's keys.
        identity = {
            f"GIT_{role}_{part}": value
            for role in (("AUTHOR",) if signer else ("AUTHOR", "COMMITTER"))
            for part, value in (("NAME", author.name), ("EMAIL", author.email))
        }
        options = [word for parent in parents for word in ("-p", parent)]
        text = message.replace("\0", "").encode(errors="replace")
        if not signer:
            return self.git("commit-tree", *options, tree, stdin=text, env=identity).text
        command = (*signer.options, "commit-tree", "-S", *options, tree)
        return self.git(
            *command, stdin=text, env=identity, as_user=True, seconds=signing.SECONDS
        ).text

    def merge(self, ours: str, theirs: str, base: str = "") -> Merged:
        """Merge two commits without a checkout. Conflicted files are in the tree, with markers.

        git uses the `.gitattributes` files of `base`, which defaults to `ours`.
        """
        options = ("--write-tree", "--name-only", "--no-messages", "-z")
        with tempfile.TemporaryDirectory(dir=self.root) as scratch:
            stand_in = Path(scratch)
            attributes.store(attributes.read_rules(self.git, base or ours), stand_in, self.git_dir)
            git = attributes.git_using(self.git, stand_in)
            result = git("merge-tree", *options, ours, theirs, allow=(0, 1))
        if not result.fields:  # a bad commit exits 1, as a conflict does
            raise GitError(f"git merge-tree failed: {result.stderr}")
        tree, *conflicts = result.fields
        if result.status and not conflicts:
            conflicts = ["(a renamed directory)"]
        return Merged(tree, [path for path in conflicts if path])

    def changes(self, old: str, new: str) -> list[Change]:
        fields = self.git("diff-tree", "-r", "-z", "--name-status", old, new).fields
        return [Change(*pair) for pair in zip(fields[::2], fields[1::2], strict=True)]

    def files_with_markers(self, base: str, tree: str) -> list[str]:
        return self.git(
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            "--diff-filter=d",
            "--pickaxe-regex",
            f"-S{CONFLICT_MARKER}",  # -G would work out each diff, in ten times the memory
            base,
            tree,
        ).fields

    def _entries(self, tree: str, *options: str) -> dict[str, dict[str, str]]:
        """Return the object ids in a tree by kind, then by path."""
        entries: dict[str, dict[str, str]] = {"blob": {}, "commit": {}, "tree": {}}
        for row in self.git("ls-tree", "-r", "-z", *options, tree).fields:
            details, path = row.split("\t", 1)
            _, kind, id_ = details.split()
            entries[kind][path] = id_
        return entries

    def gitlinks(self, tree: str) -> dict[str, str]:
        """Return the commit of each submodule, by path."""
        return self._entries(tree, "-d")["commit"]  # -d leaves out the files

    def blobs(self, tree: str) -> dict[str, str]:
        """Return the object id of each file in a tree and its fetched submodules, by path."""
        entries = self._entries(tree)
        blobs = entries["blob"]
        submodules = entries["commit"] if ".gitmodules" in blobs else {}
        for folder, commit in submodules.items():
            if self.has_commit(commit):
                blobs |= {f"{folder}/{path}": id_ for path, id_ in self.blobs(commit).items()}
        return blobs

    def with_paths_from(self, tree: str, donor: str, paths: list[str]) -> str:
        """Return a tree like `tree`, but with `paths` as they are in `donor`."""
        donated = self.git("--literal-pathspecs", "ls-tree", "-r", "-z", donor, "--", *paths).stdout
        return self._with_entries(tree, paths, donated)

    def with_content(self, tree: str, path: str, content: bytes) -> str:
        """Return a tree like `tree`, but with other content in the file at `path`."""
        mode = self.git("--literal-pathspecs", "ls-tree", tree, "--", path).text.split()[0]
        blob = self.git("hash-object", "-w", "--stdin", stdin=content).text
        return self._with_entries(tree, [path], nul_joined([f"{mode} {blob}\t{path}"]))

    def _with_entries(self, tree: str, removed: list[str], entries: bytes) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            git = Git(self.git_dir, Path(scratch), self.git.before_call, index)
            git("read-tree", tree)
            git("update-index", "--force-remove", "-z", "--stdin", stdin=nul_joined(removed))
            git("update-index", "-z", "--index-info", stdin=entries)
            return git("write-tree").text

    def set_ref(self, ref: str, commit: str) -> None:
        self.git("update-ref", ref, commit)

    def delete_refs(self, refs: Sequence[str]) -> None:
        if commands := "".join(f"delete {ref}\n" for ref in refs):
            self.git("update-ref", "--stdin", stdin=commands.encode())

    def drop_idle_branches(self, keep: Collection[str]) -> None:
        """Delete branches that no worktree is on. Their work is pushed, or in a rescue ref."""
        idle = "--format=%(if)%(worktreepath)%(then)%(else)%(refname:lstrip=2)%(end)"
        names = self.git("for-each-ref", idle, "refs/heads").text.split()
        self.delete_refs([f"refs/heads/{name}" for name in names if name not in keep])

    def forget_branches(self, merged_into: str, keep: Collection[str]) -> None:
        """Delete the tracking refs of merged branches. Keep squash-merged ones, for PRs' diffs."""
        merged = ("for-each-ref", f"--merged={merged_into}", "--format=%(refname:lstrip=3)")
        with self.locked():
            names = self.git(*merged, TRACKING).text.split()
            self.delete_refs([f"{TRACKING}/{name}" for name in names if name not in keep])

    @contextmanager
    def linked_copy(self) -> Iterator[Path]:
        """Yield a copy of the clone, without its worktrees, that later changes do not affect."""
        with tempfile.TemporaryDirectory(dir=self.root) as scratch:
            with self.locked():
                # The refs go first, so that each finds its objects. git never rewrites a file.
                order = {"refs": -1, "objects": 1, "lfs": 1}
                for entry in sorted(self.git_dir.iterdir(), key=lambda e: order.get(e.name, 0)):
                    if entry.name != "worktrees":
                        _link(entry, Path(scratch, entry.name))
            yield Path(scratch)

    def tidy(self) -> None:
        """Run `git gc --auto`, and remove lock and temporary files that a killed git left."""
        for pattern in ("*.lock", "refs/**/*.lock", "snapshot-*"):
            for leftover in self.git_dir.glob(pattern):
                with suppress(FileNotFoundError):
                    if time.time() - leftover.stat().st_ctime > TIMEOUT_SECONDS:
                        leftover.unlink()
        with self.locked():
            self.git("worktree", "prune")
            self.git("-c", "gc.auto=6700", "-c", "gc.autoDetach=false", "gc", "--auto", "--quiet")


def _link(source: Path, target: Path) -> None:
    with suppress(FileNotFoundError):  # a ref that was deleted just now, or a temporary file
        if source.is_dir():
            target.mkdir()
            for entry in source.iterdir():
                _link(entry, target / entry.name)
        elif not TEMPORARY.fullmatch(source.name):
            target.hardlink_to(source)
