"""devorch.yaml as people write it."""

import json

import pytest
import yaml
from jsonschema import validate

from devorch.backlog.detection import guess_commands
from devorch.backlog.file import starter
from devorch.backlog.file.reading import read_plan
from devorch.backlog.schema import json_schema
from devorch.errors import BadInput

HEAD = "project: shop\nrepo: .\n"
BOMB = "x-0: &a0 [x, x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def read(repo, content):
    repo.write({"devorch.yaml": content})
    return read_plan(repo.path / "devorch.yaml")


@pytest.mark.parametrize(
    "text", ["no", "1.10", "010", "2026-01-01", "12:30", "null", "1e3", "0x1F"]
)
def test_text_stays_as_typed_where_yaml_would_guess_a_type(repo, text):
    [task] = read(repo, f"{HEAD}test: true\ntasks:\n- title: {text}\n").tasks.values()
    assert task.spec.title == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(repo, encoding):
    content = f"{HEAD}tasks:\n- title: Café\n  description: |\n    a\n    b\n"
    saved = content.replace("\n", "\r\n").encode(encoding)
    assert read(repo, saved).spec == read(repo, content).spec


def test_anchors_merge_keys_and_a_lone_item_work(repo):
    plan = read(
        repo,
        f"{HEAD}x-hot: &hot {{priority: 5}}\ntasks:\n- {{<<: *hot, title: a, depends_on: b}}\n",
    )
    assert (plan.tasks["a"].spec.priority, plan.tasks["a"].spec.depends_on) == (5, ["b"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "limits:\n  task_budgt: 1\n",
            r":4: limits.task_budgt: no such field. Did you mean `task_budget`\?",
        ),
        ("limits: {task_budget: '0,50'}\n", r":3: limits.task_budget: .* not '0,50'"),
        ("limits: {task_budget: -1}\n", "greater than or equal to 0"),
        ("autonomy: {git_marge: deny}\n", "Did you mean `git_merge`"),
        ("tasks:\n- title: a\n  title: b\n", ":5: `title` is given twice: here and on line 4"),
        ("tasks:\n- {key: a, title: a}\n- {key: a, title: b}\n", r":5: tasks\[1\].key: .* line 4"),
        ("tasks:\n- title: a\n  module: ap\n", ":5: .* Did you mean `app`"),
        ("tasks:\n- title: Fix: this\n", ":4: this is not valid YAML"),
        ("tasks:\n- {key: ../x, title: a}\n", "fit in a branch name"),
        ("stories:\n- title: a\n  functional:\n  - Note: this\n", ":6: .* must be text"),
        ("tasks:\n\t- title: a\n", ":4: .* not tabs"),
        ("test:\u00a0x\nsetup: y\n", "no-break space"),
        ("base: mian\n", ":3: base: .* Did you mean `main`"),
        ("copy: [../../.ssh/id]\n", "inside the repository"),
        ("sandbox: {env: [ANTHROPIC_API_KEY]}\n", "never shown to agents"),
        ("models: {m: {input: 1}}\n", "needs both"),
        ("test: ! grep x\n", "as a tag"),
        ("---\ntest: x\n", "a second document"),
        pytest.param(BOMB, "aliases stand for more than", id="aliases"),
        pytest.param("tasks: " + "[" * 50 + "]" * 50, "nested more than", id="nesting"),
        pytest.param("#" * 10_000_001, "larger than 10 MB", id="size"),
    ],
)
def test_a_mistake_is_named_with_its_place(repo, content, message):
    with pytest.raises(BadInput, match=message):
        read(repo, HEAD + content)


def test_a_file_that_is_not_utf_8_is_refused_with_the_remedy(repo):
    with pytest.raises(BadInput, match=r":3: .* Save the file as UTF-8"):
        read(repo, f"{HEAD}test: café x\n".encode("latin-1"))


@pytest.mark.parametrize(
    ("files", "setup", "test"),
    [
        (
            {"pyproject.toml": "[project.optional-dependencies]\ntest = []"},
            "-e '.[test]'",
            "--junitxml",
        ),
        ({"requirements.txt": ""}, "-r requirements.txt pytest", "--junitxml"),
        ({"pyproject.toml": "", "uv.lock": ""}, "uv sync", "--junitxml"),
        (
            {"package.json": '{"scripts": {"test": "node --test t/"}}'},
            "npm install",
            "devorch-results npm test",
        ),
        (
            {"package.json": '{"scripts": {"test": "vitest"}}', "pnpm-lock.yaml": ""},
            "pnpm",
            "devorch-results pnpm test",
        ),
        ({"package.json": '{"scripts": {"test": "mocha && eslint"}}'}, "npm install", "npm test"),
        ({"go.mod": ""}, "go mod download", "./..."),
        ({"Cargo.toml": ""}, "cargo fetch", "cargo test"),
    ],
)
def test_the_starter_file_fits_the_project_and_the_schema(repo, files, setup, test):
    repo.write(files)
    text = starter.starter_text("shop", guess_commands(repo.path), False, repo.path)
    spec = read(repo, text).spec
    assert (setup in spec.setup, test in spec.test, spec.limits.project_budget) == (True, True, 20)
    validate(yaml.safe_load(text), json.loads(json_schema()))
