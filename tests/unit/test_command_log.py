"""The line on a slow command's progress."""

import io

from agents.masking import Masker
from devorch.operations.command_log import CommandLog


def test_progress_shows_no_line_of_the_command_before():
    file, said = io.StringIO(), []
    log = CommandLog(file, Masker(), said.append, every=0)
    log.add(b"12 passed\nbye")
    log.tick()
    log.next_command()
    log.tick()
    assert [line.partition(": ")[2] for line in said] == ["12 passed", "no output yet"]
    assert file.getvalue() == "12 passed\nbye"
