"""Listening on a port until a signal comes, then finishing what has begun."""

import errno
import gc
import logging
import signal
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from voicedrift.errors import BadSetting
from voicedrift.web.connections import Connection, allow_more_files

_DRAIN_SECONDS = 20


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise BadSetting(
                f"Port {port} on {host} is taken; stop what uses it, or choose another with --port."
            ) from None
        cause = str(error.strerror).partition(" (while")[0]
        raise BadSetting(
            f"Cannot listen on {host}, port {port} ({cause}); correct --host or --port."
        ) from None
    # Connections inherit this. Without it, a body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: FastAPI, listener: socket.socket) -> None:
    # Celery's task loggers drop everything unless the root logger has a handler.
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    server = _server(app)
    # uvicorn raises the signal again when it is done, which would kill the embedded workers.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, server.handle_exit)
    allow_more_files()
    gc.freeze()
    server.run([listener])


@contextmanager
def in_background(app: FastAPI, host: str) -> Iterator[str]:
    """Serve on a free port until the block ends. Gives the address."""
    server = _server(app)
    with listen(host, 0) as listener, ThreadPoolExecutor(1) as thread:
        thread.submit(server.run, [listener])
        try:
            yield url_of(listener)
        finally:
            server.should_exit = True


def _server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=Connection,
        ws="none",
        log_level="warning",
        access_log=False,  # Paths and queries hold users' ids.
        server_header=False,
        # Longer than clients and proxies keep a connection, so they never reuse a closing one.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    return uvicorn.Server(config)
