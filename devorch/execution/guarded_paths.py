"""Which changes a person must see before they are pushed, since a push can run them."""

import fnmatch
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import yaml

from agents.proof.paths import CI_DEFINITIONS, is_test_file
from agents.recipe import USUAL_SETUP_INPUTS, matches
from agents.text import first_few
from devorch.models import Project, Task
from gitops.history import merge_bases
from gitops.runner import Git
from gitops.workspace import Workspace
from policy.patterns import InvalidPattern, check_path_pattern, matches_path
from policy.shell import LAUNCHERS, Words, analyse

# Keys whose values are commands, on the common CI services.
COMMAND_KEY = re.compile(
    r"run|(\w*_)?(scripts?|install|success|failure|deploy)|commands?|cmd|entrypoint|args"
    r"|(ba)?sh|ps|pwsh|powershell|main|pre|post|(file|script)(Path|_path)"
)
FOLDER_KEY = re.compile(r"working[-_]?directory|cwd|dir", re.IGNORECASE)
INCLUDE_KEYS = ("uses", "local", "include", "template")
INTERPRETER = re.compile(
    r"(ba|da|z|k)?sh|source|\.|python[\d.]*|node|tsx|ts-node|zx|deno|bun|ruby|perl|php|pwsh"
    r"|powershell|Rscript|groovy|lua|elixir"
)
RUNNERS = ("uv", "poetry", "pdm", "hatch", "pipenv", "pipx", "go", "coverage")  # before `run FILE`
BEFORE_A_PROGRAM = re.compile(r"xvfb-run|-.*|\w+=.*|\d+[smh]?")
TAKES_A_VALUE = re.compile(r"-[WXpC]|-\w*[oO]|--(with|python|group|extra|package|project|spec)")
# These count as run wherever they appear: `bundle exec ./bin/deploy`, `ssh host <deploy.sh`.
OWN_PROGRAM = re.compile(r"\./([\w.-]+/)*[a-z][\w-]*")
SHELL_SCRIPT = re.compile(r"(?<![\w.*/-])[\w.*/-]+\.(?:sh|bash|ps1)\b")
ONLY_READS = re.compile(r"\b(shellcheck|shfmt)\b.*")
LOADS_A_FILE = ("-r", "--require", "--import", "--loader")
# What stands for the checkout's folder before a path, such as `${{ github.workspace }}/`.
ROOT = re.compile(r"""(\$\{\{[^}]*\}\}|\$\{?\w+\}?|\$\([^)]*\))(?="?/)""")
EXPRESSION = re.compile(r"\$\{\{.*?\}\}")
GROOVY_STEP = re.compile(
    r"""\b(?:sh|bat|pwsh|load)\b[\s(]*(?:script:\s*)?('{3}|"{3}|['"])(.*?)\1""", re.S
)
GROOVY_FOLDER = re.compile(r"""\bdir\(\s*['"](.*?)['"]""")


def guarded_paths(
    project: Project, workspace: Workspace, base: str, start: str, commit: str
) -> set[str]:
    """Return the guarded paths that `commit` changes from `start`, which may be in a stack."""
    changed = {change.path for change in workspace.changes(start, commit)}
    guarded = {p for p in changed if matches(p, CI_DEFINITIONS) or matches_path(p, project.guarded)}
    # The commit's own definitions count too: one may have been approved in an earlier push.
    commits = {base, start, commit} if guarded else {base, start}
    scripts = {path for each in commits for path in scripts_of_ci(workspace, each)}
    by_glob = (fnmatch.filter(changed, script) for script in scripts if "*" in script)
    return guarded.union(changed & scripts, *by_glob)


def caution_about_push(
    task: Task, workspace: Workspace, base: str, start: str, commit: str, tip: str
) -> str:
    """Return why a person must approve moving the task's branch from `tip` to `commit`, or ""."""
    paths = guarded_paths(task.project, workspace, base, start, commit)

    def unchanged_since(pushed: str) -> set[str]:
        return paths - {change.path for change in workspace.changes(pushed, commit)}

    if paths and task.brings_in:
        paths -= unchanged_since(task.brings_in)
    if paths and tip:  # a change that was pushed while nothing ran the file was never approved
        fork = next(iter(merge_bases(workspace, tip, [start])), start)
        paths -= unchanged_since(tip) & guarded_paths(task.project, workspace, fork, fork, tip)
    if not paths:
        return ""
    if problem := _problem_with_guarded(task.project):
        return f"a setting must be fixed: in `guarded`, {problem}"
    return f"it changes guarded paths, CI definitions or their scripts: {first_few(sorted(paths))}"


def _problem_with_guarded(project: Project) -> str:
    """Return the error in the `guarded` setting, if any. An invalid pattern guards every path."""
    try:
        for pattern in project.guarded:
            check_path_pattern(pattern)
    except InvalidPattern as error:
        return str(error)
    return ""


def scripts_of_ci(workspace: Workspace, commit: str) -> frozenset[str]:
    """Return the paths and globs of the scripts that this commit's CI definitions run."""
    return _scripts(workspace.git_dir, commit)


