import base64
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from sqlalchemy import text
from standardwebhooks.webhooks import WebhookVerificationError

from tests.support import voices
from tests.support.servers import eventually
from tests.support.services import answer, change, request, rows
from voicedrift.models import Attempt, Delivery, Endpoint
from voicedrift.models.database import reading, writing
from voicedrift.replies import scoring
from voicedrift.text import quoted_phrases
from voicedrift.webhooks import deliveries, events
from voicedrift.webhooks import service as webhook_service

OFF = voices.OFF_VOICE[0]


@pytest.fixture
def subscribe(receiver, add_persona):
    def add(**options):
        return webhook_service.add(
            webhook_service.NewEndpoint(url=receiver.url, allow_private=True, **options)
        )

    add_persona()
    return add


def send_all():
    """Whatever is pending, as if its time had come."""
    change(Delivery, Delivery.state == "pending", due_at=0)
    for endpoint_id in deliveries.due_endpoints():
        while deliveries.deliver(endpoint_id).more_due:
            pass


def test_text_is_sent_only_to_endpoints_that_opted_in(db, subscribe, receiver):
    plain, full = subscribe(), subscribe(include_text=True)
    answer(OFF, id="r")
    for endpoint in (plain, full):
        deliveries.deliver(endpoint.id)
    without, within = receiver.received
    assert within.verify(full.secret)["data"]["text"] == OFF
    data = without.verify(plain.secret)["data"]
    assert (data["id"], data["outcome"], quoted_phrases(data["reasons"])) == ("r", "warned", [])
    assert b"Unopened" not in without.body
    with pytest.raises(WebhookVerificationError):
        without.verify(full.secret)


def test_an_endpoint_chooses_its_events_and_personas(subscribe, add_persona, receiver):
    add_persona("strict", action="block")
    subscribe(events=["reply.blocked"])
    subscribe(personas=["moss"])
    subscribe(events=["reply.blocked"], personas=["moss"])
    answer(OFF)
    answer(OFF, "strict")
    send_all()
    assert sorted(each.event["type"] for each in receiver.received) == [
        "reply.blocked",
        "reply.drifted",
    ]


def test_retries_keep_their_id_span_over_a_day_and_can_be_replayed(
    db, subscribe, receiver, monkeypatch
):
    stopped = time.time()
    monkeypatch.setattr(deliveries, "time", SimpleNamespace(time=lambda: stopped))
    endpoint = subscribe()
    receiver.status = 500
    answer(OFF)
    waited = 0
    while send_all() or rows(Delivery)[0].state == "pending":
        waited += rows(Delivery)[0].due_at - max(attempt.created_at for attempt in rows(Attempt))
        assert deliveries.due_endpoints() == [], "not before its time"
    assert waited > 24 * 3600
    assert webhook_service.infos()[0].dead == 1
    receiver.status = 204
    assert webhook_service.replay(endpoint.id) == 1
    send_all()
    assert rows(Delivery)[0].state == "delivered"
    assert len({each.headers["webhook-id"] for each in receiver.received}) == 1
    assert len(rows(Attempt)) == len(receiver.received) == len(deliveries.BACKOFF) + 2


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("600", 600), ("a date", 600), ("1", 5), ("soon", 5), ("9" * 400, 6 * 3600)],
    ids=["seconds", "date", "short", "unreadable", "endless"],
)
def test_a_retry_waits_as_long_as_the_endpoint_asks(subscribe, receiver, header, seconds):
    subscribe()
    answer(OFF)
    began = time.time()
    receiver.status = 429
    receiver.retry_after = formatdate(began + 600, usegmt=True) if header == "a date" else header
    send_all()
    assert began + seconds - 1 <= rows(Delivery)[0].due_at <= time.time() + seconds * 1.2


@contextmanager
def delivery_under_way(endpoint, receiver):
    """An alert has reached the receiver, which holds back its answer."""
    answer(OFF)
    receiver.answering.clear()
    with ThreadPoolExecutor() as threads:
        sending = threads.submit(deliveries.deliver, endpoint.id)
        eventually(lambda: receiver.received)
        yield sending


