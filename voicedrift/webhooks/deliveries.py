"""Sending an endpoint what is due. One worker has an endpoint at a time, so a dead one holds up
nothing but itself."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from sqlalchemy import bindparam
from sqlmodel import Session, col, func, select, update

from voicedrift.coordination import leases
from voicedrift.errors import Unavailable, VoicedriftError, WorkFailed
from voicedrift.models import Attempt, Delivery, Endpoint, Event, Reply
from voicedrift.models.base import table_of
from voicedrift.models.database import lock_existing, reading, writing
from voicedrift.schemas import new_id
from voicedrift.webhooks import payloads, service, transport
from voicedrift.webhooks.transport import Posted

#: Seconds before each retry: over two days in all.
BACKOFF = (5, 15, 30, 60, 300, 1800, 3600, 2 * 3600, 5 * 3600, 10 * 3600, 14 * 3600, 20 * 3600)
_MAX_RETRY_AFTER = 6 * 3600
_BATCH = 64


class _Message(NamedTuple):
    webhook_id: str
    payload: dict[str, Any]
    failures: int


class Sent(NamedTuple):
    more_due: bool = False
    #: Temporary if a delivery that failed will be tried again.
    failure: VoicedriftError | None = None


def is_due(endpoint_id: Any) -> Any:
    return (col(Delivery.endpoint_id) == endpoint_id) & (col(Delivery.due_at) <= time.time())


def has_due(endpoint_id: Any) -> Any:
    return select(Delivery.id).where(is_due(endpoint_id)).exists()


def due_endpoints() -> list[str]:
    """Those that have something due and no worker on it."""
    free = ~col(Endpoint.disabled) & (col(Endpoint.leased_until) <= time.time())
    with reading() as db:
        return list(db.exec(select(Endpoint.id).where(free, has_due(Endpoint.id))))


def deliver(endpoint_id: str) -> Sent:
    """Send one batch."""
    with leases.lease(
        Endpoint, endpoint_id, ~col(Endpoint.disabled), has_due(endpoint_id)
    ) as endpoint:
        if endpoint is None:
            return Sent()
        messages = _digest(endpoint) if endpoint.format == "slack" else _batch(endpoint)
        with ThreadPoolExecutor(transport.PARALLEL) as threads:
            sent = [threads.submit(transport.post, endpoint, *message[:2]) for message in messages]
        posts = [post.result() for post in sent]
        with writing() as db:
            _record(db, endpoint, messages, posts)
    # After the lease ends: what was stored during it could not wake anyone.
    with reading() as db:
        return Sent(bool(db.scalar(select(has_due(endpoint_id)))), _failure(messages, posts))


def _failure(messages: list[_Message], posts: list[Posted]) -> VoicedriftError | None:
    failed = [pair for pair in zip(messages, posts, strict=True) if pair[1].error]
    if not failed:
        return None
    is_final = any(_is_last(message.failures, posted) for message, posted in failed)
    text = f"{len(failed)} of {len(posts)} deliveries failed. {failed[0][1].error}"
    return WorkFailed(text) if is_final else Unavailable(text)


def test(endpoint_id: str) -> Posted:
    """Post a test event from this process, now."""
    endpoint = service.find(endpoint_id)
    payload = payloads.standard("test", time.time(), {"endpoint_id": endpoint_id}, None)
    if endpoint.format == "slack":
        payload = {"text": "voicedrift: this endpoint works."}
    return transport.post(endpoint, f"msg_{new_id()}", payload)


def _batch(endpoint: Endpoint) -> list[_Message]:
    query = select(Delivery, Event).join(Event, col(Event.id) == Delivery.event_id)
    query = query.where(is_due(endpoint.id)).order_by(col(Delivery.due_at)).limit(_BATCH)
    with reading() as db:
        due = db.exec(query).all()
        ids = [event.reply_id for _, event in due if endpoint.include_text]
        replies = {row.id: row for row in db.exec(select(Reply).where(col(Reply.id).in_(ids)))}
    return [
        _Message(
            delivery.id,
            payloads.standard(
                event.type, event.created_at, event.data, replies.get(event.reply_id or "")
            ),
            delivery.failures,
        )
        for delivery, event in due
    ]


def _digest(endpoint: Endpoint) -> list[_Message]:
    due = is_due(endpoint.id)
    with writing() as db:
        first = db.exec(select(Delivery).where(due).order_by(col(Delivery.due_at)).limit(1)).first()
        if first is None:
            return []
        # A digest goes by its first delivery's id, which also holds its attempts.
        digest_id = first.digest_id or first.id
        if first.digest_id is None:
            loose = update(Delivery).where(due, col(Delivery.digest_id).is_(None))
            db.exec(loose.values(digest_id=digest_id))
        counts = select(Event.persona, Event.type, func.count())
        counts = counts.join(Delivery, col(Event.id) == Delivery.event_id)
        counts = counts.where(due, Delivery.digest_id == digest_id)
        found = db.exec(counts.group_by(col(Event.persona), col(Event.type))).all()
    return [_Message(digest_id, payloads.slack(found), first.failures)]


def _record(db: Session, endpoint: Endpoint, messages: list[_Message], posts: list[Posted]) -> None:
    if not messages or not lock_existing(db, Endpoint.id, [endpoint.id]):
        return
    now, table = time.time(), table_of(Delivery)
    attempts, outcomes = [], []
    for message, posted in zip(messages, posts, strict=True):
        about = {"id": new_id(), "delivery_id": message.webhook_id, "created_at": now}
        result = {"status": posted.status, "error": posted.error, "seconds": posted.seconds}
        attempts.append(about | result)
        outcomes.append({"sent": message.webhook_id} | _next(message.failures, posted, now))
    sent = table.c.id == bindparam("sent")
    if endpoint.format == "slack":
        sent = is_due(endpoint.id) & (table.c.digest_id == bindparam("sent"))
    # A purge may have deleted some of the deliveries while they were being sent.
    stored = lock_existing(db, Delivery.id, [message.webhook_id for message in messages])
    if attempts := [attempt for attempt in attempts if attempt["delivery_id"] in stored]:
        db.connection().execute(table_of(Attempt).insert(), attempts)
    db.connection().execute(table.update().where(sent), outcomes)
    # An endpoint that asks for a pause means all that waits for it, tried or not.
    if asked := max((posted.retry_after for posted in posts if posted.error), default=0):
        until = now + min(asked, _MAX_RETRY_AFTER)
        sooner = (table.c.endpoint_id == endpoint.id) & (table.c.due_at < until)
        db.connection().execute(table.update().where(sooner).values(due_at=until))
    if any(posted.status == 410 for posted in posts):
        db.exec(update(Endpoint).where(col(Endpoint.id) == endpoint.id).values(disabled=True))


def _is_last(failures: int, posted: Posted) -> bool:
    return posted.status == 410 or failures >= len(BACKOFF)


def _next(failures: int, posted: Posted, now: float) -> dict[str, Any]:
    if posted.error is None:
        return {"state": "delivered", "failures": failures, "due_at": None}
    if _is_last(failures, posted):
        return {"state": "dead", "failures": failures + 1, "due_at": None}
    due_at = now + BACKOFF[failures] * random.uniform(1, 1.2)
    return {"state": "pending", "failures": failures + 1, "due_at": due_at}
