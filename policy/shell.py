"""Split a shell command line into the simple commands that it would run."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

BASH = Language(tree_sitter_bash.language())
MAX_NESTING = 4  # of `bash -c "bash -c ..."`

SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
# Programs whose arguments name another program to run.
LAUNCHERS = {
    "builtin",
    "command",
    "coproc",
    "devorch-results",
    "doas",
    "env",
    "exec",
    "find",
    "flock",
    "nice",
    "nohup",
    "setsid",
    "stdbuf",
    "sudo",
    "time",
    "timeout",
    "watch",
    "xargs",
}
# If one of these appears in the middle of a setting, a second command was probably meant.
COMMON_PROGRAMS = re.compile(
    r"(?:\S*bin/[\w.-]+|\./(?:\S+\.sh|\w+w)|python[\d.]*|pip3?|uv|poetry|pytest|tox|mypy|ruff"
    r"|flake8|black|node|npm|npx|pnpm|yarn|tsc|eslint|go|cargo|make|mvn|gradle|bundle|dotnet"
    r"|bash|sh|cd|echo|git|curl|wget|ssh|rm|sudo)(?!\S)"
)
EXPANSIONS = {
    "simple_expansion",
    "expansion",
    "command_substitution",
    "process_substitution",
    "arithmetic_expansion",
    "ansi_c_string",
    "brace_expression",
}
# Statements that run no program but can change what the next one does, such as `PATH=...`.
STATE_CHANGES = {
    "variable_assignment",
    "declaration_command",
    "unset_command",
    "function_definition",
    "for_statement",
}

Words = tuple[str | None, ...]  # None is a word that is known only at run time


@dataclass(frozen=True)
class CommandLine:
    parts: tuple[Words, ...]
    """Every simple command, as written."""
    programs: tuple[Words, ...]
    """The commands without directories, plus any that launchers such as `env` would start."""
    has_side_effects: bool
    """Whether the line itself sets variables or writes files, which no rule covers."""
    malformed: bool


def analyse(source: str, nesting: int = 0) -> CommandLine:
    # bash drops a line continuation even inside a word; the grammar takes it for a space.
    root = Parser(BASH).parse(source.replace("\\\n", "").encode(errors="replace")).root_node
    nodes = list(_walk(root))
    parts = tuple(_words(node) for node in nodes if node.type == "command")
    return CommandLine(
        parts=parts,
        programs=tuple(program for part in parts for program in _programs(part, nesting)),
        has_side_effects=any(n.type in STATE_CHANGES or _writes_file(n) for n in nodes),
        malformed=root.has_error or any(map(_hides_backticks, nodes)),
    )


def _walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.children))


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _words(command: Node) -> Words:
    nodes = command.children_by_field_name("name") + command.children_by_field_name("argument")
    # In `git >log push`, the grammar parses `push` as part of the redirection.
    if command.parent and command.parent.type == "redirected_statement":
        for redirect in command.parent.children_by_field_name("redirect"):
            nodes += redirect.children_by_field_name("destination")[1:]
    return tuple(map(_literal, nodes))


def _literal(word: Node) -> str | None:
    for node in _walk(word):
        if node.type in EXPANSIONS or (node.type == "word" and re.search(r"[*?{\[]", _text(node))):
            return None
    try:
        return "".join(shlex.split(_text(word)))
    except ValueError:
        return None


def _writes_file(node: Node) -> bool:
    if node.type != "file_redirect":
        return False
    return not re.fullmatch(r"\d*<.*|\d*>&\s*[\d-]+|[\d&]*>>?\s*/dev/null", _text(node))


def _hides_backticks(node: Node) -> bool:
    """Return whether a here-document has backticks, which bash runs but the grammar misses."""
    if node.type != "heredoc_redirect":
        return False
    quoted = any(c.type == "heredoc_start" and _text(c)[0] in "'\"\\" for c in node.children)
    return not quoted and "`" in _text(node)


def _programs(words: Words, nesting: int) -> Iterator[Words]:
    starts = [0]
    if words and PurePosixPath(words[0] or "").name in LAUNCHERS:
        # Each launcher has its own options, so any literal argument may be the program.
        starts += [index for index, word in enumerate(words) if index and word]
    for start in starts:
        first, *arguments = words[start:] or (None,)
        name = first and PurePosixPath(first).name
        yield (name, *arguments)
        if name == "eval":
            yield from _script_programs(arguments, nesting)
        elif name in SHELLS and any(re.fullmatch(r"-\w*c\w*", a or "") for a in arguments):
            script = [a for a in arguments if a is None or not a.startswith("-")]
            for argument in script:
                yield from _script_programs([argument], nesting)


def _script_programs(words: list[str | None], nesting: int) -> Iterator[Words]:
    if None in words or nesting >= MAX_NESTING:
        yield (None,)
        return
    script = analyse(" ".join(filter(None, words)), nesting + 1)
    yield from script.programs
    if script.malformed:
        yield (None,)
