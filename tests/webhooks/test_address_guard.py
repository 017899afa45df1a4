"""Nothing here connects anywhere but to our own loopback receiver."""

import socket

import pytest

from voicedrift.errors import InvalidInput
from voicedrift.webhooks import deliveries, transport
from voicedrift.webhooks import service as webhook_service


@pytest.fixture
def named(configure, monkeypatch, receiver):
    """The receiver's URL under a name that a fake resolver points at loopback."""
    real = socket.getaddrinfo

    def resolve(host, *rest, **options):
        assert host in ("hooks.test", "127.0.0.1")
        return real("127.0.0.1", *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return receiver.url.replace("127.0.0.1", "hooks.test")


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_name_that_resolves_to_loopback_is_refused_when_connecting(named, receiver, scheme):
    endpoint = webhook_service.add(webhook_service.NewEndpoint(url=named.replace("http", scheme)))
    assert "--allow-private" in deliveries.test(endpoint.id).error
    assert receiver.received == []


def test_allow_private_lets_it_through(named):
    endpoint = webhook_service.add(webhook_service.NewEndpoint(url=named, allow_private=True))
    assert deliveries.test(endpoint.id).status == 200


def test_an_address_that_passes_the_guard_is_posted_to(named, receiver, monkeypatch):
    monkeypatch.setattr(transport, "is_public", lambda address: True)
    assert (
        deliveries.test(webhook_service.add(webhook_service.NewEndpoint(url=named)).id).status
        == 200
    )
    assert receiver.received[0].headers["host"].startswith("hooks.test")


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1/", "http://[::1]/", "ftp://a.test/", "a.test", ""]
)
def test_a_plainly_unfit_url_is_refused_when_it_is_added(configure, url):
    with pytest.raises(InvalidInput):
        webhook_service.add(webhook_service.NewEndpoint(url=url))


def test_loopback_is_not_public_in_any_spelling():
    spellings = [
        "127.0.0.2",
        "::1",
        "::ffff:127.0.0.1",
        "64:ff9b::7f00:1",
        "2002:7f00:1::",
        "::7f00:1",
    ]
    assert not any(map(transport.is_public, spellings))
