"""A pnpm workspace whose packages each run their own tests."""

import json
import re
from pathlib import Path

import yaml

RECURSIVE = {"-r", "--recursive"}
# Words that leave it a run of every package's test script. A `--filter` would not.
NEUTRAL = {"run", "--color", "--parallel", "--stream", "--aggregate-output", "--if-present"}
# Each package needs a report of its own, and only a shell in its folder can name one.
IN_EACH_PACKAGE = (
    "pnpm -r --no-bail exec sh -c 'pnpm run --if-present test --reporter=default "
    """--reporter=junit --outputFile.junit="$DEVORCH_JUNIT_DIR$PWD/junit.xml"'"""
)


def with_reports(root: Path, scripts: dict[str, str]) -> str:
    """The root's test script, made to write reports. Empty unless every package uses Vitest."""
    earlier, _, last = scripts.get("test", "pnpm -r test").rpartition("&&")
    words = set(last.split())
    if not (words & RECURSIVE and words - RECURSIVE - NEUTRAL == {"pnpm", "test"}):
        return ""
    tests = _test_scripts(root)
    if not (tests and all(re.search(r"\bvitest\b[^&;|]*$", script) for script in tests)):
        return ""
    pretest = "pnpm run pretest" if "pretest" in scripts else ""
    return " && ".join(filter(None, [pretest, earlier.strip(), IN_EACH_PACKAGE]))


def _test_scripts(root: Path) -> list[str]:
    definition = root / "pnpm-workspace.yaml"
    if not definition.exists():
        return []
    patterns = (yaml.safe_load(definition.read_bytes()) or {}).get("packages", [])

    def manifests(patterns: list[str]) -> set[Path]:
        return {file for p in patterns for file in root.glob(str(Path(p, "package.json")))}

    members = manifests([pattern for pattern in patterns if not pattern.startswith("!")])
    members -= manifests([pattern[1:] for pattern in patterns if pattern.startswith("!")])
    scripts = (
        json.loads(file.read_bytes()).get("scripts", {})
        for file in members - {root / "package.json"}
        if "node_modules" not in file.relative_to(root).parts
    )
    return [each["test"] for each in scripts if "test" in each]