@pytest.mark.parametrize(("status", "temporary"), [(500, True), (410, False)])
def test_a_failed_batch_says_whether_it_will_be_tried_again(subscribe, receiver, status, temporary):
    endpoint, receiver.status = subscribe(), status
    answer(OFF)
    failure = deliveries.deliver(endpoint.id).failure
    assert str(failure) == f"1 of 1 deliveries failed. The endpoint answered {status}."
    assert failure.temporary == temporary


def test_an_alert_stored_during_a_delivery_is_not_left_for_the_sweep(subscribe, receiver):
    endpoint = subscribe()
    with delivery_under_way(endpoint, receiver) as first:
        answer(OFF)
        assert not deliveries.deliver(endpoint.id).more_due, "another worker has the endpoint"
        receiver.answering.set()
        assert first.result().more_due


def test_a_redirect_is_a_failure_and_is_not_followed(subscribe, receiver):
    subscribe()
    receiver.status = 307
    answer(OFF)
    send_all()
    assert (len(receiver.received), rows(Delivery)[0].state) == (1, "pending")


def test_gone_disables_the_endpoint_until_a_replay(subscribe, receiver):
    endpoint = subscribe()
    receiver.status = 410
    for _ in range(2):
        answer(OFF)
        send_all()
    assert (len(receiver.received), webhook_service.infos()[0].disabled) == (1, True)
    receiver.status = 200
    webhook_service.replay(endpoint.id)
    send_all()
    assert [delivery.state for delivery in rows(Delivery)] == ["delivered"] * 2


def test_both_secrets_verify_until_the_overlap_ends(subscribe, receiver):
    old = subscribe()
    new = webhook_service.rotate(old.id)
    deliveries.test(old.id)
    change(Endpoint, old_secret_until=0)
    deliveries.test(old.id)
    during, after = receiver.received
    assert during.verify(old.secret) == during.verify(new.secret)
    assert after.verify(new.secret)["type"] == "test"
    with pytest.raises(WebhookVerificationError):
        after.verify(old.secret)


def test_slack_gets_one_digest_with_names_as_text(
    db, subscribe, add_persona, receiver, monkeypatch
):
    monkeypatch.setattr(events, "DIGEST_SECONDS", 10**10)  # So that none falls due by the clock.
    add_persona("<!channel>")
    subscribe(format="slack")
    [first, *_] = scoring.score([request(OFF, "<!channel>") for _ in range(150)])
    assert (first.to_deliver, deliveries.due_endpoints()) == (False, [])
    receiver.status = 500
    send_all()
    receiver.status = 200
    send_all()
    failed, sent = receiver.received
    assert (failed.body, failed.headers["webhook-id"]) == (sent.body, sent.headers["webhook-id"])
    assert "&lt;!channel&gt;: 150 × reply.drifted" in sent.event["text"]
    assert {delivery.state for delivery in rows(Delivery)} == {"delivered"}


@pytest.mark.parametrize(
    ("login", "sent"),
    [("zoë:пароль", "zoë:пароль"), ("me:%C3%A9%40:x", "me:é@:x"), ("token", "token:")],
)
def test_a_login_in_the_url_is_sent_in_utf_8(configure, receiver, login, sent):
    url = receiver.url.replace("//", f"//{login}@")
    endpoint = webhook_service.add(webhook_service.NewEndpoint(url=url, allow_private=True))
    assert deliveries.test(endpoint.id).error is None
    scheme, encoded = receiver.received[0].headers["authorization"].split()
    assert (scheme, base64.b64decode(encoded)) == ("Basic", sent.encode())


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_an_endpoint_removed_during_an_announcement_leaves_no_delivery(db, subscribe):
    def waits_for_a_lock():
        with reading() as session:
            return session.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted"))

    endpoint = subscribe()
    with ThreadPoolExecutor() as threads, writing() as session:
        assert events.announce(session.connection(), [events.NewEvent("run.finished", "r", {})])
        removal = threads.submit(webhook_service.remove, endpoint.id)
        eventually(lambda: removal.done() or waits_for_a_lock())
    removal.result()
    assert rows(Endpoint) == rows(Delivery) == []


def test_an_endpoint_removed_during_a_delivery_leaves_no_attempt(db, subscribe, receiver):
    endpoint = subscribe()
    with delivery_under_way(endpoint, receiver) as sending:
        webhook_service.remove(endpoint.id)
        receiver.answering.set()
        assert not sending.result().more_due
    assert rows(Delivery) == rows(Attempt) == []
