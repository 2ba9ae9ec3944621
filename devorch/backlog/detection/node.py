"""Detecting the commands of npm, pnpm and Yarn projects, from the scripts in package.json."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from devorch.backlog.detection.commands import CI, ProjectCommands

CHECK_SCRIPTS = {
    "lint": ["lint"],
    "types": ["typecheck", "type-check", "check-types", "test:types", "test:typescript"],
}
CALLS_A_SCRIPT = re.compile(r"\b(?:npm run|(?:pnpm|yarn)(?: run)?) ([\w:.-]+)(?= *&&| *$)")
REWRITES_FILES = re.compile(r" (--fix|--write|-w)\b")
LOCK_FILES = {"pnpm": "pnpm-lock.yaml", "yarn": "yarn.lock", "npm": "package-lock.json"}
# pnpm otherwise downloads the pinned version, and refuses it if a mirror drops its signature.
KEEP_INSTALLED_PNPM = "(cd && pnpm config set manage-package-manager-versions false)"
KNOWN_RUNNER = re.compile(r"\b(jest|vitest|mocha)\b| --test\b")
MEASURES_ITSELF = re.compile(r"\b(jest|vitest|c8|nyc)\b")


def detect(root: Path, ci: CI) -> ProjectCommands:
    manifest = json.loads((root / "package.json").read_bytes())
    scripts: dict[str, str] = manifest.get("scripts", {})
    named, _, pinned = manifest.get("packageManager", "").partition("@")
    locked = (tool for tool, file in LOCK_FILES.items() if (root / file).exists())
    tool = named if named in LOCK_FILES else next(locked, "npm")
    uses = " ".join([*scripts.values(), *manifest.get("devDependencies", {})])
    test = _test(root, tool, manifest)
    if "c8" in manifest.get("devDependencies", {}):
        is_measured = MEASURES_ITSELF.search(" ".join(_with_called(scripts, "test").values()))
        test = "--coverage " + (test if is_measured else f"c8 --check-coverage=false {test}")
    elif re.search(r"\bjest\b|@vitest/coverage-", uses) and not _configures_coverage(root):
        # Jest rewrites the code to measure it, which some suites cannot bear.
        is_known_to_work = "coverage" in uses or not ci.leaves_out("--coverage", "coverage")
        test = f"--coverage {test}" if is_known_to_work else test
    formats = REWRITES_FILES.search(scripts.get("format", ""))
    checks: dict[str, str] = {}
    possible: dict[str, str] = {}
    for name, script in _checks(scripts).items():
        callers = (each for each in scripts if script in _with_called(scripts, each))
        (possible if ci.leaves_out(*callers) else checks)[name] = f"{tool} run {script}"
    return ProjectCommands(
        tool,
        _setup(root, tool, pinned),
        f"devorch-results {test}",
        checks=checks,
        possible_checks=possible,
        format=f"{tool} run format" if formats else "",
        has_cheap_mutants=bool(KNOWN_RUNNER.search(uses)),
    )


def _configures_coverage(root: Path) -> bool:
    """Return whether the runner's settings turn coverage on, perhaps with a threshold to keep."""
    files = [root / "package.json", *root.glob("jest.config.*"), *root.glob("vite*.config.*")]
    return any(
        re.search(rb"""(collectCoverage|enabled)["']?: *true""", f.read_bytes()) for f in files
    )


def _setup(root: Path, tool: str, pinned: str) -> str:
    """Return an install that updates the lock file, which an agent's new dependency needs."""
    if tool == "pnpm":
        install = "pnpm install --no-frozen-lockfile"
        return f"{KEEP_INSTALLED_PNPM} && {install}" if _has_pnpm_like(pinned) else install
    if tool == "yarn":
        return "YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install"
    return "npm install" + " --no-package-lock" * (not (root / LOCK_FILES["npm"]).exists())


def _has_pnpm_like(version: str) -> bool:
    """Return whether the machine's pnpm has the same major version."""
    if not (version and shutil.which("pnpm")):
        return False
    own = subprocess.run(["pnpm", "--version"], cwd="/", capture_output=True, text=True).stdout
    return own.partition(".")[0] == version.partition(".")[0]


def _test(root: Path, tool: str, manifest: dict[str, Any]) -> str:
    script = manifest.get("scripts", {}).get("test", "")
    if script and "no test specified" not in script:
        return f"{tool} test"
    if tool == "pnpm" and (root / "pnpm-workspace.yaml").exists():
        return "pnpm -r --no-bail test"
    if not manifest.get("workspaces"):
        return f"{tool} test"
    if tool == "yarn" and (root / ".yarnrc.yml").exists():
        return "yarn workspaces foreach --all run test"
    return "npm test --workspaces --if-present"  # Yarn 1 fails on a package with no such script


def _with_called(scripts: dict[str, str], name: str) -> dict[str, str]:
    """Return the scripts that run when this one does."""
    found, pending = {}, [name]
    while pending:
        for each in (f"pre{pending[-1]}", f"post{pending[-1]}", pending.pop()):
            if each in scripts and each not in found:
                found[each] = scripts[each]
                pending += CALLS_A_SCRIPT.findall(scripts[each])
    return found


def _checks(scripts: dict[str, str]) -> dict[str, str]:
    """Choose the lint and type-check scripts. Skip any that `test` calls or that rewrite files."""
    usable = {name for name, text in scripts.items() if not REWRITES_FILES.search(text)}
    usable -= _with_called(scripts, "test").keys()
    return {
        check: name
        for check, names in CHECK_SCRIPTS.items()
        if (name := next((name for name in names if name in usable), ""))
    }
