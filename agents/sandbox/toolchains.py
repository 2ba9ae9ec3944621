"""Find the folders that the sandbox must mount so that the programs on PATH can run."""

import functools
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agents.sandbox.bubblewrap import SYSTEM

PYTHON = Path(sys.executable).resolve()  # runs devorch's own scripts in the sandbox
PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin", "libexec")
# A folder with all the files of one of these rows contains a toolchain and nothing else.
TOOLCHAIN_MARKS = (
    ("shims", "versions"),  # pyenv, rbenv
    ("shims", "installs"),  # asdf, mise
    ("conda-meta",),
    ("pkg/tool", "VERSION"),  # Go
    ("lib/jvm.cfg",),
    ("bin/m2.conf",),  # Maven
    ("lib/gradle-launcher-*.jar",),
    ("bin/yarn.js",),
    ("pnpm", "global"),
    ("host/fxr",),  # .NET
    ("chrome-sandbox",),
)
TOOLCHAIN_PLACES = (".nvm/versions/*/*", ".sdkman/candidates/*/*", ".local/share/pnpm")
# A folder with one of these has programs installed in it, but may be a project as well.
PREFIX_MARKS = (
    "pyvenv.cfg",
    "Cellar",  # Homebrew
    "lib/python3*/os.py",
    "lib/pypy*",
    "lib/node_modules",
    "lib/ruby",
    "lib/perl5",
    "lib/rustlib",
    "lib/*.so*",
    "lib64/*.so*",
)
PREFIX_PARTS = (*PROGRAM_FOLDERS, "lib", "lib64", "include", "share", "pyvenv.cfg", "Cellar", "opt")
# What `pip install --user` and `npm --global` put in ~/.local, which also contains credentials.
USER_LIBRARIES = ("lib/python*", "lib/node_modules", "lib/*.so*")
# Version managers look under $HOME unless told otherwise, and the sandbox has its own $HOME.
MANAGER_HOMES = {"RUSTUP_HOME": ".rustup", "ASDF_DATA_DIR": ".asdf", "VOLTA_HOME": ".volta"}
SELECTORS = ("PYENV_VERSION", "RUSTUP_TOOLCHAIN", "GOROOT", "JAVA_HOME")


@dataclass(frozen=True)
class Toolchains:
    path: str
    shown: tuple[Path, ...]
    """The folders and single programs to mount, besides the system's folders."""
    variables: dict[str, str]
    editable_sources: tuple[str, ...]

    def installs(self, checkout: Path) -> bool:
        """Return whether a Python on PATH has an editable install of `checkout`."""
        return any(f"{url}/".startswith(f"{checkout.as_uri()}/") for url in self.editable_sources)


def find(search_path: str, hidden: tuple[Path, ...]) -> Toolchains:
    listed = dict.fromkeys(map(Path, search_path.split(os.pathsep)))
    folders = tuple(f for f in listed if _is_visible(f, hidden) and os.path.isdir(f))  # noqa: PTH112
    variables = {name: os.environ[name] for name in SELECTORS if name in os.environ}
    for name, default in MANAGER_HOMES.items():
        if (manager := Path(os.environ.get(name) or Path.home() / default)).is_dir():
            variables[name] = str(manager)
    changed = tuple(folder.stat().st_mtime_ns for folder in folders)
    return _find(folders, tuple(variables.items()), hidden, changed)


@functools.lru_cache(maxsize=256)
def _find(
    folders: tuple[Path, ...],
    settings: tuple[tuple[str, str], ...],
    hidden: tuple[Path, ...],
    changed: tuple[int, ...],
) -> Toolchains:
    """Find the toolchains. `changed` is only a cache key, so that a new program is noticed."""
    variables = dict(settings)
    found = {Path(variables[name]) for name in variables.keys() & MANAGER_HOMES}
    for name in variables.keys() & {"GOROOT", "JAVA_HOME"}:
        found.update(_installation(Path(variables[name], "bin")))
    for folder in folders:
        found.update(_for_folder(folder, hidden))
    visible = {
        path
        for path in found
        if _is_visible(path, hidden) and not Path.home().resolve().is_relative_to(path.resolve())
    }
    pythons = {place for path in visible for place in (path, path.parent)} | {Path("/usr/local")}
    return Toolchains(
        os.pathsep.join(map(str, folders)),
        tuple(outermost(visible)),
        variables,
        tuple({url for place in pythons for url in _editable_sources(place)}),
    )


