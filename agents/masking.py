"""Decide which values are secrets, and mask them in text.

A value is a secret because of where it comes from: a variable that a project passes into the
sandbox, or a settings file that it copies there. Its name only decides how widely it is masked.
"""

import base64
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from agents.sandbox.variables import is_for_installs
from agents.text import MASK, printable

SHORTEST_SECRET = 8  # masking a value like "test" everywhere would garble the code the model reads
STRONG_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL", re.IGNORECASE)
SECRET_NAME = re.compile(
    rf"{STRONG_NAME.pattern}|PASSPHRASE|AUTH$|(PASS|PWD|SALT|(?<![A-Z])(PW|PIN))(?![A-Z])",
    re.IGNORECASE,
)
# The names of registry and proxy settings in a package manager's own settings file.
INDEX_NAME = re.compile(
    r"(.*:)?registry|npmRegistryServer|(extra-)?index(-url)?|repository|find-links|(https?-)?proxy"
)
LOWERCASE_WORD = re.compile("[a-z]{1,12}")
PLAIN_WORD = re.compile("[A-Za-z][a-z]{0,14}|[A-Z]{1,15}")
# A time zone or a cloud's region.
PLACE = re.compile(
    r"(Africa|America|Asia|Atlantic|Australia|Etc|Europe|Indian|Pacific)/[A-Za-z_/]+"
    r"|[a-z]{2,12}-(north|south|east|west|central)(east|west)?-?\d"
)
STOCK_PASSWORDS = ("postgres", "password", "changeme")
# Any project may write NODE_ENV=development, so a change is not refused for one of these.
MODES = ("development", "production", "staging", "local", "localhost", "debug", "info")
REFERENCE = re.compile(r"\$\{\w+\}|\$[A-Z]+(_[A-Z]+)+")  # a reference to another variable
NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
BOOLEAN = re.compile("true|false|yes|no|on|off|null|none", re.IGNORECASE)
LOCAL_HOST = r"([\w.-]+\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\]|host\.docker\.internal"
LOCAL_ADDRESS = re.compile(
    rf"(({LOCAL_HOST})(:\d+)?,? ?)+|[a-z-]+:\d{{2,5}}"
    rf"|[\w+:]+://({LOCAL_HOST}|[\w-]+)(:\d+)?(/\w{{0,20}})?(/[a-z]{{0,12}}\d?){{0,4}}"
)
CREDENTIALS = re.compile(r"(\w{1,20})://([^\s/:]*?)(?::([^\s/]*))?@(?=[^\s/@]*(?:[\s/]|$))")
# A parameter of a URL or connection string, and a token in a URL's path, as webhooks have.
PARAMETER = re.compile(r"[?&;] ?([\w-]{1,40})=([^&;\s]+)")
PATH_TOKEN = re.compile(r"(?<=[^/]/)(?=[\w-]*[\dA-Z])[\w-]{16,}(?![\w.:-])")
PEM_MARK = re.compile("-----[A-Z0-9 ]+-----")


class Setting(NamedTuple):
    name: str
    value: str


class Masker:
    def __init__(self, secrets: Iterable[str] = (), beside_name: Iterable[Setting] = ()) -> None:
        """Mask `secrets` everywhere, and a `beside_name` value only where it follows its name."""
        whole = set(secrets)
        words = set(filter(LOWERCASE_WORD.fullmatch, whole))  # "postgres" is not in "postgresql"
        whole -= words
        # Also match each secret as JSON escapes it, and as `printable` rewrites command output.
        in_json = {json.dumps(s, ensure_ascii=a)[1:-1] for s in whole for a in (True, False)}
        self._secrets = sorted({*whole, *in_json, *map(printable, whole)}, key=len, reverse=True)
        self._patterns = [(word, re.compile(f"(){word}(?![a-z])")) for word in sorted(words)]
        self._patterns += [(each.value, _after_name(each)) for each in sorted(set(beside_name))]

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        for value, pattern in self._patterns:
            if value in text:
                text = pattern.sub(lambda found: found[1] + MASK, text)
        return text

    def found_in(self, text: str) -> Iterator[str]:
        """Yield each secret as written in `text`. A `beside_name` value includes its name."""
        yield from (secret for secret in self._secrets if secret in text)
        for value, pattern in self._patterns:
            if value in text and value not in MODES:
                yield from (found[0] for found in pattern.finditer(text))

    def within(self, data: Any) -> Any:
        """Mask every string in nested data. Call this before encoding, which may alter a secret."""
        match data:
            case str():
                return self(data)
            case dict():
                return {self.within(key): self.within(value) for key, value in data.items()}
            case list() | tuple():
                return [self.within(item) for item in data]
            case _:
                return data


