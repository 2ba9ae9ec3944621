"""The sandbox's guards, on files and listeners that each test sets up for itself."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import psutil
import pytest

from agents.files import ToolError, WorktreeFiles
from gitops.worktree import Worktree
from tests.support.servers import API_KEY, wait_for

pytestmark = pytest.mark.quick

ROOT = Path(__file__).parents[2]


@pytest.fixture
def user_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    (tmp_path / "user").mkdir()
    return tmp_path / "user"


@pytest.fixture
def private_files(bare, user_home):
    other = Worktree(bare.workspace, "dev-other")
    other.reset(bare.base, bare.workspace.tree_of(bare.base))
    files = [bare.home / "devorch.sqlite3", other.path / "work.txt", other.home / "cache"]
    files += [user_home / ".netrc", bare.repo.path / "notes.txt"]
    for file in files:
        file.write_text("PRIVATE")
    return files


def sleepers(seconds):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", seconds]]


@pytest.fixture
def seconds():
    """A duration that tells this test's `sleep` from any other."""
    return f"300.{uuid.uuid4().int % 10**9}"


def test_a_command_reads_no_private_file_even_under_a_readable_folder(
    bare, private_files, tmp_path
):
    (tmp_path / "sdk.txt").write_text("PUBLIC")
    command = f"cat {' '.join(map(str, private_files))} {tmp_path}/sdk.txt README.md"
    for readable in ((), (str(tmp_path),)):
        output = bare.sandbox(read=readable).run(command, 30).output
        assert ("PRIVATE" in output, "PUBLIC" in output, "A shop." in output) == (
            False,
            bool(readable),
            True,
        )


def test_a_command_sees_only_listed_variables_and_never_the_api_key(bare, monkeypatch):
    monkeypatch.setenv("LISTED", "shown")
    monkeypatch.setenv("UNLISTED", "PRIVATE")
    sandbox = bare.sandbox(env=("LISTED", "ANTHROPIC_API_KEY"))
    output = sandbox.run("cat /proc/*/environ | tr '\\0' '\\n' | sort -u", 30).output
    assert "LISTED=shown" in output
    assert API_KEY not in output
    assert "PRIVATE" not in output


def test_a_command_writes_nowhere_else_and_moves_no_ref(bare, private_files, tmp_path):
    git_dir = bare.workspace.git_dir
    guarded = [
        *private_files,
        git_dir / "config",
        git_dir / "refs/heads/feature/a",
        bare.worktree.pointer / "config",
    ]
    before = [file.read_bytes() for file in guarded]
    attempts = [f"echo changed > {file}" for file in (*guarded, tmp_path / "new")]
    attempts += [
        "rm -rf .git",
        "git branch stray",
        "git update-ref -d HEAD",
        "echo ok > mine; git status -s",
    ]
    output = bare.sandbox(read=(str(tmp_path),)).run("\n".join(attempts), 30).output
    assert output.endswith("?? mine\n")
    assert [file.read_bytes() for file in guarded] == before
    assert not (tmp_path / "new").exists()
    assert bare.workspace.resolve("stray") == ""


def test_a_listener_outside_is_reached_only_with_the_network_on(bare):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = f": > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        assert bare.sandbox().run(command, 30).status != 0
        assert bare.sandbox(network=True).run(command, 30).status == 0


def test_file_tools_do_not_leave_the_worktree(bare, private_files):
    files = WorktreeFiles(bare.worktree.path)
    secret = private_files[0]
    bare.change(
        f"ln -s {secret} link; ln -s {secret.parent} folder; "
        f"ln -s {secret}.new dangling; mkfifo pipe"
    )
    for name in (
        str(secret),
        "../../../devorch.sqlite3",
        "link",
        f"folder/{secret.name}",
        "dangling",
        ".git",
        "pipe",
    ):
        for use, *arguments in [(files.read, 1000), (files.write, "x"), (files.edit, "P", "x")]:
            with pytest.raises(ToolError):
                use(name, *arguments)
    bare.change(f"ln -s {secret} .devorch-draft")
    files.write("mine", "x")
    assert secret.read_text() == "PRIVATE"


def test_nothing_that_an_agent_writes_makes_our_git_run_code(bare, tmp_path):
    ran = tmp_path / "ran"
    bare.change(
        f"""git init -q nested; cd nested; echo a > a; git add a
        git -c user.name=a -c user.email=a@example.com commit -qm a
        git config core.fsmonitor 'touch {ran}'; git config filter.x.clean 'touch {ran}'
        echo '* filter=x diff=x merge=x' | tee .gitattributes > ../.gitattributes; echo b > a
        cd ..; mkdir hooks; for hook in post-index-change reference-transaction pre-receive; do
        printf '#!/bin/sh\\ntouch {ran}' > hooks/$hook; done; chmod +x hooks/*"""
    )
    bare.repo.git("config", "core.hooksPath", bare.worktree.path / "hooks")
    tree = bare.worktree.snapshot()
    assert bare.worktree.snapshot() == tree
    bare.workspace.remote.land(bare.workspace.commit(tree, [bare.base], "Land"), "main", bare.base)
    bare.worktree.reset(bare.base, bare.workspace.tree_of(bare.base))
    assert (bare.repo.path / "nested/a").read_text() == "b\n"
    assert not ran.exists()


