"""Detecting the commands of npm and pnpm projects, from the scripts in package.json."""

import json
import re
from pathlib import Path

import yaml

from devorch.backlog.detection.commands import ProjectCommands
from devorch.backlog.detection.coverage import with_node_coverage

NODE_REPORTERS = (
    "--test-reporter=spec --test-reporter-destination=stdout "
    '--test-reporter=junit --test-reporter-destination="$DEVORCH_JUNIT"'
)
# Node's options that take no separate value, then the paths, up to the end of the command.
NODE_ARGUMENTS = re.compile(
    r"(?P<options>(?: +--(?:[\w-]+=\S+|(?:no|experimental|enable|expose)-[\w-]+(?<!loader)))*)"
    r"""(?P<paths>(?: +(?:[\w.*][\w./*-]*|"[\w./*-]+"|'[\w./*-]+'))*)(?= *&&| *$)"""
)
CHECK_SCRIPTS = {
    "lint": ["lint"],
    "types": ["typecheck", "type-check", "check-types", "test:types", "test:typescript"],
}
CALLS_A_SCRIPT = re.compile(r"\b(?:npm run|pnpm run|pnpm) ([\w:.-]+)(?= *&&| *$)")
REWRITES_FILES = re.compile(r" (--fix|--write|-w)\b")
RECURSIVE = {"-r", "--recursive"}
# With these, `pnpm -r test` still runs every package's tests. With `--filter` it would not.
HARMLESS_OPTIONS = {
    "run",
    "--color",
    "--parallel",
    "--stream",
    "--aggregate-output",
    "--if-present",
}
# Each package needs a report of its own, and only a shell in its folder can name one.
TEST_EACH_PACKAGE = (
    "pnpm -r --no-bail exec sh -c 'pnpm run --if-present test --reporter=default "
    """--reporter=junit --outputFile.junit="$DEVORCH_JUNIT_DIR$PWD/junit.xml"'"""
)


def with_scripts(root: Path, ci: list[str]) -> ProjectCommands:
    manifest = json.loads((root / "package.json").read_bytes())
    scripts: dict[str, str] = manifest.get("scripts", {})
    tool = "pnpm" if (root / "pnpm-lock.yaml").exists() else "npm"
    # Not `npm ci`: an agent that adds a dependency needs the lock file brought up to date.
    setup = "pnpm install --no-frozen-lockfile" if tool == "pnpm" else "npm install"
    if tool == "npm" and not (root / "package-lock.json").exists():
        setup += " --no-package-lock"
    packages = manifest.get("devDependencies", {})
    test = _workspace_test(root, scripts)
    test = test or _test(tool, scripts, has_jest_junit="jest-junit" in packages)
    test = with_node_coverage(test, scripts.get("test", ""), packages)
    checks = {name: f"{tool} run {script}" for name, script in _checks(scripts).items()}
    formats = REWRITES_FILES.search(scripts.get("format", ""))
    return ProjectCommands(tool, setup, test, checks, f"{tool} run format" if formats else "")


def _checks(scripts: dict[str, str]) -> dict[str, str]:
    """Choose the lint and type-check scripts. Skip any that `test` calls or that rewrite files."""
    in_test = CALLS_A_SCRIPT.findall(" && ".join(scripts.get(n, "") for n in ("pretest", "test")))
    usable = {name for name, text in scripts.items() if not REWRITES_FILES.search(text)}
    usable -= set(in_test)
    return {
        check: name
        for check, names in CHECK_SCRIPTS.items()
        if (name := next((name for name in names if name in usable), ""))
    }


def _test(tool: str, scripts: dict[str, str], has_jest_junit: bool) -> str:
    script = scripts.get("test", "")
    run = "pnpm test" if tool == "pnpm" else "npm test --"
    # Node's own options must come before the files, so the script is inlined.
    whole = CALLS_A_SCRIPT.sub(lambda call: _inlined(call, scripts), script)
    if len(re.findall(r"\bnode\b[^&]* --test(?= |$)", whole)) == 1:
        before, after = re.split(r" --test(?= |$)", whole, maxsplit=1)
        test = f"{before} --test {NODE_REPORTERS}{_with_test_files(after)}"
        return f"{tool} run pretest && {test}" if "pretest" in scripts else test
    # Options that we append reach only the script's last command, and no script that it calls.
    earlier, _, last = script.rpartition("&&")
    if (call := CALLS_A_SCRIPT.fullmatch(last.strip())) and call[1] in scripts:
        pretest = f"{tool} run pretest" if "pretest" in scripts else ""
        inner = f"{tool} run {call[1]}" + (" --" if tool == "npm" else "")
        run = " && ".join(filter(None, [pretest, earlier.strip(), inner]))
        last = scripts[call[1]].rpartition("&&")[2]
    if CALLS_A_SCRIPT.search(last):
        return f"{tool} test"
    if re.search(r"\bvitest\b", last):
        once = "" if "--run" in last.split() else " --run"  # Vitest refuses it twice
        reporters = '--reporter=default --reporter=junit --outputFile.junit="$DEVORCH_JUNIT"'
        return f"{run}{once} {reporters} $DEVORCH_TEST_FILES"
    if re.search(r"\bmocha\b", last):
        return f'{run} --reporter=xunit --reporter-option output="$DEVORCH_JUNIT"'
    if re.search(r"\bjest\b", last):
        run += " $DEVORCH_TEST_FILES"  # first, or Jest takes the files for reporters
        if not has_jest_junit:
            return run
        reporters = "--reporters=default --reporters=jest-junit"
        before, joint, jest = run.rpartition("&& ")
        return f'{before}{joint}JEST_JUNIT_OUTPUT_FILE="$DEVORCH_JUNIT" {jest} {reporters}'
    return f"{tool} test"


def _with_test_files(arguments: str) -> str:
    """Replace the paths in the arguments of `node --test` with $DEVORCH_TEST_FILES."""
    if not (found := NODE_ARGUMENTS.match(arguments)):
        return arguments
    paths = found["paths"].strip()
    files = f"${{DEVORCH_TEST_FILES:-{paths}}}" if paths else "$DEVORCH_TEST_FILES"
    return f"{found['options']} {files}{arguments[found.end() :]}"


def _inlined(call: re.Match[str], scripts: dict[str, str]) -> str:
    name = call[1]
    has_hooks = f"pre{name}" in scripts or f"post{name}" in scripts
    return scripts[name] if " --test" in scripts.get(name, "") and not has_hooks else call[0]


def _workspace_test(root: Path, scripts: dict[str, str]) -> str:
    """Return a pnpm monorepo's test command, or "" unless every package's tests use Vitest."""
    earlier, _, last = scripts.get("test", "pnpm -r test").rpartition("&&")
    words = set(last.split())
    if not (words & RECURSIVE and words - RECURSIVE - HARMLESS_OPTIONS == {"pnpm", "test"}):
        return ""
    tests = _test_scripts(root)
    if not (tests and all(re.search(r"\bvitest\b[^&;|]*$", script) for script in tests)):
        return ""
    pretest = "pnpm run pretest" if "pretest" in scripts else ""
    return " && ".join(filter(None, [pretest, earlier.strip(), TEST_EACH_PACKAGE]))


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
