"""The folders that the programs on PATH need in order to run, and no more of the home."""

import functools
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from agents.sandbox.bubblewrap import SYSTEM

# A `bin` or `shims` folder beside one of these is part of an installation.
INSTALLATION_MARKS = ("pyvenv.cfg", "lib", "libexec", "versions", "installs", "pkg")
# Version managers look under $HOME unless told otherwise, and the sandbox has another.
MANAGER_HOMES = {"RUSTUP_HOME": ".rustup", "ASDF_DATA_DIR": ".asdf", "VOLTA_HOME": ".volta"}
SELECTORS = ("PYENV_VERSION", "RUSTUP_TOOLCHAIN", "GOROOT", "JAVA_HOME")


@dataclass(frozen=True)
class Toolchains:
    path: str
    roots: tuple[Path, ...]
    variables: dict[str, str]
    editable_sources: tuple[str, ...]

    def installs(self, checkout: Path) -> bool:
        """Whether one of the Pythons has an editable install that points into `checkout`."""
        return any(f"{url}/".startswith(f"{checkout.as_uri()}/") for url in self.editable_sources)


@functools.lru_cache(maxsize=256)
def find(search_path: str, hidden: tuple[Path, ...]) -> Toolchains:
    def is_visible(path: Path) -> bool:
        return path.is_absolute() and not any(path.resolve().is_relative_to(h) for h in hidden)

    folders = [f for f in map(Path, search_path.split(os.pathsep)) if is_visible(f) and f.is_dir()]
    variables = {name: os.environ[name] for name in SELECTORS if name in os.environ}
    roots = {root for folder in folders for root in _roots(folder)}
    for name, default in MANAGER_HOMES.items():
        if (manager := Path(os.environ.get(name) or Path.home() / default)).is_dir():
            variables[name] = str(manager)
            roots.add(manager)
    needed = sorted(
        root
        for root in roots
        if is_visible(root)
        and not Path.home().is_relative_to(root)
        and not any(root.is_relative_to(other) for other in (*SYSTEM, *roots - {root}))
    )
    return Toolchains(
        os.pathsep.join(map(str, dict.fromkeys(folders))),
        tuple(needed),
        variables,
        tuple(url for root in roots for url in _editable_sources(root)),
    )


def _roots(folder: Path) -> Iterator[Path]:
    yield _installation(folder)
    if folder == Path.home() / ".local/bin":
        yield Path.home() / ".local/lib"  # what `pip install --user` and `npm -g` put there
    if folder.resolve() in (Path("/usr/bin"), Path("/usr/sbin")):
        return
    # pipx, uv and a virtual environment's `python` are links to somewhere else.
    for program in folder.iterdir():
        if program.is_symlink() and program.exists():
            first_hop = Path(os.path.normpath(folder / program.readlink()))
            yield from (_installation(target.parent) for target in (first_hop, program.resolve()))


def _installation(folder: Path) -> Path:
    """The folder that a program is installed in.

    Never all of `~/.cargo` or `~/.local`, which hold credentials beside their `bin`.
    """
    parent = folder.parent
    shared = Path.home().is_relative_to(parent) or parent == Path.home() / ".local"
    if folder.name in ("bin", "shims") and not shared:
        in_package = (parent / "package.json").exists() and "node_modules" in parent.parts
        if in_package or any((parent / mark).exists() for mark in INSTALLATION_MARKS):
            return parent
    return folder


def _editable_sources(root: Path) -> Iterator[str]:
    for prefix in ("lib/", "versions/*/lib/", ""):
        for record in root.glob(f"{prefix}python*/*-packages/*.dist-info/direct_url.json"):
            origin = json.loads(record.read_bytes())
            if origin.get("dir_info", {}).get("editable"):
                yield origin["url"]
