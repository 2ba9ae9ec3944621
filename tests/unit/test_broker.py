import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from queue import Empty

from kombu import Connection

from tests.support.servers import free_port, is_listening, require, wait_for


def test_readers_racing_writers_get_each_message_whole_and_once(tmp_path):
    def connect():
        options = {"data_folder_in": str(tmp_path)}
        return Connection(
            "localhost", transport="devorch.runtime.broker:Transport", transport_options=options
        )

    def write(writer):
        with connect() as connection:
            for number in range(100):
                message = {"id": [writer, number], "padding": "x" * 50_000}
                connection.Producer().publish(message, routing_key="q")

    def read(writers):
        received = []
        with connect() as connection:
            queue = connection.SimpleQueue("q", no_ack=True)
            while not all(writer.done() for writer in writers) or queue.qsize():
                try:
                    received.append(tuple(queue.get_nowait().payload["id"]))
                except Empty:
                    continue
        return received

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, writer) for writer in range(2)]
        received = [item for items in pool.map(read, [writers] * 2) for item in items]
    assert [writer.exception() for writer in writers] == [None, None]
    assert sorted(received) == [(writer, number) for writer in range(2) for number in range(100)]


def test_a_rediss_url_needs_a_certificate_that_can_be_verified(devorch, tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    openssl = [require("openssl", "openssl"), *request.split()]
    subprocess.run([*openssl, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    options = f"--bind 127.0.0.1 --port 0 --tls-port {port} --tls-auth-clients no".split()
    files = ["--tls-cert-file", certificate, "--tls-key-file", key]
    url, devorch.cwd = f"rediss://127.0.0.1:{port}/0", tmp_path
    program = require("redis-server", "redis-server")
    with subprocess.Popen([program, *options, *files], cwd=tmp_path) as server:
        try:
            wait_for(lambda: is_listening(port))
            refused = devorch("doctor", status=2, DEVORCH_BROKER_URL=url, ANTHROPIC_API_KEY="")
            trusting = f"{url}?ssl_ca_certs={certificate}"
            accepted = devorch(
                "doctor", status=2, DEVORCH_BROKER_URL=trusting, ANTHROPIC_API_KEY=""
            )
        finally:
            server.kill()
    assert "certificate verify failed" in refused.stdout
    assert re.search("ok +broker", accepted.stdout)
