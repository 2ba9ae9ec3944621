"""Choose which of the worker's environment variables a command gets."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

INHERITED = ("LANG", "LC_ALL", "LC_CTYPE", "TZ")
NEVER_PASSED = ("ANTHROPIC_", "DEVORCH_")
# These name a company's certificate authorities. They are not secret, and installs need them.
CERTIFICATES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
)
PROXY = re.compile(r"(\w+_)?(https?|all|no)_?proxy|(pip|npm_config)_proxy", re.IGNORECASE)
INDEX = re.compile(
    r"GO(PROXY|SUMDB)|CARGO_REGISTR\w+_TOKEN|(PIP|UV|PDM|POETRY|PIPENV|P?NPM|YARN|COREPACK)_\w*?"
    r"(INDEX|REGISTRY|FIND_LINKS|PYPI|HTTP_BASIC|REPOSITORIES)\w*",
    re.IGNORECASE,
)


def is_for_installs(name: str) -> bool:
    """Return whether a variable names a package index or a proxy, and so may have a password."""
    return bool(PROXY.fullmatch(name) or INDEX.fullmatch(name))


def for_installs() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if value and is_for_installs(name)}


def passed(names: Iterable[str]) -> dict[str, str]:
    wanted = (name for name in names if not name.startswith(NEVER_PASSED))
    return {name: os.environ[name] for name in wanted if name in os.environ}


def certificate_paths() -> list[Path]:
    paths = (Path(value) for value in passed(CERTIFICATES).values())
    return [path for path in paths if path.is_absolute() and not Path.home().is_relative_to(path)]
