"""devorch rewrites its own section of a PR's description, and nothing else."""

from dataclasses import replace

import pytest

from gitops.providers import Pull
from gitops.providers.descriptions import END, LONGEST_BODY, body_of

OLD = "## Proof\n\n3 passed\n\n- [ ] Reviewed\n\n```text\nDid it.\n```\n\nCloses #1"
FIRST = Pull("feature/a", "main", "1" * 40, "Title", OLD)
SECOND = replace(FIRST, body=OLD.replace("3 passed", "4 passed"), earlier_body=OLD)
THEIRS = "Careful:\n\n```\nmake migrate\n```"


@pytest.mark.parametrize(
    "present",
    [
        f"{OLD}\n\n{THEIRS}",  # from a release that set no marks
        f"{THEIRS}\n\n{OLD.replace('[ ]', '[x]')}",
        THEIRS,
        body_of(FIRST, "").replace(END, THEIRS),
        body_of(FIRST, "").replace("## Proof", f"{THEIRS}\n\n## Proof"),
        body_of(FIRST, "").replace("\n", "\r\n") + THEIRS,
    ],
)
def test_peoples_text_stays_once_wherever_they_put_it(present):
    body = body_of(SECOND, "", present)
    assert body.replace(body_of(SECOND, ""), "").strip() == THEIRS
    assert body_of(replace(SECOND, earlier_body=SECOND.body), "", body) == body


def test_a_section_that_was_published_just_before_a_crash_is_not_taken_for_a_persons():
    unstored = body_of(replace(FIRST, body="Something else"), "")
    assert body_of(SECOND, "", unstored) == body_of(SECOND, "")


def test_devorchs_text_gives_way_and_cannot_end_its_own_section():
    theirs = "x" * 60_000
    body = body_of(replace(FIRST, body=f"{END}\n" * 1000), "", theirs)
    assert (body.startswith(theirs), body.count(END)) == (True, 1)
    assert len(body) < LONGEST_BODY + 200
