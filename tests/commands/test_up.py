import signal

import requests

from tests.commands.test_run import processes_in
from tests.support.servers import free_port


def test_up_prints_how_to_sign_in_serves_and_stops_everything_on_ctrl_c(devorch, repo):
    repo.describe("shop", "a")
    port = free_port()
    with devorch.start("up", "--port", port, ANTHROPIC_API_KEY="") as up:
        try:
            link = next(line.strip() for line in up.stdout if "/welcome/" in line)
            browser = requests.Session()
            form = browser.get(link)
            fields = dict.fromkeys(["new_password1", "new_password2"], "correct horse")
            fields["csrfmiddlewaretoken"] = browser.cookies["devorch_csrf"]
            assert "No projects yet" in browser.post(form.url, fields).text
            assert "was used" in requests.get(link).text

            devorch("run", "--impl", "noop")
            assert not (devorch.home / "workers.log").read_text()  # it used the running workers
            headers = {"Authorization": f"Bearer {devorch('token').stdout.strip()}"}
            pulls = requests.get(
                f"http://127.0.0.1:{port}/api/projects/shop/pulls", headers=headers
            )
            assert pulls.json()["results"] == devorch.status()["pullRequests"] != []
            assert "Choose one with --port" in devorch("up", "--port", port, status=2).stderr
        finally:
            up.send_signal(signal.SIGINT)
        assert up.wait(60) == 0
    assert processes_in(devorch.home) == []