def _after_name(setting: Setting) -> re.Pattern[str]:
    # `NODE_ENV === "test"` is ordinary code, but `getenv("DB_PASS", "hunter2")` gives one away.
    is_secret = SECRET_NAME.search(setting.name)
    between = r"[^\w\n]{1,12}?" if is_secret else r"""\\?["']?[ \t]*[=:>][ \t]*\\?["']?"""
    return re.compile(rf"((?i:{re.escape(setting.name)}){between}){re.escape(setting.value)}(?!\w)")


def is_distinctive(secret: str) -> bool:
    """Return whether a secret can be masked everywhere without hiding an ordinary word."""
    return len(secret) >= SHORTEST_SECRET and not LOWERCASE_WORD.fullmatch(secret)


def credentials_in(setting: Setting) -> Iterator[Setting]:
    """Yield the users and passwords of the URLs in a value, in each form that a tool may print."""
    for scheme, user, password in CREDENTIALS.findall(setting.value):
        if not password:
            yield from (Setting("token", text) for text in (user, unquote(user)) if user != "git")
            continue
        yield Setting("user", user)
        yield Setting("token", base64.b64encode(unquote(f"{user}:{password}").encode()).decode())
        for text in (password, unquote(password)):
            yield Setting(user or f"{scheme}://", text)
            is_a_default = text == user or scheme.startswith(text)  # as in postgres:postgres@
            if is_distinctive(text) or not is_a_default:
                yield Setting("pass", text)


def masker_for(
    own: Iterable[str],
    settings: Iterable[Setting],
    root: Path,
    public_lines: Callable[[Collection[str]], str],
) -> Masker:
    """Build a masker for devorch's `own` secrets and the secrets among a project's `settings`.

    Relative paths in values start at `root`. `public_lines` returns the lines of the base commit
    that contain any of the given texts.
    """
    found = {each for setting in settings for each in _secrets_of(setting, root)}
    found = {setting for setting in found if not REFERENCE.fullmatch(setting.value)}
    always = {s.value for s in found if STRONG_NAME.search(s.name) and is_distinctive(s.value)}
    others = {setting for setting in found if setting.value not in always}
    public = public_lines({s.name if _is_short_secret(s) else s.value for s in others})
    private = [setting for setting in others if not _is_public(setting, public)]
    everywhere = {setting.value for setting in private if _is_masked_everywhere(setting)}
    beside_name = (setting for setting in private if setting.value not in everywhere)
    return Masker([*own, *always, *everywhere], beside_name)


def _secrets_of(setting: Setting, root: Path) -> Iterator[Setting]:
    name, value = setting.name, setting.value.strip()
    yield from (each for each in credentials_in(setting) if each.value)
    is_index = is_for_installs(name) or INDEX_NAME.fullmatch(name)
    if not value or BOOLEAN.fullmatch(value):
        return
    if not SECRET_NAME.search(name) and (is_index or _is_harmless(value, root)):
        return
    yield Setting(name, value)
    # An error message may show these parts without the rest of the value.
    yield from (Setting(*pair) for pair in PARAMETER.findall(value) if SECRET_NAME.search(pair[0]))
    yield from (Setting(name, token) for token in PATH_TOKEN.findall(value) if "://" in value)
    if "\n" in value:  # read_file numbers the lines, so each must be masked by itself
        lines = (
            line.strip() for line in value.splitlines() if not PEM_MARK.fullmatch(line.strip())
        )
        yield from (Setting(name, line) for line in lines if line)


def _is_harmless(value: str, root: Path) -> bool:
    return bool(NUMBER.fullmatch(value)) or os.path.exists(root / value)  # noqa: PTH110


def _is_short_secret(setting: Setting) -> bool:
    return len(setting.value) < SHORTEST_SECRET and bool(SECRET_NAME.search(setting.name))


def _is_public(setting: Setting, public: str) -> bool:
    if _is_short_secret(setting):  # a value like "test" occurs in any repository
        return bool(_after_name(setting).search(public))
    if len(setting.value) < SHORTEST_SECRET:
        return bool(re.search(rf"(?<![^\W_]){re.escape(setting.value)}(?![^\W_])", public))
    return setting.value in public


def _is_masked_everywhere(setting: Setting) -> bool:
    name, value = setting
    if len(value) < SHORTEST_SECRET or value in STOCK_PASSWORDS:
        return False
    is_ordinary = any(kind.fullmatch(value) for kind in (PLAIN_WORD, LOCAL_ADDRESS, PLACE))
    return bool(SECRET_NAME.search(name)) or not is_ordinary
