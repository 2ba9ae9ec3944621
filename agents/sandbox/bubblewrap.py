"""Build the bubblewrap command line, and check that bubblewrap works on this machine."""

import functools
import os
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

SYSTEM = tuple(map(Path, "/usr /etc /nix /bin /sbin /lib /lib32 /lib64".split()))  # noqa: SIM905
# System folders that may contain private files, and how many levels deep to search each.
SEARCHED = {"/etc": 20, "/usr/local": 3, "/usr/src": 3}
NOBODY = "65534"
PASSWD = Path("/etc/passwd")
ALTERNATIVE = "Or set DEVORCH_SANDBOX=none to run commands unconfined, each after your approval."
UBUNTU_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
ON_UBUNTU = """\
This kernel restricts user namespaces, as Ubuntu's does from 24.04, and in containers too \
(kernel.apparmor_restrict_unprivileged_userns = 1). On the host, save these lines as \
/etc/apparmor.d/bwrap, and run `sudo apparmor_parser -r /etc/apparmor.d/bwrap`:
  abi <abi/4.0>,
  profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }
Under Compose, also set DEVORCH_APPARMOR=bwrap, and run `docker compose up --detach` again."""
IN_A_CONTAINER = (
    "It needs user namespaces. In a container, set the security options `seccomp`, `apparmor` and "
    "`systempaths` to `unconfined`, as devorch's Compose stack does."
)


@dataclass(frozen=True)
class Mounts:
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    aliases: tuple[tuple[Path, Path], ...] = ()
    tmp_mb: int = 1
    shm_mb: int = 1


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
    """Return whether bubblewrap can limit the size of a tmpfs, as it can from version 0.7."""
    return b"--size" in subprocess.run(["bwrap", "--help"], capture_output=True, check=False).stdout


def password_file(home: Path) -> Path:
    """Write a passwd file that makes `home` the user's home, as the JVM and ssh ignore $HOME."""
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
    resolver = [Path("/etc/resolv.conf")] if network else []
    wanted = [path for path in (*SYSTEM, *mounts.readable, *resolver) if os.path.exists(path)]  # noqa: PTH110
    folders = {path.resolve() for path in wanted}
    # Nothing needs hiding unless a readable folder contains it.
    hidden = {
        path.resolve() for path in (*mounts.hidden, *_private_system_files()) if path.exists()
    }
    exposed = {path for path in hidden if not folders.isdisjoint(path.parents)}
    mounted = {*folders, *exposed, *mounts.writable}

    def shows_anyway(path: Path) -> bool:
        nearest = next((above for above in path.parents if above in mounted), None)
        return nearest in folders

    links = {link for path in wanted for link in _links_to(path) if not shows_anyway(link)}
    readable = (path for path in sorted(folders) if path in exposed or not shows_anyway(path))
    return [
        *((p, _tmpfs(p, 1) if p.is_dir() else ["--bind", os.devnull, str(p)]) for p in exposed),
        *((path, ["--symlink", str(path.readlink()), str(path)]) for path in sorted(links)),
        *((path, ["--ro-bind-try", str(path), str(path)]) for path in readable),
        *((path, ["--bind", str(path), str(path)]) for path in mounts.writable),
        *((alias, ["--ro-bind", str(path), str(alias)]) for path, alias in mounts.aliases),
    ]


def _links_to(path: Path) -> Iterator[Path]:
    """Yield each symlink that is followed when an existing path is resolved."""
    for step in (*reversed(path.parents), path):
        if step.is_symlink():
            link = step.parent.resolve() / step.name
            yield link
            yield from _links_to(link.parent / link.readlink())


def _private_system_files() -> Iterator[Path]:
    """Yield system files that we can read and other users cannot, such as /etc/shadow."""
    pending = list(SEARCHED.items())
    while pending:
        folder, depth = pending.pop()
        with suppress(OSError):
            for entry in list(os.scandir(folder)):
                mode = entry.stat(follow_symlinks=False).st_mode
                is_program = stat.S_ISREG(mode) and mode & stat.S_IXUSR and folder.endswith("bin")
                if not (mode & stat.S_IROTH or is_program):
                    if os.access(entry.path, os.X_OK if stat.S_ISDIR(mode) else os.R_OK):
                        yield Path(entry.path)
                elif stat.S_ISDIR(mode) and depth > 1:
                    pending.append((entry.path, depth - 1))


def problem() -> str | None:
    """Start a sandbox as a probe. Return what is wrong and how to fix it, or None."""
    if sys.platform != "linux":
        return f"The sandbox needs Linux. On macOS, run the Docker Compose stack. {ALTERNATIVE}"
    if not shutil.which("bwrap"):
        return f"The sandbox needs bubblewrap: sudo apt-get install bubblewrap. {ALTERNATIVE}"
    probe = subprocess.run(
        [*command(Mounts(), False), "/bin/sh", "-c", ":"],
        capture_output=True,
        text=True,
        check=False,
    )
    if probe.returncode == 0:
        return None
    is_restricted = UBUNTU_SWITCH.exists() and UBUNTU_SWITCH.read_text().strip() == "1"
    advice = ON_UBUNTU if is_restricted else IN_A_CONTAINER
    return (
        f"bubblewrap cannot start a sandbox here ({probe.stderr.strip()}). {advice}\n{ALTERNATIVE}"
    )
