"""Redis as it is deployed: failing over, evicting, clustered, behind an ACL or TLS."""

import datetime
import ipaddress

import pytest
import redis
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.servers import RedisServer, eventually, free_port
from voicedrift import Client
from voicedrift.broker.app import create_app
from voicedrift.errors import BrokerUnavailable


def fail_over(old, new):
    """The address moves to the new primary, and the old one keeps its connections."""
    old.client.config_set("port", free_port())
    new.client.config_set("port", old.port)
    old.client.replicaof("127.0.0.1", old.port)


def test_callers_and_workers_follow_a_failover(distributed, redis_server, configure, add_persona):
    configure(VOICEDRIFT_DATABASE_URL=distributed.env["VOICEDRIFT_DATABASE_URL"])
    add_persona()
    worker = distributed.start("worker", "--queue", "live")
    client, chords = Client(redis_server.url), create_app(redis_server.url).backend
    assert client.check("moss", "Aye.", timeout=120).text == "Aye."
    chords.set("member", "before")
    with RedisServer() as promoted:
        fail_over(redis_server, promoted)
        assert client.check("moss", "Aye again.", timeout=120).text == "Aye again."
        chords.set("member", "after")
        assert promoted.client.get("member") == b"after"
    assert worker.poll() is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--maxmemory-policy allkeys-lru", "set `maxmemory-policy noeviction`"),
        ("--cluster-enabled yes --cluster-port {free}", "cluster mode"),
        ("--replicaof 127.0.0.1 {free}", "read-only replica"),
    ],
    ids=["evicting", "cluster", "replica"],
)
def test_an_unfit_server_is_refused_with_its_cause(system, options, words):
    with RedisServer(options=options.format(free=free_port())) as server:
        with pytest.raises(BrokerUnavailable, match=words):
            Client(server.url).submit("moss", "Aye.", timeout=60)
        assert server.client.dbsize() == 0
        assert words in system.error("worker", env={"VOICEDRIFT_BROKER_URL": server.url})


def test_a_user_without_channels_can_submit_but_not_run_a_worker(system, redis_server):
    redis_server.client.execute_command("ACL SETUSER app on >pw allkeys allcommands resetchannels")
    url = redis_server.url.replace("//", "//app:pw@")
    Client(url).submit("moss", "Aye.", timeout=60)
    system.env["VOICEDRIFT_BROKER_URL"] = url
    assert "allchannels" in system.run("worker", status=1).stderr
    assert "allchannels" in system.run("doctor", status=1).stdout


def test_a_server_that_forbids_info_is_still_used(redis_server):
    redis_server.client.execute_command("ACL SETUSER default -info")
    Client(redis_server.url).submit("moss", "Aye.", timeout=60)
    eventually(lambda: redis_server.client.llen("voicedrift.live"))


def write_certificate(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=loopback")
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    day, pem = datetime.timedelta(days=1), serialization.Encoding.PEM
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    path.write_bytes(certificate.public_bytes(pem) + key.private_bytes(pem, *plain))


@pytest.mark.parametrize("spelling", ["CERT_REQUIRED", "required"])
def test_tls_works_in_either_spelling_and_verifies(tmp_path, spelling):
    write_certificate(pem := tmp_path / "redis.pem")
    port = free_port()
    options = f"--tls-port {port} --tls-cert-file {pem} --tls-key-file {pem} --tls-auth-clients no"
    with RedisServer(options=options) as server:
        url = f"rediss://127.0.0.1:{port}/0?ssl_cert_reqs={spelling}"
        with pytest.raises(BrokerUnavailable, match="CERTIFICATE_VERIFY_FAILED"):
            Client(url).submit("moss", "Aye.", timeout=60)
        Client(f"{url}&ssl_ca_certs={pem}").submit("moss", "Aye.", timeout=60)
        eventually(lambda: server.client.llen("voicedrift.live"), errors=redis.RedisError)
        assert create_app(f"{url}&ssl_ca_certs={pem}").backend.client.ping()
