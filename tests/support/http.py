"""The base classes of the stand-in HTTP servers."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def dispatch(self):
        self.content = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.answer(self)

    do_CONNECT = do_GET = do_POST = do_PUT = do_PATCH = dispatch

    def send(self, status, payload, headers=(), content_type="application/json"):
        content = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        self.send_response(status)
        for name, value in {"content-type": content_type, **dict(headers)}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)
        self.wfile.flush()

    def trickle(self, events, pause):
        """Send a stream an event at a time. `pause` may return bytes to send, such as a ping."""
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("connection", "close")
        self.end_headers()
        for number, event in enumerate(events):
            self.wfile.flush()
            extra = pause(number)
            self.wfile.write((extra if isinstance(extra, bytes) else b"") + event)

    def log_message(self, *arguments):
        pass


class StandIn(ThreadingHTTPServer):
    request_queue_size = 512
    block_on_close = False

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.RLock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # tests kill clients on purpose
            super().handle_error(request, client_address)
