"""Generated lists, amounts and sentences, in any layout, are read as meant or refused."""

import re
from decimal import Decimal

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from devorch.errors import BadInput
from tests.unit import test_typed_settings

at, read = test_typed_settings.at, test_typed_settings.read


def nested(path, value, inline):
    """The YAML that puts a value at a path such as `tasks.0.title`, in braces or on lines."""
    *outer, last = path.split(".")
    required = {"modules": "name: a", "models": "output: 1"}
    if last != "title":
        required |= {"tasks": "title: a", "stories": "title: a"}
    fields = [*filter(None, [outer and required.get(outer[0])]), f"{last}: {value}"]
    text = "{" + ", ".join(fields) + "}" if inline and outer else "\n".join(fields)
    for step in reversed(outer):
        text = text.replace("\n", "\n  ")
        text = f"- {text}" if step.isdigit() else f"{step}:\n  {text}"
    return text


def outcome(read, text, path):
    """The value, or None for a refusal that has a line of the text and says what to do."""
    try:
        return at(read(text), path)
    except BadInput as error:
        complaint = str(error)
    line = int(re.search(r"devorch\.yaml:(\d+): ", complaint)[1])
    assert 3 <= line <= 4 + text.count("\n"), complaint
    assert re.search(
        "quote|comma|several paths|one host|permission pattern|must be up to", complaint
    ), complaint
    return None


BRANCHES = ["live", "demo", "env/*", "v1.2"]
PATHS = [".env", ".npmrc", "src/api", "src/web"]
GLOBS = ["deploy/**", "*.tf", "src/**/*.{sql,py}"]
# For each list: some entries, and other spellings of an entry.
LISTS = {
    "protected": (BRANCHES, ["origin/{}", "refs/heads/{}", "refs/remotes/origin/{}"]),
    "guarded": (GLOBS, []),
    "setup_inputs": (GLOBS, []),
    "copy": (PATHS, ["./{}"]),
    "modules.0.paths": (PATHS, ["./{}", "{}/"]),
    "known_failures": (["a::*", "b.c::d", "e::f[1]"], []),
    "sandbox.env": (["LANG", "PIP_CERT", "my_var"], ["${}"]),
    "sandbox.read": (["/opt/sdk", "~/.m2", "/srv/a b"], []),
    "sandbox.hosts": (["a.example.com", "*.example.org"], []),
    "permissions.deny": (["Terminal(curl)", "Terminal(pip install)", "GitMerge(live)"], []),
    "permissions.allow": (["Terminal(pytest)", "GitPush()"], []),
    "tasks.0.depends_on": (["a", "b-2", "c.d"], []),
}
LAYOUTS = [
    lambda items: ", ".join(items),
    lambda items: ",".join(items),
    lambda items: " ".join(items),
    lambda items: "'" + ", ".join(items) + "'",
    lambda items: "[" + ", ".join(items) + "]",
    lambda items: "".join(f"\n- {item}  # why" for item in items),
    lambda items: "|" + "".join(f"\n  {item}" for item in items),
    lambda items: "|" + "".join(f"\n  - {item}" for item in items),
    lambda items: ">" + "".join(f"\n  {item}," for item in items),
]


@settings(max_examples=500)
@given(st.data(), st.sampled_from(list(LISTS)), st.sampled_from(LAYOUTS), st.booleans())
def test_a_list_in_any_layout_is_read_as_meant_or_refused(read, data, path, layout, inline):
    entries, spellings = LISTS[path]
    meant = data.draw(st.lists(st.sampled_from(entries), min_size=1, unique=True))
    typed = layout([data.draw(st.sampled_from(["{}", *spellings])).format(e) for e in meant])
    found = outcome(read, nested(path, typed, inline and "\n" not in typed), path)
    if found and entries is GLOBS:  # they are split at spaces when they are matched
        found = " ".join(found).split()
    assert found in (None, meant)
    # What YAML's own writer makes of the list is never refused.
    written = yaml.safe_dump(meant, default_flow_style=True, width=1000).strip()
    assert at(read(nested(path, written, inline)), path) == meant


@given(
    st.sampled_from(["limits.task_budget", "limits.project_budget", "models.m.input"]),
    st.sampled_from(["0.15", "2.50", "20", "1000", "12500.75"]).map(Decimal),
    st.sampled_from(["{}", "${}", "{:,}", "${:,}", "{:_}", "'{}'"]),
    st.booleans(),
    st.booleans(),
)
def test_an_amount_in_any_notation_is_read_as_meant_or_refused(
    read, path, amount, notation, decimal_comma, inline
):
    typed = notation.format(float(amount) if amount % 1 else int(amount))
    typed = typed.replace(".", ",") if decimal_comma else typed
    found = outcome(read, nested(path, typed, inline), path)
    assert found == amount if "," not in typed else found is None


WORDS = ["Fix", "the", "C#", "#123", "(#4)", "#fff", "it,", "1,000", "key", "a:b", "50%", "it's"]


@settings(max_examples=300)
@given(
    st.sampled_from(
        ["tasks.0.title", "tasks.0.description", "modules.0.responsibility", "review.instructions"]
    ),
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=6).map(" ".join),
    st.sampled_from(["", " # a comment", "  #comment"]),
    st.booleans(),
)
def test_a_sentence_is_read_whole_or_refused(read, path, words, comment, inline):
    meant = f"Do {words} now"
    found = outcome(read, nested(path, meant, inline) + comment, path)
    assert found == meant if not re.search(" #|,", meant) else found in (None, meant)
    assert at(read(nested(path, f'"{meant}"', inline) + comment), path) == meant
