"""What a test can script the stand-in model to answer."""

import threading
from dataclasses import dataclass, field


@dataclass
class Turn:
    calls: list = field(default_factory=list)
    text: str = ""
    stop: str | None = None
    output_tokens: int | None = None
    cut: str = ""
    """Break off in the middle of the tool call: "silently", or with an "overload" event.

    Or send nothing at all, with the connection "dropped".
    """
    gate: threading.Event | None = None
    """Answer only once this is set."""
    seconds: float = 0
    has_usage: bool = True

    def __add__(self, other):
        return Turn(self.calls + other.calls, self.text + other.text)

    def but(self, **changes):
        return Turn(**vars(self) | changes)


@dataclass
class Failure:
    """With the status 200, the error comes inside a stream, before any output."""

    status: int
    type: str = "api_error"
    message: str = "Something went wrong."
    code: str | None = None
    headers: dict = field(default_factory=dict)


def call(name, **arguments):
    return Turn([(name, arguments)])


def say(text, **options):
    return Turn(text=text, **options)


def sh(command):
    return call("terminal", command=command)


def write(path, content="fine\n"):
    return call("write_file", path=path, content=content)


def done(summary="Did it.", **arguments):
    return call("report_done", summary=summary, **arguments)


def give_up(reason="I cannot.", diagnosis="It is beyond me."):
    return call("report_blocked", reason=reason, diagnosis=diagnosis)


OVERLOADED = Failure(529, "overloaded_error", "Overloaded")
