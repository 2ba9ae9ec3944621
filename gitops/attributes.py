"""Make git follow the `.gitattributes` files of one commit, and no others.

Before 2.40, git has no option for this. But `info/attributes` in its common directory overrides all
such files, so git is given a stand-in for that directory, with the commit's rules in it.
"""

import codecs
import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path

from gitops.runner import Git, nul_joined

FILES = (".gitattributes", "*/.gitattributes")
# Reset every attribute that affects a file's content or a merge.
CLEAN_SLATE = (
    b"[attr]binary -diff -merge -text",
    b"* !text !crlf !eol !ident !working-tree-encoding !filter !diff !merge !conflict-marker-size",
)
SHARED = ("config", "objects", "refs", "packed-refs", "shallow", "lfs")
RULE = re.compile(rb'\s*(?:"((?:\\.|[^"\\])*)"|([^\s#]\S*))(.*)')


def read_rules(git: Git, commit: str) -> bytes:
    """Combine all of a commit's attribute files into one, with paths relative to the root."""
    found = git("grep", "-z", "--text", "-e", "", commit, "--", *FILES, allow=(0, 1)).stdout
    lines = re.findall(rb"[^:]*:([^\0]*)\.gitattributes\0(.*)\n", found)
    lines.sort(key=lambda line: line[0].count(b"/"))  # a deeper file wins
    rules = [_from_root(folder, text.removeprefix(codecs.BOM_UTF8)) for folder, text in lines]
    # Another tree could otherwise define one of these names as a macro.
    names = {word for _, text in lines for word in text.split()[1:] if _is_name(word)}
    macros = [b"[attr]" + name for name in sorted(names)]
    return b"\n".join([*macros, *CLEAN_SLATE, *filter(None, rules), b""])


def flags(git: Git, commit: str, attribute: str, paths: list[str]) -> dict[str, bool]:
    """Return whether the commit's rules turn an attribute on or off, for each path that has it."""
    rules = read_rules(git, commit)
    if attribute.encode() not in rules:
        return {}
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(rules)
        check = ("-c", f"core.attributesFile={file.name}", "check-attr", "-z", "--stdin", attribute)
        found = git(*check, stdin=nul_joined(paths)).fields
    values = zip(found[::3], found[2::3], strict=True)
    return {path: value in ("set", "true") for path, value in values if value != "unspecified"}


def _is_name(word: bytes) -> bool:
    return bool(re.fullmatch(rb"(?!builtin_)\w[-\w.]{0,200}", word))


def _from_root(folder: bytes, line: bytes) -> bytes:
    if not (rule := RULE.match(line)):
        return b""
    if not folder:
        return line
    pattern = rule[1] if rule[1] is not None else _quoted(rule[2])
    if pattern.startswith((b"[attr]", b"!")):  # git ignores these here
        return b""
    anywhere = b"" if b"/" in pattern.rstrip(b"/") else b"**/"
    place = _quoted(re.sub(rb"[\\*?[]", rb"\\\g<0>", folder))
    return b'"/%s%s%s"%s' % (place, anywhere, pattern.removeprefix(b"/"), rule[3])


def _quoted(text: bytes) -> bytes:
    return re.sub(rb'["\\\n]', lambda char: b"\\%03o" % char[0][0], text)


def stored(stand_in: Path) -> bytes:
    file = stand_in / "info" / "attributes"
    return file.read_bytes() if file.exists() else b""


def store(rules: bytes, stand_in: Path, git_dir: Path) -> None:
    (stand_in / "info").mkdir(parents=True, exist_ok=True)
    for name in SHARED:
        if not (stand_in / name).is_symlink():
            (stand_in / name).symlink_to(os.path.relpath(git_dir / name, stand_in))
    (stand_in / "info" / "attributes").write_bytes(rules)


def git_using(git: Git, stand_in: Path) -> Git:
    if not stored(stand_in):
        return git
    return replace(git, env={**git.env, "GIT_COMMON_DIR": str(stand_in)})
