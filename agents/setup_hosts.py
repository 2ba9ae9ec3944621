"""Learn which hosts `setup` needs. When it runs on an agent's code, it may reach only those.

The hosts are learned by installing an accepted commit with every host allowed.
"""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import TypeVar

from agents.recipe import Recipe, SetupFailed
from agents.sandbox import Sandbox
from agents.sandbox.addresses import Address
from agents.sandbox.proxy import NOT_KNOWN, Proxy
from gitops.files import breakable_lock, heartbeat_lock, remove_tree
from gitops.stored import Schema
from gitops.workspace import Workspace
from gitops.worktree import Worktree

T = TypeVar("T")

PIP = "pip download --no-deps --retries 0 six"
NEW_PACKAGE = "echo {} > package.json &&"
# For each package manager: a file that marks its projects, and how it fetches one small package.
FIRST_DEPENDENCY = {
    "uv": ("uv.lock", "uv pip install --no-deps --target . six"),
    "poetry": ("poetry.lock", "poetry init -n --name empty && poetry add --lock six"),
    "pip": ("pyproject.toml", f"python3 -m {PIP} || (python3 -m venv . && bin/{PIP})"),
    "pnpm": ("pnpm-lock.yaml", f"{NEW_PACKAGE} pnpm add --ignore-scripts is-number"),
    "yarn": ("yarn.lock", f"{NEW_PACKAGE} touch yarn.lock && yarn add is-number"),
    "npm": ("package.json", "npm pack --fetch-retries=0 is-number"),
    "go": ("go.mod", "go mod init empty && go get golang.org/x/sync@v0.1.0"),
    "cargo": ("Cargo.toml", "cargo init --name empty && cargo add itoa && cargo fetch"),
}
MANAGER_SETTINGS = (".npmrc", ".yarnrc", "uv.toml", ".cargo/config.toml")
FETCH_SECONDS = 60


@dataclass(frozen=True)
class Record:
    commit: str = ""
    reached: list[str] = field(default_factory=list)
    """Hosts that the install of that commit reached."""
    registries: list[str] = field(default_factory=list)
    """Hosts from which the project's package managers would fetch a new dependency."""
    refreshed_for: list[str] = field(default_factory=list)
    """The accepted commits at the last refresh."""
    refused: list[str] = field(default_factory=list)
    """Refused hosts that those commits did not need either, so a refresh would not help."""


RECORD = Schema("record of the hosts that setup needs", Record)


