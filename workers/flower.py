"""Flower on our broker: read-only, and behind a password on every path but its health check."""

import logging
import signal
from base64 import b64encode
from contextlib import suppress
from hmac import compare_digest
from typing import Any

from celery import Celery
from flower.app import Flower
from flower.options import options
from flower.urls import settings as web_settings
from tornado.httputil import HTTPServerRequest
from tornado.web import RequestHandler

from voicedrift.errors import BadSetting


class _Challenge(RequestHandler):
    def check_xsrf_cookie(self) -> None:
        """Nothing is changed here, and a POST should hear 401 like any other request."""

    def prepare(self) -> None:
        self.set_status(401)
        self.set_header("WWW-Authenticate", 'Basic realm="flower"')
        self.finish("Sign in to see Flower.")


class _GuardedFlower(Flower):
    """Flower's own check is per page, and leaves out /metrics."""

    def find_handler(self, request: HTTPServerRequest, **kwargs: Any) -> Any:
        expected = b"Basic " + b64encode(self.options.basic_auth[0].encode())
        given = request.headers.get("Authorization", "").encode()
        if request.path == "/healthcheck" or compare_digest(given, expected):
            return super().find_handler(request, **kwargs)
        return self.get_handler_delegate(request, _Challenge)


def listen(app: Celery, host: str, port: int, login: str) -> tuple[Flower, int]:
    """`login` is `user:password`. Returns Flower, not yet answering, and its port."""
    options.address, options.port, options.basic_auth = host, port, [login]
    options.read_only = True
    options.tasks_columns = "name,args,result,state,received,runtime,worker,uuid"
    options.purge_offline_workers = 3600  # A worker's name changes when it restarts.
    logging.getLogger("tornado.access").setLevel(logging.ERROR)
    flower = _GuardedFlower(capp=app, options=options, **web_settings)
    try:
        return flower, flower.start_http_server()
    except OSError as error:
        raise BadSetting(
            f"Flower cannot listen on {host}:{port} ({error.strerror}); "
            "choose another --host or --port."
        ) from None


def run(flower: Flower) -> None:
    """Until SIGINT or SIGTERM."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    flower.io_loop.add_callback(flower.events.on_enable_events)  # Else five seconds are missed.
    with suppress(KeyboardInterrupt):
        flower.start()
