"""A webhook endpoint on loopback."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks.webhooks import Webhook


@dataclass
class Received:
    headers: dict
    body: bytes

    @property
    def event(self):
        return json.loads(self.body)

    def verify(self, secret):
        return Webhook(secret).verify(self.body, self.headers)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if len(body) < int(self.headers["content-length"]):
            return  # Its sender was killed half-way.
        status = self.server.status
        self.server.received.append(Received({k.lower(): v for k, v in self.headers.items()}, body))
        self.server.answering.wait()
        with suppress(OSError):
            self.send_response(status)
            self.send_header("location", f"{self.server.url}/elsewhere")
            if self.server.retry_after:
                self.send_header("retry-after", self.server.retry_after)
            self.send_header("content-length", "0")
            self.end_headers()

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """Answers with `status`. Clear `answering` to make it hang."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.received = []
        self.status = 200
        self.retry_after = None
        self.answering = threading.Event()
        self.answering.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Killed workers drop their connections."""

    def of_type(self, kind):
        return [each for each in self.received if each.event.get("type") == kind]
