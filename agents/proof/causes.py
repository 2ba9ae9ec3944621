"""Classify why a test or a command failed, from the messages of common runners and compilers."""

import re
from collections.abc import Iterable
from typing import Literal

Cause = Literal["assertion", "missing name", "other"]

ASSERTION = re.compile(r"Assertion(Error|Failed)|^assert[ .(]|DID NOT RAISE|expect\(received\)")
MISSING_NAME = re.compile(
    r"\b(Import|ModuleNotFound|Name)Error\b|(?<!'NoneType' object) has no attribute"
    r"|unexpected keyword argument"
    r"|is not (a function|a constructor|defined)|Cannot find (module|package)"
    r"|does not provide an export|Named export .* not found|Failed to (load url|resolve import)"
    r"|: undefined: \w|unresolved import|cannot find (function|symbol|type|value)"
    r"|has no exported member|has no field or method|no method named"
)
LACKING = re.compile(
    r"(?:No module named|fixture|Cannot find (?:module|package)|Failed to resolve import) "
    r"""['"]([\w@][^'"\s]*)['"](?: not found| from| imported|$)""",
    re.MULTILINE,
)
NOT_COMPILED = re.compile(
    r"\[(build|setup) failed\]|^error: could not compile|COMPILATION ERROR|Compilation failed"
    r"|\bTS\d{4,5}: |^(E +)?(Syntax|Indentation)Error: |Transform failed",
    re.MULTILINE,
)
# Go, Java and TypeScript put the place before the message. Rust puts it on the next line.
COMPILE_ERROR = re.compile(
    r"^(?:\[ERROR\] )? *(?P<path>\S+?\.\w+)[:(]\[?\d+[:,](?:\d+[\])]?:?)? (?P<text>.+)"
    r"|^(?P<rust_text>error.*)\n *--> (?P<rust_path>\S+?):\d+",
    re.MULTILINE,
)
TOO_LITTLE_COVERAGE = re.compile(
    r"^.*coverage.*(not reached|fail.under|threshold).*", re.IGNORECASE | re.MULTILINE
)


def cause_in(*texts: str) -> Cause:
    """Return the cause that the first recognizable text shows, or "other"."""
    for text in texts:
        if ASSERTION.search(text):
            return "assertion"
        if MISSING_NAME.search(text):
            return "missing name"
    return "other"


def lacking_in(*texts: str) -> str:
    """Return the module or fixture that a failure's message says is missing, or ""."""
    return next((found[1][:200] for text in texts if (found := LACKING.search(text))), "")


def compile_errors(output: str, files: Iterable[str]) -> dict[str, str]:
    """Return the compiler's first message for each of `files` that did not compile."""
    errors: dict[str, str] = {}
    for found in COMPILE_ERROR.finditer(output) if NOT_COMPILED.search(output) else ():
        path = f"/{(found['path'] or found['rust_path']).removeprefix('./')}"
        is_test_output = found["text"] and found[0].startswith(" ") and path.endswith(".go")
        for file in files:
            if (path.endswith(f"/{file}") or f"/{file}".endswith(path)) and not is_test_output:
                errors.setdefault(file, found["text"] or found["rust_text"])
    return errors
