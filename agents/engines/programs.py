"""The outside engines, by their names in devorch.yaml."""

from agents.engines import BUILTIN
from agents.engines.claude_code import CLAUDE_CODE
from agents.engines.codex import CODEX
from agents.engines.opencode import OPENCODE

PROGRAMS = {program.name: program for program in (CLAUDE_CODE, CODEX, OPENCODE)}
ENGINES = (BUILTIN, *PROGRAMS)


def smallest_window(engine: str) -> int:
    """Return the smallest context window, in tokens, in which an engine can do a small task."""
    return PROGRAMS[engine].smallest_window if engine in PROGRAMS else 4096


def spare_window(engine: str, window: int) -> int:
    """Return the part of a window that the engine does not need, of which notes get a share."""
    return max(window - smallest_window(engine) * 3 // 4, window // 4)