def needed_by(program: Path) -> Iterator[Path]:
    """Yield a program, and its installation folders if it is part of a known toolchain."""
    yield program
    yield from _installation(program.resolve().parent)
    if program.is_symlink():  # a virtual environment's `python` leads out of it
        yield from _installation((program.parent / program.readlink()).parent.resolve())


def outermost(paths: set[Path]) -> list[Path]:
    """Return the paths that are not inside a system folder or inside another of the paths."""
    return sorted(path for path in paths if not _is_covered(path, paths))


def _for_folder(folder: Path, hidden: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    entries = list(real.iterdir()) if os.access(real, os.R_OK) else []
    if real.is_relative_to("/usr"):
        yield folder
        entries = [e for e in entries if e.is_symlink() and not _is_system(e.resolve())]
    elif installation := list(_installation(real)):
        yield from (folder, *installation)
    elif all(entry.is_symlink() or _is_program(entry) for entry in entries):
        yield folder  # one mount, where one for each program would slow every command
    else:
        yield from (folder / entry.name for entry in entries if _is_program(entry))
    if real == (local := Path.home().resolve() / ".local") / "bin":
        yield from (path for pattern in USER_LIBRARIES for path in local.glob(pattern))
    links = [entry for entry in entries if entry.is_symlink() and _is_program(entry)]
    for link in (link for link in links if _is_visible(link, hidden)):
        yield from needed_by(link)


def _installation(folder: Path) -> Iterator[Path]:
    """Yield the folders that programs in `folder` need, if they are in a known toolchain."""
    if packages := [path for path in folder.parents if path.name == "node_modules"]:
        yield packages[-1]  # npm keeps a program's dependencies beside it
        return
    root = folder.parent if folder.name in PROGRAM_FOLDERS else folder
    home = Path.home().resolve()
    if home.is_relative_to(root) or root == home / ".local" or _is_system(root):
        return
    if any(map(root.match, TOOLCHAIN_PLACES)) or any(_has(root, row) for row in TOOLCHAIN_MARKS):
        yield root
    elif root != folder and any(_has(root, [mark]) for mark in PREFIX_MARKS):
        yield from (root / part for part in PREFIX_PARTS if (root / part).exists())
        if (root / "pyvenv.cfg").exists() and (python := root / "bin/python").exists():
            yield python
            if (real := python.resolve()).parent != folder:
                yield from _installation(real.parent)


def _has(root: Path, patterns: Iterable[str]) -> bool:
    return all(any(root.glob(pattern)) for pattern in patterns)


def _is_program(path: Path) -> bool:
    """Return whether a file is a program. Its mode is not enough, as on WSL's Windows drives."""
    with suppress(OSError):
        if path.suffix.lower() in (".dll", ".exe") or not path.is_file():
            return False
        if not os.access(path, os.X_OK) or "." not in path.name:
            return os.access(path, os.X_OK)
        with path.open("rb") as file:
            return file.read(4).startswith((b"#!", b"\x7fELF"))
    return False


def _is_system(path: Path) -> bool:
    return any(map(path.is_relative_to, SYSTEM))


def _is_visible(path: Path, hidden: tuple[Path, ...]) -> bool:
    return path.is_absolute() and not any(path.resolve().is_relative_to(h) for h in hidden)


def _is_covered(path: Path, others: set[Path]) -> bool:
    is_plain = path.resolve() == path
    return is_plain and (_is_system(path) or not others.isdisjoint(path.parents))


def _editable_sources(root: Path) -> Iterator[str]:
    for prefix in ("lib/", "versions/*/lib/", ""):
        for record in root.glob(f"{prefix}python*/*-packages/*.dist-info/direct_url.json"):
            origin = json.loads(record.read_bytes())
            if origin.get("dir_info", {}).get("editable"):
                yield origin["url"]