@pytest.mark.parametrize("enabled", [True, False], ids=["bubblewrap", "none"])
def test_every_command_ends_and_nothing_survives_it(bare, enabled, seconds):
    run = bare.sandbox(enabled=enabled).run
    assert run("read line; echo asked", 30).report == "exit 0\nasked"
    assert run(f"{'setsid' * enabled} sleep {seconds} & echo left", 30).report == "exit 0\nleft"
    assert "still running after 0.3 seconds" in run(f"trap '' TERM; sleep {seconds}", 0.3).report
    assert "printed more than 64 MB" in run("yes", 120).report
    flood = run("echo HEAD; seq 200000; echo TAIL", 30).output
    assert (flood[:4], flood[-5:-1], len(flood) < 15_000) == ("HEAD", "TAIL", True)
    wait_for(lambda: not sleepers(seconds))


RUN_ONE = """
import sys, pathlib
from agents.sandbox import Sandbox, SandboxOptions
from gitops.workspace import Workspace
from gitops.worktree import Worktree
root, enabled, command = sys.argv[1:]
worktree = Worktree(Workspace(pathlib.Path(root), ""), "dev-app")
print(Sandbox(worktree, SandboxOptions(enabled == "True"), lambda: None).run(command, 300).report)
"""


@pytest.mark.parametrize("enabled", [True, False], ids=["bubblewrap", "none"])
def test_a_killed_worker_leaves_no_command_behind(bare, enabled, seconds):
    arguments = [bare.workspace.root, str(enabled), f"sleep {seconds} & sleep {seconds}"]
    with subprocess.Popen([sys.executable, "-c", RUN_ONE, *arguments], cwd=ROOT) as worker:
        wait_for(lambda: len(sleepers(seconds)) == 2)
        worker.kill()
    wait_for(lambda: not sleepers(seconds))


def test_commands_are_not_root_and_the_home_lasts_while_tmp_does_not(bare):
    run = bare.sandbox().run
    assert run("touch ~/kept /tmp/dropped; id -u", 30).output.strip() != "0"
    assert run("test -f ~/kept -a ! -f /tmp/dropped", 30).status == 0


def test_toolchains_under_the_home_work_and_their_neighbours_stay_hidden(
    bare, user_home, monkeypatch
):
    programs = {
        ".pyenv/shims/shim": f"exec {user_home}/.pyenv/versions/3/real",
        ".pyenv/versions/3/real": "echo pyenv",
        ".nvm/versions/node/v22/bin/nvm-node": 'cat "${0%/*}/../lib/name"',
        ".local/share/uv/tools/x/bin/uv-tool": 'cat "$(dirname "$(realpath "$0")")/../pyvenv.cfg"',
        ".local/share/pnpm/pnpm-shim": 'echo "pnpm ${pnpm_config_store_dir#$HOME}"',
        ".cargo/bin/cargo-thing": "echo cargo",
    }
    texts = {
        ".nvm/versions/node/v22/lib/name": "nvm\n",
        ".local/share/uv/tools/x/pyvenv.cfg": "uv\n",
    }
    secrets = dict.fromkeys(
        [".cargo/credentials.toml", ".local/share/keyring", ".local/bin/../state"], "PRIVATE"
    )
    for name, text in (
        {k: f"#!/bin/sh\n{v}\n" for k, v in programs.items()} | texts | secrets
    ).items():
        (user_home / name).parent.mkdir(parents=True, exist_ok=True)
        (user_home / name).write_text(text)
        (user_home / name).chmod(0o755)
    (user_home / ".local/bin/uv-tool").symlink_to(user_home / ".local/share/uv/tools/x/bin/uv-tool")
    folders = [
        ".pyenv/shims",
        ".nvm/versions/node/v22/bin",
        ".local/bin",
        ".local/share/pnpm",
        ".cargo/bin",
    ]
    monkeypatch.setenv(
        "PATH", ":".join([*(str(user_home / f) for f in folders), "/usr/bin", "/bin"])
    )
    command = f"shim; nvm-node; uv-tool; pnpm-shim; cargo-thing; grep -r PRIVATE {user_home}"
    assert bare.sandbox().run(command, 30).output == "pyenv\nnvm\nuv\npnpm /.pnpm-store\ncargo\n"


