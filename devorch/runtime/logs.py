"""Log lines that say which project, agent and run they are about, with secrets masked."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from devorch.runtime.masking import sanitize

_subject: ContextVar[str] = ContextVar("subject", default="")


@contextmanager
def about(**facts: object) -> Iterator[None]:
    token = _subject.set("".join(f"{name}={value} " for name, value in facts.items()))
    try:
        yield
    finally:
        _subject.reset(token)


class Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Indenting keeps a line break in someone's text from posing as a log line.
        message = sanitize(super().format(record)).replace("\n", "\n    ")
        return f"{self.formatTime(record)} {record.levelname} {_subject.get()}{message}"
