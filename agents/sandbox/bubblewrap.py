"""The bubblewrap command line, and whether bubblewrap works here."""

import functools
import os
import shutil
import stat
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SYSTEM = tuple(map(Path, "/usr /etc /opt /nix /bin /sbin /lib /lib32 /lib64".split()))  # noqa: SIM905
NOBODY = "65534"
PASSWD = Path("/etc/passwd")
WAY_OUT = "Or set DEVORCH_SANDBOX=none to run commands unconfined, each after your approval."


@dataclass(frozen=True)
class Mounts:
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    aliases: tuple[tuple[Path, Path], ...] = ()
    tmp_mb: int = 1
    shm_mb: int = 1


@functools.lru_cache(maxsize=1024)
def command(mounts: Mounts, network: bool) -> tuple[str, ...]:
    words = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--unshare-user"]
    words += ["--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    if os.geteuid() == 0:
        words += ["--uid", NOBODY, "--gid", NOBODY]
    if network:
        words.append("--share-net")
    words += ["--proc", "/proc", "--dev", "/dev"]
    words += [*_tmpfs(Path("/dev/shm"), mounts.shm_mb), *_tmpfs(Path("/tmp"), mounts.tmp_mb)]
    # Parent folders first, since a later mount overrides an earlier one.
    for _, operation in sorted(_operations(mounts, network), key=lambda item: len(item[0].parts)):
        words += operation
    # Both are in memory, and cannot be given a size. The devices stay writable.
    return (*words, "--remount-ro", "/dev", "--remount-ro", "/")


def _tmpfs(folder: Path, megabytes: int) -> list[str]:
    size = ["--size", str(megabytes * 1024**2)] if can_size_folders() else []
    return [*size, "--tmpfs", str(folder)]


@functools.cache
def can_size_folders() -> bool:
    """True from bubblewrap 0.7 on."""
    return b"--size" in subprocess.run(["bwrap", "--help"], capture_output=True, check=False).stdout


def password_file(home: Path) -> Path:
    """One that gives the sandbox's user this home. The JVM and ssh look there, and not at $HOME."""
    user, group = (NOBODY, NOBODY) if os.geteuid() == 0 else (str(os.getuid()), str(os.getgid()))
    rows = [line.split(":") for line in os.fsdecode(PASSWD.read_bytes()).splitlines()]
    name = next((row[0] for row in rows if row[2:3] == [user]), "devorch")
    own = [name, "x", user, group, "", str(home), "/bin/bash"]
    others = (row for row in rows if row[2:3] != [user])
    content = os.fsencode("".join(":".join(row) + "\n" for row in (own, *others)))
    file = home.parent.with_name(".accounts") / home.name
    if not file.exists() or file.read_bytes() != content:
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(content)
    return file


def _operations(mounts: Mounts, network: bool) -> list[tuple[Path, list[str]]]:
    links = [path for path in SYSTEM if path.is_symlink()]
    readable = [path for path in (*SYSTEM, *mounts.readable) if path not in links and path.exists()]
    resolver = Path("/etc/resolv.conf")
    if network and resolver.is_symlink() and resolver.exists():
        readable.append(resolver.resolve())
    # Nothing needs hiding unless a readable folder holds it.
    exposed = [
        path
        for path in (*mounts.hidden, *_root_only_settings())
        if path.exists() and any(root in path.parents for root in readable)
    ]
    return [
        *((path, ["--symlink", str(path.readlink()), str(path)]) for path in links),
        *((p, _tmpfs(p, 1) if p.is_dir() else ["--bind", os.devnull, str(p)]) for p in exposed),
        *((path, ["--ro-bind", str(path), str(path)]) for path in readable),
        *((path, ["--bind", str(path), str(path)]) for path in mounts.writable),
        *((alias, ["--ro-bind", str(path), str(alias)]) for path, alias in mounts.aliases),
    ]


@functools.cache
def _root_only_settings() -> tuple[Path, ...]:
    """Under root, the sandbox's user is root to the filesystem, and could read /etc/shadow."""
    if os.geteuid() != 0:
        return ()
    found = []
    for parent, folders, files in os.walk("/etc"):
        for name in [*folders, *files]:
            details = Path(parent, name).lstat()
            if details.st_size and not details.st_mode & stat.S_IROTH:
                found.append(Path(parent, name))
                if name in folders:
                    folders.remove(name)
    return tuple(found)


def problem() -> str | None:
    """Start a trial sandbox. Returns what is wrong and the remedy, or None."""
    if sys.platform != "linux":
        return f"The sandbox needs Linux. On macOS, run the Docker Compose stack. {WAY_OUT}"
    if not shutil.which("bwrap"):
        return f"The sandbox needs bubblewrap: sudo apt-get install bubblewrap. {WAY_OUT}"
    trial = subprocess.run(
        [*command(Mounts(), False), "/bin/sh", "-c", ":"],
        capture_output=True,
        text=True,
        check=False,
    )
    if trial.returncode == 0:
        return None
    return (
        f"bubblewrap cannot start a sandbox here ({trial.stderr.strip()}). On Ubuntu 24.04, give "
        "/usr/bin/bwrap an AppArmor profile that allows userns; in a container, use the security "
        f"options of docker-compose.yml. docs/security.md has both. {WAY_OUT}"
    )
