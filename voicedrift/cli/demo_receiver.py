"""The demo's webhook endpoint: it verifies signatures as yours would."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from standardwebhooks.webhooks import Webhook

from voicedrift.webhooks import service as webhook_service


class _Handler(BaseHTTPRequestHandler):
    server: "Receiver"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        event = Webhook(self.server.endpoint.secret).verify(body, dict(self.headers))
        self.server.verified.append({"webhook_id": self.headers["webhook-id"], **event})
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


class Receiver(ThreadingHTTPServer):
    """Listens on a free loopback port, and is a registered endpoint while it does."""

    request_queue_size = 64

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.verified: list[dict[str, Any]] = []

    def __enter__(self) -> Self:
        self.endpoint = webhook_service.add(
            webhook_service.NewEndpoint(url=self.url, allow_private=True)
        )
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        webhook_service.remove(self.endpoint.id)
        self.shutdown()
        self.server_close()
