"""Servers that an install may contact: a package host, with or without TLS, and a company proxy."""

import base64
import socket
import ssl
import subprocess
import threading
from urllib.parse import urlsplit

from agents.engines.sandbox_shim import pump
from tests.support.git_http import serve_git
from tests.support.http import StandIn
from tests.support.servers import require


class Host(StandIn):
    """Serves `files` by path, and any git repository in `folder`. With a folder, it uses TLS."""

    def __init__(self, folder=None):
        super().__init__()
        self.address, self.folder = self.url.removeprefix("http://"), folder
        self.files, self.asked = {"/": b"Hello.\n"}, []
        if folder:
            self.certificate, key = folder / "company.pem", folder / "key.pem"
            make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=company -addext".split()  # noqa: SIM905
            names = "subjectAltName=IP:127.0.0.1,DNS:index.example,DNS:localhost"
            openssl = [require("openssl", "openssl"), *make, names]
            subprocess.run(
                [*openssl, "-keyout", key, "-out", self.certificate], capture_output=True
            )
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate, key)
            self.socket = context.wrap_socket(self.socket, server_side=True)
            self.url = f"https://{self.address}"

    def answer(self, http):
        self.asked.append(http.path)
        self.last = http
        if ".git/" in http.path:
            return serve_git(http, self.folder)
        return http.send(200 if http.path in self.files else 404, self.files.get(http.path, b""))


class CompanyProxy(StandIn):
    """A proxy that requires a password, and alone can resolve index.example (to loopback)."""

    PASSWORD = "p@ss-of-the-proxy"

    def __init__(self):
        super().__init__()
        self.asked = []
        self.url = self.url.replace("//", f"//me:{self.PASSWORD.replace('@', '%40')}@")

    def answer(self, http):
        expected = base64.b64encode(f"me:{self.PASSWORD}".encode()).decode()
        if http.headers["Proxy-Authorization"] != f"Basic {expected}":
            return http.send(407, b"")
        self.asked.append(f"{http.command} {http.path}")
        if http.command != "CONNECT":
            return http.send(200, b"From the proxy.\n")
        with socket.create_connection(("127.0.0.1", urlsplit(f"//{http.path}").port)) as server:
            http.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            http.wfile.flush()
            threading.Thread(target=pump, args=(http.connection, server), daemon=True).start()
            pump(server, http.connection)
        http.close_connection = True
        return None
