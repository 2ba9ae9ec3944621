"""A new user's first minutes, with devorch installed from its wheel."""

import hashlib
import hmac
import html
import json
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import requests

from tests.support.http import StandIn
from tests.support.replies import ask, done, give_up, sh, write
from tests.support.repo import NO_BUGS
from tests.support.servers import free_port, is_listening, wait_for

ROOT = Path(__file__).parents[2]


def install_wheel(folder):
    """Into an environment that borrows our dependencies, but cannot see the checkout."""
    python = folder / "bin/python"
    for command in (
        ["hatchling", "build", "--target=wheel", f"--directory={folder}/dist"],
        [sys.executable, "-m", "venv", "--without-pip", folder],
    ):
        subprocess.run(command, cwd=ROOT, check=True)
    [wheel], [packages] = folder.glob("dist/*.whl"), folder.glob("lib/*/site-packages")
    subprocess.run(
        ["uv", "pip", "install", "-q", "--offline", "--no-deps", f"--python={python}", wheel],
        check=True,
    )
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return [str(folder / "bin/devorch")]


def test_init_add_doctor_an_overnight_run_promote_and_the_pages(devorch, repo, model, tmp_path):
    devorch.program = install_wheel(tmp_path / "installed")
    assert "$0.50 for each task" in devorch("init", "--overnight").stdout
    devorch("add", "shop", "Say hello")
    report = devorch("doctor", status=2, ANTHROPIC_API_KEY="wrong-key").stdout
    assert "FAIL  key       The API refused ANTHROPIC_API_KEY" in report
    assert "no `test` command" in report
    file = repo.path / "devorch.yaml"
    assert "\nstack: 8\n" in file.read_text()
    file.write_text(
        file.read_text().replace("test: ''", f'test: "devorch-results true; {NO_BUGS}"')
    )
    assert "note  suite     Green, but with no report" in devorch("doctor").stdout
    assert model.requests == []

    model.script("say-hello", write("hello.txt") + done())
    assert "1 landed" in devorch("run").stdout
    assert "devorch merge shop 2" in devorch("promote", "shop").stdout
    devorch("merge", "shop", 2)
    assert (repo.path / "hello.txt").exists()

    port = free_port()
    with devorch.start("web", "--bind", f"127.0.0.1:{port}") as web:
        try:
            wait_for(lambda: is_listening(port))
            for path in ("login/", "static/devorch/pages.css", "static/django_htmx/htmx-2.min.js"):
                assert requests.get(f"http://127.0.0.1:{port}/{path}").status_code == 200
        finally:
            web.send_signal(signal.SIGTERM)


class Receiver(StandIn):
    """Down at first."""

    def __init__(self):
        super().__init__()
        self.posts = []

    def answer(self, http):
        self.posts.append((http.headers["X-Devorch-Signature"], http.content))
        http.send(200 if len(self.posts) > 1 else 503, {})


def test_the_webhook_is_signed_retried_and_safe_for_slack(devorch, repo, model):
    repo.describe("shop", "a", "c", "b")
    model.script("a", give_up("Ask <!channel>"))
    model.script("c", ask("Euros?"))
    model.script("b", (write("b.txt") + done()).but(seconds=1))
    with Receiver() as receiver:
        ran = devorch(
            "run",
            status=1,
            DEVORCH_WEBHOOK_URL=receiver.url,
            DEVORCH_WEBHOOK_SECRET="signing-secret",
        )
    texts = [json.loads(body)["text"] for _, body in receiver.posts]
    assert texts.count("[shop] Task a is blocked: Ask &lt;!channel&gt;") == 2
    assert any("needs approval to merge PR #1" in text for text in texts)
    assert "[shop] Task c has a question: Euros?\n→ devorch answer shop c '…'" in texts
    closing_summary = ran.stdout.rpartition("\n\n")[2].strip()
    assert f"[shop] {html.escape(closing_summary, quote=False)}" in texts
    for signature, body in receiver.posts:
        assert (
            signature == "sha256=" + hmac.new(b"signing-secret", body, hashlib.sha256).hexdigest()
        )


@pytest.mark.parametrize("base", ["hotfix", "release/1.0"])
def test_after_init_overnight_no_other_base_merges_by_itself(devorch, repo, base):
    devorch("init", "--overnight")
    devorch("add", "Say hello")
    repo.git("branch", base)
    before, file = repo.tip(base), repo.path / "devorch.yaml"
    repo.commit({"later.txt": "Not for that branch.\n"})
    file.write_text(file.read_text().replace("base: overnight", f"base: {base}"))
    devorch("run", "--impl", "noop")
    [pull] = devorch.status()["pullRequests"]
    assert (pull["state"], repo.tip(base)) == ("open", before)


def test_a_data_directory_that_was_made_beforehand_becomes_private(devorch, tmp_path):
    devorch.home.chmod(0o755)
    database = shutil.copy(devorch.home / "devorch.sqlite3", tmp_path / "elsewhere.sqlite3")
    devorch("projects", DEVORCH_DATABASE_URL=f"sqlite:///{database}")
    assert [path.stat().st_mode & 0o077 for path in (devorch.home, database)] == [0, 0]

    devorch.home.chmod(0o1777)  # as /tmp is
    assert "a folder of its own" in devorch("projects", status=2).stderr
    assert devorch.home.stat().st_mode & 0o7777 == 0o1777


def test_the_password_of_an_index_reaches_setup_and_nothing_else(devorch, repo, model):
    devorch.env["PIP_INDEX_URL"] = "https://me:made-up-password@index.example/simple"
    devorch("init", CARGO_REGISTRY_TOKEN="made-up", POETRY_PYPI_TOKEN_PYPI="made-up")
    assert "TOKEN" not in (repo.path / "devorch.yaml").read_text()
    file, setup = repo.path / "devorch.yaml", 'echo "$PIP_INDEX_URL" | tee ~/index; test ! -e bad'
    commands = file.read_text().replace("test: ''", "test: 'true'")
    file.write_text(commands.replace("setup: ''", f"setup: '{setup}'"))
    devorch("add", "A")
    model.script("a", sh("echo ${PIP_INDEX_URL-unset}") + sh("cp ~/index a") + done(), give_up())
    devorch("run", status=1)
    assert model.results("a")[0] == "exit 0\nunset"
    assert "Your change contains secrets" in model.results("a")[2]

    repo.commit({"bad": ""})
    devorch("add", "B")
    devorch("run", status=1)
    shown = "".join(devorch(verb, key).stdout for verb in ("show", "log") for key in "ab")
    assert shown.count("https://me:[masked secret]@index.example") >= 1
    assert "made-up-password" not in shown + model.requests[-1].text + str(devorch.status())
