"""Detecting the commands of Go and Rust projects."""

import shutil
from pathlib import Path

from devorch.backlog.detection.commands import ProjectCommands, invocation


def go(root: Path, ci: list[str]) -> ProjectCommands:
    reporting = 'gotestsum --junitfile "$DEVORCH_JUNIT" ./...'
    test = reporting if shutil.which("gotestsum") else "go test ./..."
    vet = invocation(ci, "go vet")
    return ProjectCommands("Go", "go mod download", test, {"vet": vet} if vet else {}, "gofmt -w .")


def cargo(root: Path, ci: list[str]) -> ProjectCommands:
    clippy = invocation(ci, "cargo clippy")
    checks = {"clippy": clippy.replace("clippy", "clippy --offline", 1)} if clippy else {}
    is_formatted = invocation(ci, "cargo fmt") or any(root.glob("*rustfmt.toml"))
    return ProjectCommands(
        "Cargo",
        "cargo fetch",
        "cargo test --offline",
        checks=checks if shutil.which("cargo-clippy") else {},
        format="cargo fmt" if is_formatted and shutil.which("cargo-fmt") else "",
    )
