"""Extract names and values from the files in `copy`, so that secrets can be masked."""

import configparser
import functools
import io
import json
import re
import shlex
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import javaproperties
import yaml
from dotenv.parser import parse_stream

from agents.masking import SECRET_NAME, Setting, credentials_in
from agents.recipe import matches

Reader = Callable[[str], Iterator[Setting]]

# Beyond these limits a file is treated as data: only secret-like names and URLs count.
MAX_VALUES, LARGEST_FILE = 1000, 1_000_000
ENV_FILES = (".env*", "*.env", "*.vars")
# Every file is searched for these, since settings are also kept in source code and in broken files.
ASSIGNMENT = re.compile(
    r"""\s*(?:(?:export|const|let|var)\s+)?["']?(?P<name>[\w.$-]+)["']?\s*(?:=>|[=:])\s*
    (?:(?P<quote>["'])(?P<quoted>.*?)(?P=quote)[,;]?|(?P<bare>.*?))(?:\s+\#.*|\s*)""",
    re.VERBOSE,
)
COMMENTED_OUT = re.compile(r"\s*(?:#+|;|//)\s*(?:export )?([\w.-]+) ?[=:] ?(\S+)(?:\s+#.*|\s*)")
# A name and a string anywhere: `a["name"] = "…"`, `name: str = ("…")` or `define("name", "…")`.
IN_CODE = re.compile(
    r"""(?<![\w.-])([\w.-]{1,80})(?:["'\]]{0,2}\ ?(?::\ ?\w+\ ?=|=>|[=:])|["'],)
    \s{0,80}\(?\s{0,80}(?:"([^"\n]+)"|'([^'\n]+)')""",
    re.VERBOSE,
)
PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----(.+?)(?:-----END .+?-----|\Z)", re.DOTALL)
UNREADABLE = (ValueError, SyntaxError, RecursionError, yaml.YAMLError, configparser.Error)


def settings_in(root: Path, names: Iterable[str]) -> list[Setting]:
    """Return the settings in the files of one entry of `copy`."""
    stats = ((name, (root / name).stat()) for name in names)
    return _settings_in(root, tuple((name, s.st_size, s.st_ctime_ns) for name, s in stats))


@functools.lru_cache(maxsize=64)
def _settings_in(root: Path, versions: tuple[tuple[str, int, int], ...]) -> list[Setting]:
    found = {name: _read(root / name) for name, *_ in versions}
    is_data = sum(map(len, found.values())) > MAX_VALUES
    return [
        setting
        for name, settings in found.items()
        for setting in (
            _likely_secrets(settings) if is_data and not matches(name, ENV_FILES) else settings
        )
    ]


def _likely_secrets(settings: Iterable[Setting]) -> Iterator[Setting]:
    for setting in settings:
        yield from [setting] if SECRET_NAME.search(setting.name) else credentials_in(setting)


def _read(file: Path) -> set[Setting]:
    text = file.read_text("utf-8-sig", errors="replace")
    if len(text) > LARGEST_FILE or "\0" in text:
        return set(_likely_secrets(_assignments(text)))
    found = set(_assignments(text))
    reader = next((each for names, each in READERS.items() if matches(file.name, names)), _other)
    with suppress(*UNREADABLE):
        found.update(Setting(name or file.name, value) for name, value in reader(text))
    return found


def _assignments(text: str) -> Iterator[Setting]:
    for line in text.splitlines():
        yield from credentials_in(Setting("", line)) if "://" in line else ()
        found = ASSIGNMENT.fullmatch(line)
        if found and (found["quote"] or SECRET_NAME.search(found["name"])):
            yield Setting(found["name"], found["quoted"] or found["bare"] or "")
        found = COMMENTED_OUT.fullmatch(line)
        if found and (SECRET_NAME.search(found[1]) or f"{found[1].upper()}=" in line):
            yield Setting(found[1], found[2].strip("\"',;"))
    for name, *quoted in IN_CODE.findall(text):
        yield from [Setting(name, "".join(quoted))] if SECRET_NAME.search(name) else ()


def _leaves(data: Any) -> Iterator[Setting]:
    """Yield each scalar with its nearest key. A node that YAML aliases repeat is visited once."""
    pending, seen = [("", data)], set()
    while pending:
        name, node = pending.pop()
        if not isinstance(node, dict | list):
            yield Setting(name, str(node))
        elif id(node) not in seen:
            seen.add(id(node))
            pending += node.items() if isinstance(node, dict) else ((name, item) for item in node)


def _dotenv(text: str) -> Iterator[Setting]:
    for binding in parse_stream(io.StringIO(text)):
        if binding.key and binding.value:
            yield Setting(binding.key, binding.value)


def _ini(text: str, delimiters: str = "=:") -> Iterator[Setting]:
    parser = configparser.RawConfigParser(
        delimiters=tuple(delimiters), strict=False, allow_no_value=True, default_section="\0"
    )
    vars(parser)["optionxform"] = str
    parser.read_string("\n".join(["[top]", *map(str.strip, text.splitlines())]))
    for section in parser.values():
        yield from (Setting(name, value.strip("\"'")) for name, value in section.items() if value)


def _xml(text: str) -> Iterator[Setting]:
    for element in ElementTree.fromstring(text).iter():
        fields = dict(element.attrib)
        name = fields.pop("key", "") or fields.pop("name", "") or element.tag.rpartition("}")[2]
        yield Setting(name, element.text or "")
        yield from (Setting(name if key == "value" else key, v) for key, v in fields.items())


def _netrc(text: str) -> Iterator[Setting]:
    words = shlex.split(text, comments=True)
    yield from (Setting(*pair) for pair in pairwise(words) if pair[0] in ("login", "password"))


def _pgpass(text: str) -> Iterator[Setting]:
    for fields in (line.split(":", 4) for line in text.splitlines()):
        yield from (Setting(name, value) for value in fields[4:] for name in ("pass", fields[3]))


def _other(text: str) -> Iterator[Setting]:
    """Yield the settings in a file of unknown format: one token, or private keys and variables."""
    if re.fullmatch(r"[^\s=]+=*", text.strip()):
        yield Setting("", text)
    else:
        yield from (Setting("", key) for key in PRIVATE_KEY.findall(text))
        yield from _dotenv(text)


SOURCE_CODE = ("*.py", "*.[jt]s", "*.[cm][jt]s", "*.[jt]sx", "*.rb", "*.php", "*.go", "*.exs")
READERS: dict[tuple[str, ...], Reader] = {
    ("*.json",): lambda text: _leaves(json.loads(text)),
    ("*.yml", "*.yaml"): lambda text: _leaves(list(yaml.load_all(text, yaml.BaseLoader))),
    ("*.toml",): lambda text: _leaves(tomllib.loads(text)),
    ("*.xml", "*.[cC]onfig"): _xml,
    ("*.ini", "*.cfg", "*.conf", "*.cnf", ".pypirc"): _ini,
    ("*.properties",): lambda text: _leaves(javaproperties.loads(text)),
    (".npmrc",): lambda text: _ini(text, delimiters="="),
    ("?netrc",): _netrc,
    (".pgpass",): _pgpass,
    SOURCE_CODE: lambda text: iter(()),  # `_assignments` already covers source code
}