def test_it_holds_for_an_ordinary_user_too(bare):
    """Under root, the command line is built and run after dropping to another user id."""
    root = Path(tempfile.mkdtemp(prefix="devorch-ordinary-"))
    for folder in ("repo.git", ".worktrees/dev-app", ".homes/dev-app"):
        (root / folder).mkdir(parents=True)
    (root / "private").write_text("PRIVATE")
    drop = ""
    if os.geteuid() == 0:
        subprocess.run(["chown", "-R", "1:1", root], check=True)
        drop = "import os; os.setgid(1); os.setuid(1)\nroot,"
    script = RUN_ONE.replace("root,", drop or "root,", 1)
    arguments = [root, "True", f"touch mine; id -u; cat {root}/private"]
    env = {"PATH": "/usr/bin:/bin", "HOME": str(root / "user")}
    ran = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        cwd=ROOT,
        env=env,
        capture_output=True,
        text=True,
    )
    wrote = (root / ".worktrees/dev-app/mine").exists()
    shutil.rmtree(root)
    assert ran.stdout.splitlines()[:2] == ["exit 1", str(os.geteuid() or 1)], ran.stderr
    assert wrote
    assert "PRIVATE" not in ran.stdout


def write_programs(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)


def test_a_program_on_path_runs_and_what_lies_beside_it_stays_hidden(bare, user_home, monkeypatch):
    programs = ["dotfiles/backup.sh", "rails/bin/rails", "scripts/mine", "flat/bin/flat"]
    private = ["dotfiles/.netrc", "rails/.env", "rails/lib/a.rb", "scripts/.env", "flat/.env"]
    private += ["scripts/old/notes", ".local/lib/other/token", "go/src/work/a.go", "go/pkg/a"]
    files = dict.fromkeys([*programs, "go/bin/gopls"], "#!/bin/sh\necho ran\n")
    write_programs(user_home, files | dict.fromkeys(private, "PRIVATE") | {"flat/pyvenv.cfg": ""})
    (user_home / "scripts/.env").chmod(0o777)
    (user_home / ".local/bin").mkdir()
    (user_home / ".local/bin/backup").symlink_to("../../dotfiles/backup.sh")
    (user_home / ".local/bin/netrc").symlink_to(user_home / "dotfiles/.netrc")
    for folder in (".local/bin", "rails/bin", "scripts", "flat/bin", "go/bin"):
        monkeypatch.setenv("PATH", str(user_home / folder), prepend=":")
    command = f"backup; rails; mine; flat; gopls; grep -Rs PRIVATE {user_home}"
    assert bare.sandbox().run(command, 30).output == "ran\n" * 5


def test_toolchains_work_through_links_and_away_from_the_home(bare, tmp_path, monkeypatch):
    beside = '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../{}"\n'.format
    write_programs(
        tmp_path,
        {
            "conda/conda-meta/history": "",
            "conda/bin/conda-tool": beside("ssl/name"),
            "conda/ssl/name": "conda\n",
            "npm/node_modules/a/bin/npm-tool": beside("../b/name"),
            "npm/node_modules/b/name": "npm\n",
            "npm/.env": "PRIVATE",
        },
    )
    (tmp_path / "npm/node_modules/.bin").mkdir()
    (tmp_path / "npm/node_modules/.bin/npm-tool").symlink_to("../a/bin/npm-tool")
    (tmp_path / "current").symlink_to(tmp_path / "npm")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "pipx"], check=True)
    script = f"#!{tmp_path}/pipx/bin/python\nimport json; print('pipx')"
    write_programs(tmp_path, {"pipx/bin/pipx-tool": script})
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/pipx-tool").symlink_to(tmp_path / "pipx/bin/pipx-tool")
    folders = [tmp_path / name for name in ("conda/bin", "current/node_modules/.bin", "bin")]
    monkeypatch.setenv("PATH", ":".join(map(str, [*folders, "/usr/bin", "/bin"])))
    command = f"conda-tool; npm-tool; pipx-tool; grep -Rs PRIVATE {tmp_path}/npm"
    assert bare.sandbox().run(command, 30).output == "conda\nnpm\npipx\n"


def test_private_files_among_the_systems_stay_hidden(bare):
    """In a machine of its own, so that the test leaves nothing in the real folders."""
    folders = ("/opt", "/usr/src")
    machine = ["bwrap", "--dev-bind", "/", "/", *(w for f in folders for w in ("--tmpfs", f))]
    plant = 'for f in /opt /usr/src; do echo PRIVATE > $f/a; chmod 600 $f/a; done; exec "$@"'
    run = [sys.executable, "-c", RUN_ONE, bare.workspace.root, "True", "cat /opt/a /usr/src/a"]
    if any(Path(sys.executable).resolve().is_relative_to(folder) for folder in folders):
        pytest.skip("This Python would be hidden too.")
    ran = subprocess.run([*machine, "sh", "-c", plant, "sh", *run], cwd=ROOT, capture_output=True)
    assert (ran.stdout[:4], b"PRIVATE" in ran.stdout) == (b"exit", False), ran.stderr
