import asyncio
import resource
import socket
import threading
import time
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest
import uvicorn

from tests.support.servers import eventually
from tests.web.serving import Server
from voicedrift.web import connections
from voicedrift.web.connections import Connection

HEAD = b"POST /%s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n"


async def app(scope, receive, send):
    while scope["path"] != "/early" and (await receive()).get("more_body"):
        pass
    await asyncio.sleep(1 if scope["path"] == "/slow" else 0)
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"x" * 2**25 * (scope["path"] == "/big")})


@pytest.fixture
def client(monkeypatch):
    monkeypatch.setattr(connections, "_LOOK_SECONDS", 0.3)
    config = uvicorn.Config(
        app, http=Connection, ws="none", lifespan="off", log_config=None, timeout_keep_alive=600
    )
    server, listener = uvicorn.Server(config), socket.create_server(("127.0.0.1", 0))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    with socket.create_connection(listener.getsockname(), 60) as connection:
        connection.sendall(HEAD % (b"", 0))
        eventually(lambda: connection.recv(1000).endswith(b"0\r\n\r\n"))
        yield connection
    server.should_exit = True
    thread.join()


@pytest.mark.parametrize(
    "sent",
    [b"GET / HT", HEAD % (b"", 9) + b"abc", HEAD % (b"big", 0)],
    ids=["head", "body", "unread answer"],
)
def test_a_stalled_connection_is_closed(client, sent):
    client.sendall(sent)
    eventually(lambda: not Connection._open, seconds=20)


def test_one_that_never_speaks_is_closed(client):
    with socket.create_connection(client.getpeername(), 20) as silent, suppress(ConnectionError):
        assert silent.recv(1) == b""


@pytest.mark.parametrize("path", [b"", b"early"])
def test_a_trickle_does_not_keep_it_open(client, path):
    client.sendall(HEAD % (path, 10**6))
    with pytest.raises(ConnectionError):
        for _ in range(400):
            client.sendall(b"a")
            time.sleep(0.05)


def test_an_idle_client_a_long_upload_and_a_slow_answer_are_no_stall(client):
    time.sleep(1)
    client.sendall(HEAD % (b"slow", 50 * 2048))
    for _ in range(50):
        client.sendall(b"a" * 2048)
        time.sleep(0.02)
    assert client.recv(1000).startswith(b"HTTP/1.1 200")


def test_more_stalled_connections_than_files_do_not_stop_the_server(system):
    api = Server(system)
    api.get("/healthz")
    resource.prlimit(api.process.pid, resource.RLIMIT_NOFILE, (256, 256))
    with ExitStack() as stalled:
        for _ in range(300):
            stalled.enter_context(socket.create_connection(("127.0.0.1", urlsplit(api.url).port)))
        with api.client(None) as monitor:
            assert monitor.get("/healthz", timeout=15).status_code == 200
