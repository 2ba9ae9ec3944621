"""`shell` and `doctor` use the place where suites run, and the first task finds it installed."""

import os
import pty
import subprocess

from tests.support.replies import done, sh, write

SETUP = (
    'mkdir -p .venv/bin; echo "echo install-$RANDOM$RANDOM" > .venv/bin/stamp; '
    "chmod +x .venv/bin/stamp; seq 9000; cat .env"
)
TEST = 'stamp && test "$DB" = up && cp report.xml "$DEVORCH_JUNIT"'


def test_doctor_the_shell_the_terminal_and_the_proof_share_one_environment(devorch, repo, model):
    report = '<testsuite><testcase name="a"/></testsuite>'
    repo.commit({".gitignore": ".env\n", "report.xml": report})
    repo.write({".env": "DB_PASSWORD=Hunter2-hunter2\n"})
    settings = {"setup": SETUP, "test": TEST, "services": "export DB=up", "copy": ".env"}
    repo.describe("shop", "a", limits={"processes": 40}, **settings)

    doctor = devorch("doctor")
    log = devorch.home / "logs/doctor-shop.log"
    assert "Running `setup` and `test` on main" in doctor.stderr
    assert str(log) in doctor.stdout
    *numbers, password, stamp = log.read_text().splitlines()
    assert (len(numbers), password) == (9000, "DB_PASSWORD=[masked secret]")

    assert devorch("shell", "--", f"{TEST}; touch left; exit 7", status=7).stdout == f"{stamp}\n"

    model.script("a", sh(TEST), sh("for n in $(seq 80); do sleep 9 & done; wait"))
    model.script("a", write("a.txt") + done())
    devorch("run")
    suite, flood, *_ = model.results("a")
    assert suite.startswith("exit 0\ninstall-")
    assert "more than 40 processes" in flood

    ran = devorch("shell", "shop", "--", "sh", "-c", 'stamp; ls; echo "$0"', "a  b")
    assert ran.stdout.splitlines() == [stamp, "README.md", "report.xml", "a  b"]


def test_on_a_terminal_the_shell_is_interactive(devorch, repo, sandbox):
    repo.describe("shop")
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    command = [*devorch.program, "shell"]
    with subprocess.Popen(command, cwd=repo.path, env=devorch.env, **streams) as shell:
        try:
            os.write(ours, b"[[ $- = *m* ]] && exit 5; exit 6\n")  # m is job control
            assert shell.wait(60) == 5
        finally:
            shell.kill()
            os.close(ours)
            os.close(theirs)
