"""Detecting the commands of Go, Cargo, Maven and Gradle projects."""

import os
import shlex
import shutil
from pathlib import Path

from devorch.backlog.detection.commands import CI, ProjectCommands, files_named
from gitops.runner import Git

GO_WORKSPACE = "$(go list -m -f '{{.Dir}}/...')"


def go(root: Path, ci: CI) -> ProjectCommands:
    vet = ci.invocation("go vet")
    return ProjectCommands(
        "Go",
        "" if (root / "vendor/modules.txt").exists() else "go mod download",
        f"devorch-results go test {'./...' if (root / 'go.mod').exists() else GO_WORKSPACE}",
        checks={"vet": vet} if vet else {},
        format="gofmt -w .",
        has_cheap_mutants=True,
    )


def cargo(root: Path, ci: CI) -> ProjectCommands:
    clippy = ci.invocation("cargo clippy")
    checks = {"clippy": clippy.replace("clippy", "clippy --offline", 1)} if clippy else {}
    is_formatted = ci.invocation("cargo fmt") or any(root.glob("*rustfmt.toml"))
    options = "--offline --workspace --no-fail-fast"
    test = f"devorch-results cargo test {options}"
    uses_nextest = ci.invocation("cargo nextest") or (root / ".config/nextest.toml").exists()
    if uses_nextest and shutil.which("cargo-nextest"):
        doctests = f" && {test} --doc" if files_named(root, "*src/lib.rs") else ""
        test = f"devorch-results cargo nextest run {options}{doctests}"  # it runs no doctest
    return ProjectCommands(
        "Cargo",
        "cargo fetch",
        test,
        checks=checks if shutil.which("cargo-clippy") else {},
        format="cargo fmt" if is_formatted and shutil.which("cargo-fmt") else "",
    )


# Maven and Gradle fetch some of what tests need only when they run them, and `test` has no
# network. So `setup` runs them once, and then deletes what it built.
def maven(root: Path, ci: CI) -> ProjectCommands:
    mvn = _wrapper(root, "mvnw") or "mvn"
    setup = f"{mvn} -B test -Dmaven.test.failure.ignore && rm -rf {_in_modules(root, 'target')}"
    return ProjectCommands("Maven", setup, f"devorch-results {mvn} -B -o --fail-at-end test")


def gradle(root: Path, ci: CI) -> ProjectCommands:
    run = f"{_wrapper(root, 'gradlew') or 'gradle'} --no-daemon --console=plain --continue"
    built = f"{_in_modules(root, 'build')} .gradle .kotlin buildSrc/.gradle"
    setup = f"{run} testClasses && ({run} test || true) && rm -rf {built}"
    return ProjectCommands("Gradle", setup, f"devorch-results {run} --offline test")


def _wrapper(root: Path, name: str) -> str:
    return f"./{name}" if os.access(root / name, os.X_OK) else ""


def _in_modules(root: Path, name: str) -> str:
    """Return the folder of this name in each module, for the shell, unless git tracks it."""
    manifests = files_named(root, "*pom.xml", "*.gradle", "*.gradle.kts")
    modules = {Path(), *(Path(path).parent for path in manifests if "src/" not in path)}
    modules |= {Path(path.partition("/src/")[0]) for path in files_named(root, "*/src/*")}
    folders = sorted(f"./{module / name}" for module in modules)
    tracked = Git(work_tree=root)("--literal-pathspecs", "ls-files", "-z", "--", *folders).fields
    return shlex.join(f for f in folders if not any(f"./{t}".startswith(f"{f}/") for t in tracked))
