"""Runs the Dockerfile's commands in a new Debian folder, and then `init` and `doctor` in that.

It needs root and debootstrap, but no Docker engine. This Python stands in for the base image's.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.dockerfile import ROOT, default_arguments, instructions

# What the base image has besides Python.
BASE = "ca-certificates,libbz2-1.0,libffi8,liblzma5,libreadline8t64,libsqlite3-0,netbase,tzdata"
PATH = "/usr/local/bin:/usr/sbin:/usr/bin"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
TRUST = dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT", "NODE_EXTRA_CA_CERTS"), "/etc/host.crt")
PROGRAMS = "uv poetry pdm node npm pnpm yarn cargo mvn gradle"
TRIAL = f"""
for program in {PROGRAMS}; do echo "$program: $($program --version 2>&1 | grep -m1 '[0-9]')"; done
go version
git init -q /repos/shop && cd /repos/shop
printf '[project]\\nname = "shop"\\nversion = "1"\\n[dependency-groups]\\ndev = ["pytest"]\\n' > pyproject.toml
echo 'def test_it(): pass' > test_it.py
uv lock -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm Start
devorch init && ANTHROPIC_API_KEY=none ANTHROPIC_BASE_URL=http://127.0.0.1:9 devorch doctor | tee /tmp/said
grep -q '^ok *suite' /tmp/said
"""  # noqa: E501


def run_in(root: Path, script: str, env: dict[str, str], *launcher: str) -> None:
    mounts = ["--bind", root, "/", "--bind", "/proc", "/proc", "--dev", "/dev", "--chdir", "/"]
    command = ["bwrap", *mounts, "--", *launcher, "sh", "-ec", script]
    subprocess.run(command, env={"PATH": PATH, "HOME": "/root"} | TRUST | env, check=True)


def make_base(root: Path, release: str) -> None:
    bootstrap = ["debootstrap", "--variant=minbase", f"--include={BASE}", release, root]
    subprocess.run(bootstrap, check=True, stdout=subprocess.DEVNULL)
    shutil.copy(CERTIFICATES, root / "etc/host.crt")
    for name in ("/etc/hosts", "/etc/resolv.conf"):
        shutil.copy(name, root / name[1:])
    version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    own, local = Path(sys.base_prefix), root / "usr/local"
    without = shutil.ignore_patterns("site-packages", "test")
    shutil.copytree(own / "lib" / version, local / "lib" / version, ignore=without)
    for file in (*own.glob("lib/libpython*"), own / "bin" / version):
        shutil.copy(file, local / file.relative_to(own))
    for name in ("python", "python3"):
        (local / "bin" / name).symlink_to(version)
    run_in(root, "ldconfig && python -m ensurepip --default-pip", {})


def build(root: Path, arguments: dict[str, str]) -> None:
    for verb, rest in instructions():
        if verb == "FROM":
            make_base(root, rest.rpartition("-")[2])
        elif verb == "RUN":
            run_in(root, rest, arguments)
        elif verb == "COPY":
            source, target = rest.split()
            kept = (ROOT / ".dockerignore").read_text().split()
            names = [name[1:] for name in kept if name[0] == "!"] if source == "." else [source]
            (folder := root / target[1:]).mkdir(exist_ok=True)
            subprocess.run(["cp", "-r", *names, folder], cwd=ROOT, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--uid", default="1000")
    uid = parser.parse_args().uid
    with tempfile.TemporaryDirectory(prefix="devorch-image-") as folder:
        os.chmod(folder, 0o755)  # noqa: PTH101
        build(root := Path(folder), default_arguments() | {"UID": uid})
        size = subprocess.run(["du", "-sh", root], capture_output=True, text=True).stdout.split()[0]
        # As docker-compose.yml runs a worker.
        as_worker = ("setpriv", f"--reuid={uid}", "--bounding-set=-all,+setfcap", "--inh-caps=-all")
        run_in(root, TRIAL, {"DEVORCH_HOME": "/data", "HOME": "/home/devorch"}, *as_worker)
    print(f"The Dockerfile's commands ran, for user {uid}, and left {size}.")


if __name__ == "__main__":
    main()
