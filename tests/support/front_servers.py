"""A real nginx and a real PgBouncer, each set up as its user would."""

import os
import re
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.servers import PASSWORD, free_port, is_listening, require, wait_for

MANUAL = Path(__file__).parents[2] / "docs/operations.md"


@contextmanager
def _serving(command, port, **options):
    with subprocess.Popen(command, **options) as server:
        try:
            wait_for(lambda: is_listening(port))
            yield
        finally:
            server.terminate()


@contextmanager
def nginx(folder, port, upstream_port):
    """Serve with TLS and the manual's `location` block. Yield the certificate.

    The path /careless/ is a proxy that passes the client's own X-Forwarded-For on.
    """
    program = require("nginx", "nginx-light")
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=DNS:localhost"
    )
    openssl = [require("openssl", "openssl"), *request.split()]
    subprocess.run([*openssl, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    location = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/pid; events {{}}
        http {{
            access_log off; {"".join(f"{kind}_temp_path {folder};" for kind in kinds)}
            server {{
                listen 127.0.0.1:{port} ssl;
                ssl_certificate {certificate}; ssl_certificate_key {key};
                {location.replace(":8000", f":{upstream_port}")}
                location /careless/ {{
                    proxy_pass http://127.0.0.1:{upstream_port}/; proxy_set_header Host $host;
                }}
            }}
        }}""")
    with _serving([program, "-e", "stderr", "-c", folder / "nginx.conf"], port):
        yield certificate


@contextmanager
def pgbouncer(database_url):
    """Yield the URL of a PgBouncer in front of this database. It has only what it must be told."""
    program, port, behind = (
        require("pgbouncer", "pgbouncer"),
        free_port(),
        urlsplit(database_url).port,
    )
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        (folder / "users").write_text(f'"devorch" "{PASSWORD}"\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={behind}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_file = {folder}/users\n"
        )
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        with _serving([program, "-q", folder / "pgbouncer.ini"], port, user=user):
            yield database_url.replace(f":{behind}/", f":{port}/")
