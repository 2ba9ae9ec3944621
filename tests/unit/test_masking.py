import json

from agents.text import MASK, Masker

SECRET = 'pä"ss\\word\n123'


def test_a_secret_is_masked_in_keys_and_values_at_any_depth():
    masked = Masker([SECRET]).within({SECRET: [{"name": f"x {SECRET}"}, 1, None]})
    assert masked == {MASK: [{"name": f"x {MASK}"}, 1, None]}


def test_a_secret_that_a_command_printed_as_json_is_masked():
    printed = f"{json.dumps(SECRET)} {json.dumps(SECRET, ensure_ascii=False)}"
    assert Masker([SECRET])(printed) == f'"{MASK}" "{MASK}"'
