"""The tool registry, which declares tools to the model, validates arguments and runs calls."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from agents.files import ToolError
from agents.journal import Call, ContentBlock, Result
from agents.text import clip

RESULT_CAP = 16_000  # characters
SHORTEST_RESULT = 200


def result_limit(window: int, calls: int = 1) -> int:
    """Return the most characters in the result of each of a turn's calls.

    At three characters a token, one gets an eighth of the window, and all together a fifth.
    """
    return max(SHORTEST_RESULT, min(RESULT_CAP, window * 3 // 8, window * 3 // 5 // calls))


class Arguments(BaseModel):
    """A tool's parameters. The subclass's docstring is the tool's description."""

    model_config = ConfigDict(extra="forbid")


@dataclass(frozen=True)
class Tool:
    name: str
    arguments: type[Arguments]
    run: Callable[[Call, Any], str | Result]
    repeatable: bool = True
    """Whether a call may be repeated after a crash. True for commands too, since `AgentIO.propose`
    refuses one that has already started."""

    @property
    def declaration(self) -> ContentBlock:
        schema = self.arguments.model_json_schema()
        description = " ".join(schema.pop("description").split())
        for part in (schema, *schema["properties"].values()):
            part.pop("title")
        return {"name": self.name, "description": description, "input_schema": schema}


class Registry:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self._tools = {tool.name: tool for tool in tools}

    @property
    def declarations(self) -> list[ContentBlock]:
        return [tool.declaration for tool in self._tools.values()]

    def is_repeatable(self, call: Call) -> bool:
        return call.name not in self._tools or self._tools[call.name].repeatable

    def use(self, call: Call) -> Result:
        try:
            if call.name not in self._tools:
                raise ToolError(f"There is no tool {call.name}. Use: {', '.join(self._tools)}.")
            tool = self._tools[call.name]
            outcome = tool.run(call, _validated(tool, call))
        except ToolError as error:
            return Result(call.key, clip(str(error), RESULT_CAP), is_error=True)
        return outcome if isinstance(outcome, Result) else Result(call.key, outcome or "(empty)")


def _validated(tool: Tool, call: Call) -> Arguments:
    try:
        return tool.arguments.model_validate(call.arguments)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise ToolError(f"Invalid arguments. {'; '.join(problems)}") from None


def cut_off(call: Call) -> Result:
    """Return the result for a call that a restart interrupted."""
    text = (
        "This call was cut off by a restart. It may have taken effect in whole, in part or not at "
        "all: check before you repeat it."
    )
    return Result(call.key, text, is_error=True, cut_off=True)
