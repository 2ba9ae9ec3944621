"""Extract the part of a CI job's log that shows why it failed."""

import re

NOISE = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?|\x1b\[[0-9;]*[A-Za-z]", re.MULTILINE)
ERROR_MARKS = ("##[error]", "::error", "❌  Failure")


def trim_log(log: str) -> str:
    """Return the log up to its last error, without timestamps and colour codes."""
    lines = NOISE.sub("", log).splitlines()
    errors = [n for n, line in enumerate(lines, 1) if line.lstrip().startswith(ERROR_MARKS)]
    return "\n".join(lines[: errors[-1]] if errors else lines).strip()