@lru_cache(maxsize=32)
def _scripts(git_dir: Path, commit: str) -> frozenset[str]:
    wanted, read = {*CI_DEFINITIONS, "*/Jenkinsfile*"}, set[str]()
    scripts: set[str] = set()
    included: set[str] = set()
    while wanted:
        for path, text in _texts(Git(git_dir), commit, wanted).items():
            definition = _Definition(path, text)
            scripts.update(definition.scripts())
            included.update(definition.included())
        read |= wanted
        wanted = {f":(literal){path}" for path in included} - read
    return frozenset({path for path in scripts if not _is_ordinary_work(path)} | included)


def _is_ordinary_work(path: str) -> bool:
    """Return whether the path is a manifest or a test, and not a shell script."""
    is_script = posixpath.splitext(path)[1] in ("", ".sh", ".bash", ".ps1")
    return not is_script and (is_test_file(path) or matches(path, USUAL_SETUP_INPUTS))


def _texts(git: Git, commit: str, pathspecs: set[str]) -> dict[str, str]:
    rows = git("grep", "-Iz", "-e", "", commit, "--", *pathspecs, allow=(0, 1)).stdout
    lines = defaultdict(list)
    for row in rows.decode(errors="replace").split("\n"):
        name, _, line = row.partition("\0")
        lines[name.removeprefix(f"{commit}:")].append(line)
    return {path: "\n".join(text) for path, text in lines.items()}


class _Definition:
    def __init__(self, path: str, text: str) -> None:
        self.folder = posixpath.dirname(path)
        self.values: list[tuple[str, str]] = []  # each with its key
        if posixpath.basename(path).startswith("Jenkinsfile"):
            self.values += [("run", step[1]) for step in GROOVY_STEP.findall(text)]
            self.values += [("dir", folder) for folder in GROOVY_FOLDER.findall(text)]
        elif path.endswith((".yml", ".yaml", ".json")):
            with suppress(yaml.YAMLError, RecursionError):  # CI cannot run such a file either
                self.values += _values(list(yaml.load_all(text, yaml.BaseLoader)))

    def scripts(self) -> Iterator[str]:
        commands = [ROOT.sub(".", text) for key, text in self.values if COMMAND_KEY.fullmatch(key)]
        parts = [part for text in commands for part in analyse(EXPRESSION.sub("x", text)).parts]
        names = [name for part in parts for name in _files_run_by(part)]
        for text in commands:
            with_globs = EXPRESSION.sub("*", ONLY_READS.sub("", text))
            names += SHELL_SCRIPT.findall(with_globs.replace("\\", "/"))
        # Working directories are not tracked, so try each path in every folder that CI enters.
        folders = {"", self.folder}
        folders |= {ROOT.sub(".", text) for key, text in self.values if FOLDER_KEY.fullmatch(key)}
        folders |= {part[1] or "" for part in parts if part[1:] and part[0] in ("cd", "pushd")}
        for name in names:
            yield from (posixpath.normpath(posixpath.join(folder, name)) for folder in folders)

    def included(self) -> Iterator[str]:
        """Yield the paths of the other definitions that this one uses, such as a local action."""
        for key, text in self.values:
            path = posixpath.normpath(text.lstrip("/"))
            if key not in INCLUDE_KEYS or path.startswith("..") or "\0" in path:
                continue
            if path.endswith((".yml", ".yaml")):
                yield path
            elif text.startswith("./"):
                yield from (posixpath.normpath(f"{path}/action.{end}") for end in ("yml", "yaml"))


def _values(data: object) -> Iterator[tuple[str, str]]:
    pending, seen = [("", data)], set()
    while pending:
        key, node = pending.pop()
        if isinstance(node, str):
            yield key, node
        elif isinstance(node, dict | list) and (key, id(node)) not in seen:
            seen.add((key, id(node)))
            pending += node.items() if isinstance(node, dict) else ((key, item) for item in node)


def _files_run_by(command: Words) -> Iterator[str]:
    words = [word or "" for word in command]
    if words and not words[0].startswith("-"):  # a CI action's arguments have no program
        programs = (w for w in words if w not in LAUNCHERS and not BEFORE_A_PROGRAM.fullmatch(w))
        yield next(filter(None, programs), "")
    yield from filter(OWN_PROGRAM.fullmatch, words)
    for index, word in enumerate(words):
        runs_a_file = word == "run" and index == 1 and words[0] in RUNNERS
        if runs_a_file or (
            INTERPRETER.fullmatch(posixpath.basename(word)) and (word != "." or not index)
        ):
            yield from _arguments_run(words[index + 1 :])


def _arguments_run(arguments: list[str]) -> Iterator[str]:
    """Yield the files among an interpreter's arguments that it runs: preloads, then the script."""
    for before, word in zip(["", *arguments], arguments, strict=False):
        if word in ("-m", "--test", "--check"):
            return
        if re.fullmatch(r"-\w*c", before):
            yield from (name for part in analyse(word).parts for name in _files_run_by(part))
        elif not word.startswith("-"):
            yield word
            if not (TAKES_A_VALUE.fullmatch(before) or before in LOADS_A_FILE or word == "run"):
                return
