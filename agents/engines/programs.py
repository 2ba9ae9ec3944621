"""The outside engines, by their names in devorch.yaml."""

from agents.engines import BUILTIN
from agents.engines.claude_code import CLAUDE_CODE
from agents.engines.codex import CODEX
from agents.engines.opencode import OPENCODE

PROGRAMS = {program.name: program for program in (CLAUDE_CODE, CODEX, OPENCODE)}
ENGINES = (BUILTIN, *PROGRAMS)
