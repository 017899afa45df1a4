"""Finding work that is overdue: its message was lost, its worker died, or its retry has come."""

import time
from typing import Any

from sqlmodel import select, update

from voicedrift.coordination.leases import RESEND_SECONDS
from voicedrift.models import Build, Reply, Trial
from voicedrift.models.base import Work, table_of
from voicedrift.models.database import reading, writing

AT_MOST = 1000


def replies_to_score(most: int = AT_MOST) -> list[str]:
    return _overdue(Reply, Reply.state == "pending", most=most)


def replies_to_recover() -> list[str]:
    return _overdue(Reply, Reply.state == "recovering")


def builds() -> list[str]:
    return _overdue(Build)


def trials() -> list[str]:
    return _overdue(Trial)


def _overdue(model: type[Work], *conditions: Any, most: int = AT_MOST) -> list[str]:
    """Moves their due time on, so that they are not sent again before a worker can get to them."""
    table, now = table_of(model), time.time()
    late = (table.c.due_at <= now, table.c.leased_until <= now, *conditions)
    query = select(table.c.id).where(*late).order_by(table.c.due_at).limit(most)
    with reading() as db:
        if db.scalar(query.limit(1)) is None:
            return []
    chosen = table.c.id.in_(query.with_for_update(skip_locked=True))
    postpone = update(table).where(chosen).values(due_at=now + RESEND_SECONDS)
    with writing() as db:
        return list(db.scalars(postpone.returning(table.c.id)))
