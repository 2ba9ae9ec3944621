"""The replies that a test can script for the model stand-in."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Turn:
    calls: list = field(default_factory=list)
    text: str = ""
    stop: str | None = None
    output_tokens: int | None = None
    cut: str = ""
    """How the reply breaks off: in mid-call, "silently" or with an "overload" event, or with the
    connection "dropped" before anything is sent."""
    gate: threading.Event | None = None
    """The reply is sent only once this event is set."""
    seconds: float = 0
    has_usage: bool = True
    pause: Callable[[int], object] | None = None
    """Called with the number of each event of the stream, before that is sent."""

    def __add__(self, other):
        return Turn(self.calls + other.calls, self.text + other.text)

    def but(self, **changes):
        return Turn(**vars(self) | changes)


@dataclass
class Failure:
    """An API error. With status 200, it is sent inside the stream, before any output."""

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


def ask(question):
    return call("ask_person", question=question)


def burn(output_tokens):
    """Return a model that never finishes, and never repeats itself."""
    return lambda request: sh(f"echo {request.turn}").but(output_tokens=output_tokens)


OVERLOADED = Failure(529, "overloaded_error", "Overloaded")
