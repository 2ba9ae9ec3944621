import json

import pytest

from agents.text import MASK, Masker
from devorch.execution.recipes import secrets_in

SECRET = 'pä"ss\\word\n123'


def test_a_secret_is_masked_in_keys_and_values_at_any_depth():
    masked = Masker([SECRET]).within({SECRET: [{"name": f"x {SECRET}"}, 1, None]})
    assert masked == {MASK: [{"name": f"x {MASK}"}, 1, None]}


def test_a_secret_that_a_command_printed_as_json_is_masked():
    printed = f"{json.dumps(SECRET)} {json.dumps(SECRET, ensure_ascii=False)}"
    assert Masker([SECRET])(printed) == f'"{MASK}" "{MASK}"'


@pytest.mark.parametrize(
    ("file", "secrets"),
    [
        ("DSN=\nPASSWORD=made-up\n", ["made-up"]),
        ("API_KEY=\nDEBUG=true\n", [""]),
        ("TOKEN=made#up # staging\n", ["made#up"]),
        ("export TOKEN = 'made # up' # staging\n", ["made # up"]),
        ('\ufeffTOKEN="made-up"\r\n  password: other \r\n', ["made-up", "other"]),
    ],
)
def test_secrets_are_read_from_a_copied_file_as_people_write_it(file, secrets):
    assert secrets_in(file.encode()) == secrets