@dataclass
class SetupHosts:
    workspace: Workspace
    recipe: Recipe
    interrupt: Callable[[], None]
    install: Callable[[str, Proxy, Callable[[], None]], object]
    """Installs a commit in a fresh checkout, with a fresh home. It takes an `interrupt` too."""

    def __post_init__(self) -> None:
        name = hashlib.sha256(self.recipe.setup.encode()).hexdigest()[:16]
        self._file = self.workspace.root / ".setup-hosts" / f"{name}.json"

    @property
    def allowed(self) -> list[str]:
        record = self._record
        return sorted({*record.reached, *record.registries, *self.recipe.sandbox.hosts})

    def run(
        self, attempt: Callable[[Proxy | None], T], base: str, is_fresh_base: bool = False
    ) -> T:
        """Run the install `attempt` behind a proxy. Retry if a refused host proves to be needed.

        `is_fresh_base` means that `attempt` installs `base` itself, in a fresh checkout and home.
        """
        if not (self.recipe.setup and self.recipe.sandbox.is_offline):
            return attempt(None)
        if is_fresh_base and self.recipe.accepted(self.workspace, base)[0] == base:
            return self._learn(base, attempt)
        self.learn_once(base)
        proxy = self._proxy(self.allowed)
        try:
            result = attempt(proxy)
        except SetupFailed:
            if not self._refresh_helps(proxy, base):
                raise
        else:
            if not self._refresh_helps(proxy, base):
                return result
        return attempt(self._proxy(self.allowed))

    def learn_once(self, base: str) -> None:
        if not self._file.exists():
            with self._locked() as interrupt:
                if not self._file.exists():
                    self._learn_from(self.recipe.accepted(self.workspace, base)[0], interrupt)

    def learn_registries(self, base: str) -> None:
        with self._locked() as interrupt:
            self._learn_registries(self.recipe.accepted(self.workspace, base)[0], interrupt)

    def _refresh_helps(self, proxy: Proxy, base: str) -> bool:
        """Learn the hosts again, and return whether a refused host is now allowed."""
        refused = {host for host, reason in proxy.refused.items() if reason == NOT_KNOWN}
        if not refused:
            return False
        with self._locked() as interrupt:
            commits, record = self.recipe.accepted(self.workspace, base), self._record
            not_needed = record.refused if record.refreshed_for == commits else []
            if self._unknown(refused - set(not_needed)):
                self._learn_registries(commits[0], interrupt)
            if self._unknown(refused - set(not_needed)):
                worked = [self._learn_from(c, interrupt, adds=c != commits[0]) for c in commits]
                if all(worked):
                    still = sorted({*not_needed, *self._unknown(refused)})
                    self._store(refreshed_for=commits, refused=still)
        return self._unknown(refused) != refused

    def _unknown(self, hosts: Iterable[str]) -> set[str]:
        allowed = self.allowed
        return {host for host in hosts if not Address.parse(host).is_among(allowed)}

    def _learn_from(self, commit: str, interrupt: Callable[[], None], adds: bool = False) -> bool:
        """Install a commit, record the hosts that it reached, and return whether it succeeded."""
        try:
            self._learn(commit, lambda proxy: self.install(commit, proxy, interrupt), adds)
        except SetupFailed:
            return False
        return True

    def _learn(self, commit: str, attempt: Callable[[Proxy], T], adds: bool = False) -> T:
        proxy = self._proxy(None)
        try:
            result = attempt(proxy)
        except SetupFailed:
            self._store(reached=sorted({*self._record.reached, *proxy.reached}))
            raise
        # A host that a later commit no longer needs is dropped.
        earlier = self._record.reached if adds or self._record.commit == commit else []
        self._store(commit=commit, reached=sorted({*earlier, *proxy.reached}))
        return result

    def _learn_registries(self, commit: str, interrupt: Callable[[], None]) -> None:
        """Record the registries' hosts by fetching a small package with each package manager."""
        files = self.workspace.blobs(commit)
        empty = Worktree(self.workspace, "empty", ".setup-hosts")
        settings = {
            name: self.workspace.git("cat-file", "blob", files[name]).stdout
            for name in files.keys() & MANAGER_SETTINGS
        } | {n: data for n, data in self.recipe.copied_files().items() if n in MANAGER_SETTINGS}
        proxy = self._proxy(None)
        for manager in _managers(self.recipe.setup, files):
            remove_tree(empty.path, empty.home)
            for folder in (empty.path / ".cargo", empty.home):
                folder.mkdir(parents=True)
            for name, content in settings.items():
                (empty.path / name).write_bytes(content)
            sandbox = Sandbox(empty, self.recipe.sandbox, interrupt)
            sandbox.install(FIRST_DEPENDENCY[manager][1], FETCH_SECONDS, proxy)
        remove_tree(empty.path, empty.home)
        self._store(registries=sorted(proxy.reached))

    def _locked(self) -> AbstractContextManager[Callable[[], None]]:
        return heartbeat_lock(self._file.with_suffix(".learning"), self.interrupt)

    def _proxy(self, allowed: list[str] | None) -> Proxy:
        return Proxy(allowed, self.recipe.is_own_service)

    @property
    def _record(self) -> Record:
        return RECORD.from_file(self._file) if self._file.exists() else Record()

    def _store(self, **changes: str | list[str]) -> None:
        with breakable_lock(self._file.with_suffix(".lock"), patience=10):
            RECORD.to_file(replace(self._record, **changes), self._file)  # type: ignore[arg-type]


def _managers(setup: str, files: Collection[str]) -> list[str]:
    """Return the package managers that `setup` names, or else those that the files suggest."""
    words = set(re.findall(r"[a-z]+", setup))
    named = [manager for manager in FIRST_DEPENDENCY if manager in words]
    return named or [manager for manager, (mark, _) in FIRST_DEPENDENCY.items() if mark in files]
