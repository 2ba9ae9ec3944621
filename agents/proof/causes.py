"""Classify why a test failed, from the messages of common test runners."""

import re
from typing import Literal

Cause = Literal["assertion", "missing name", "other"]

ASSERTION = re.compile(r"Assertion(Error|Failed)|^assert |DID NOT RAISE|expect\(received\)")
MISSING_NAME = re.compile(
    r"\b(Import|ModuleNotFound|Name)Error\b|(?<!'NoneType' object) has no attribute"
    r"|unexpected keyword argument"
    r"|is not (a function|a constructor|defined)|Cannot find (module|package)"
    r"|does not provide an export|Named export .* not found|Failed to (load url|resolve import)"
    r"|: undefined: \w|unresolved import|cannot find (function|symbol|type|value)"
)


def cause_in(*texts: str) -> Cause:
    """Return the cause that the first recognizable text shows, or "other"."""
    for text in texts:
        if ASSERTION.search(text):
            return "assertion"
        if MISSING_NAME.search(text):
            return "missing name"
    return "other"
