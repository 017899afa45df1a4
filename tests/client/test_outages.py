"""A caller gets a typed error, never a hang."""

import asyncio
import signal
import ssl

import pytest

from tests.support.servers import eventually, free_port
from voicedrift import Client
from voicedrift.broker.app import create_app
from voicedrift.errors import (
    BadSetting,
    BrokerUnavailable,
    Overloaded,
    Unavailable,
    VerdictTimeout,
    VoicedriftError,
)
from voicedrift.settings import Settings


def test_with_the_broker_down_every_call_says_so_without_its_password():
    port = free_port()
    client = Client(f"redis://:hunter2secret@127.0.0.1:{port}/0")
    for call in (client.check, client.submit, client.acheck, client.asubmit):
        with pytest.raises(BrokerUnavailable, match=f"127.0.0.1:{port}") as raised:
            asyncio.run(call("moss", "Aye.", timeout=60))
        assert "hunter2secret" not in str(raised.value)


def test_a_wrong_password_is_named_but_not_shown(redis_server):
    redis_server.client.config_set("requirepass", "right")
    with pytest.raises(BrokerUnavailable, match="password") as raised:
        Client(redis_server.url.replace("//", "//:hunter2secret@")).submit("moss", "Aye.")
    assert "hunter2secret" not in str(raised.value)


def test_a_frozen_broker_holds_no_call_past_its_timeout(redis_server):
    client = Client(redis_server.url)
    client.submit("moss", "Aye.", timeout=60)
    redis_server.process.send_signal(signal.SIGSTOP)
    # These messages come from the deadline. The socket's own timeout would give another.
    with pytest.raises(BrokerUnavailable, match=r"within 0\.2 s"):
        client.submit("moss", "Aye.", timeout=0.2)
    with pytest.raises(VerdictTimeout, match=r"within 0\.2 s"):
        client.check("moss", "Aye.", timeout=0.2)
    with pytest.raises(VerdictTimeout, match=r"within 0\.2 s"):
        asyncio.run(client.acheck("moss", "Aye.", timeout=0.2))
    redis_server.process.send_signal(signal.SIGCONT)
    assert client.submit("moss", "Aye.", "thawed", timeout=60).id == "thawed"


def test_the_first_call_after_a_broker_restart_works(redis_server):
    client = Client(redis_server.url)
    client.submit("moss", "Aye.", timeout=60)
    redis_server.kill()
    redis_server.start()
    client.submit("moss", "Aye.", timeout=60)
    assert redis_server.client.hlen("voicedrift:inbox") == 2
    eventually(lambda: redis_server.client.llen("voicedrift.live") >= 1)


def test_with_no_worker_waiting_times_out_and_the_replies_stay_queued(redis_server):
    client = Client(redis_server.url)
    handle = client.submit("moss", "Aye.", timeout=60)
    with pytest.raises(VerdictTimeout, match="voicedrift doctor") as raised:
        handle.result(0.2)
    assert isinstance(raised.value, TimeoutError)
    assert isinstance(raised.value, Unavailable)
    with pytest.raises(VerdictTimeout):
        client.check("moss", "Aye.", timeout=0.2)
    # `check` asks a second time, for the draft's verdict.
    eventually(lambda: redis_server.client.llen("voicedrift.live") in (3, 4))


def test_a_full_backlog_refuses_more(redis_server, configure):
    configure(VOICEDRIFT_MAX_BACKLOG=3)
    client = Client(redis_server.url)
    for _ in range(3):
        client.submit("moss", "Aye.", timeout=60)
    for call in (client.submit, client.check):
        with pytest.raises(Overloaded, match="3 replies"):
            call("moss", "Aye.", timeout=60)
    eventually(lambda: redis_server.client.llen("voicedrift.live") == 3)


def test_a_cancelled_check_does_not_keep_the_process_alive(system, redis_server):
    script = """
import asyncio
from voicedrift import Client
async def main():
    asyncio.create_task(Client().acheck("moss", "Aye.", timeout=9000))
    await asyncio.sleep(1)
asyncio.run(main())
"""
    env = {"VOICEDRIFT_BROKER_URL": redis_server.url}
    assert system.start("-c", script, program="python", env=env).wait(60) == 0
    assert system.logs() == ""


def test_a_bad_broker_url_is_refused_at_once(configure):
    with pytest.raises(VoicedriftError, match="redis://"):
        Client("amqp://localhost")
    configure(VOICEDRIFT_BROKER_URL="localhost:6379")
    with pytest.raises(BadSetting, match="VOICEDRIFT_BROKER_URL"):
        Client()


@pytest.mark.parametrize(
    "url",
    [
        "redis://127.0.0.1/0?password=hunter2",
        "redis://:hunter2@127.0.0.1/main",
        "redis://:hunter2@127.0.0.1?db=1",
        "redis://:hunter2;x@127.0.0.1/0",
        "redis://:1/hunter2@127.0.0.1/0",
        "redis://:hunter2@127.0.0.1/0?ssl_cert_reqs=none",
    ],
)
def test_a_url_that_celery_would_misread_is_refused_without_its_password(url):
    with pytest.raises(VoicedriftError, match="percent-encoded") as raised:
        Client(url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("options", "required"),
    [("", True), ("?ssl_ca_certs=/ca.pem", True), ("?ssl_cert_reqs=none", False)],
)
def test_over_tls_the_certificate_is_verified_unless_the_url_says_otherwise(options, required):
    url = Settings(broker_url=f"rediss://user:p%2Fw@127.0.0.1:6380/1{options}").broker_url
    tls = create_app(url).connection_for_write().ssl
    assert (tls["ssl_cert_reqs"] == ssl.CERT_REQUIRED) == required
